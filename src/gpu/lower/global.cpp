#include "gpu/lower/global.h"

#include <algorithm>

#include "gpu/thread/pack.h"

namespace despina::gpu {

using namespace ir;

namespace {

AccessHints hintsOf(const AnalyzedKernel& kernel, OpId id) {
  const Op& op = kernel.fn.op(id);
  return {.isVolatile = op.memory().isVolatile,
          .isReadOnly = op.kind == OpKind::Load && kernel.isStable(id),
          .cache = op.memory().cache,
          .eviction = op.memory().eviction};
}

/// A load's eviction policy holds for the L2 cache too, which takes it as an operand.
std::optional<Operand> cachePolicyOf(Role& role, const Op& load) {
  const MemoryAttributes& attributes = load.memory();
  if (attributes.eviction == Eviction::Normal || attributes.isVolatile || !role.threads.module.target.hasCachePolicies)
    return std::nullopt;
  return role.code.compute(Kind::B64, inst::CachePolicy{attributes.eviction});
}

/// What masked lanes get, as eight bytes of memory, if the load itself is to give it. It then needs no branch.
std::optional<uint64_t> fillOf(const Role& role, const Op& load) {
  const std::optional<uint64_t> bits = role.fn.constantBits(load.value());
  if (!bits || load.isVolatile() || role.threads.module.target.hasPredication) return std::nullopt;
  uint64_t pattern = *bits;
  for (int width = 8 * byteSize(role.fn.dtype(load.value())); width < 64; width *= 2) pattern |= pattern << width;
  return pattern;
}

/// Loads the registers of a tile, a range of them at a time.
class Loader {
 public:
  Loader(Role& role, OpId id, Addresses& addresses)
      : code_(role.code),
        op_(role.fn.op(id)),
        hints_(hintsOf(role.kernel, id)),
        policy_(cachePolicyOf(role, op_)),
        fill_(fillOf(role, op_)),
        addresses_(addresses),
        others_(role.get(op_.value(), addresses.layout)) {}

  /// Gives the words of one vector after another.
  Operands read(int first, int count) {
    const int vector = addresses_.vector;
    std::vector<Operands> vectors;
    for (int reg = first; reg < first + count; reg += vector) vectors.push_back(prepare(reg, vector));
    const auto readCut = [&] {
      for (size_t i = 0; i < vectors.size(); ++i) readElements(first + static_cast<int>(i) * vector, vectors[i]);
    };
    // The cut vectors come first, so that nothing has to wait here for the whole ones, unless those would fill them.
    if (!fill_) code_.rarely(addresses_.isRagged(), readCut);
    for (size_t i = 0; i < vectors.size(); ++i) {
      const int reg = first + static_cast<int>(i) * vector;
      issue(reg, vector, addresses_.isLive(reg, vector), vectors[i]);
    }
    if (fill_) code_.rarely(addresses_.isRagged(), readCut);
    Operands words;
    for (const Operands& each : vectors) words.insert(words.end(), each.begin(), each.end());
    return words;
  }

 private:
  /// Registers to load into, which hold the fill value unless they are sure to be loaded.
  Operands prepare(int reg, int count) {
    const Operands words = freshWords(code_, count * byteSize(addresses_.dtype));
    if (addresses_.isLive(reg, count).is(1) || fill_) return words;
    const Operands fill = pack(code_, addresses_.dtype, {&others_.elements[reg], static_cast<size_t>(count)});
    for (size_t i = 0; i < words.size(); ++i) code_.assign(words[i], fill[i]);
    return words;
  }

  void issue(int reg, int count, Operand condition, const Operands& words) {
    if (condition.is(0) && !fill_) return;
    const Address address = addresses_.of(reg);
    code_.append({inst::Load{Space::Global, count * byteSize(addresses_.dtype), address.offset, hints_, fill_}, words,
                  policy_ ? Operands{address.base, *policy_} : Operands{address.base}, condition});
  }

  void readElements(int first, const Operands& words) {
    const Operand isCut = code_.invert(addresses_.isLive(first, addresses_.vector));
    if (isCut.is(0)) return;
    Operands elements;
    for (int reg = first; reg < first + addresses_.vector; ++reg) {
      const Operands own = prepare(reg, 1);
      issue(reg, 1, code_.bitAnd(isCut, addresses_.isLive(reg, 1)), own);
      elements.push_back(unpack(code_, addresses_.dtype, own, 1)[0]);
    }
    const Operands packed = pack(code_, addresses_.dtype, elements);
    for (size_t i = 0; i < words.size(); ++i) code_.assign(words[i], packed[i], fill_ ? isCut : truth(true));
  }

  Code& code_;
  const Op& op_;
  AccessHints hints_;
  std::optional<Operand> policy_;
  std::optional<uint64_t> fill_;
  Addresses& addresses_;
  Tile others_;
};

}  // namespace

Tile IssuedLoad::unpacked(Code& code, DType dtype, const Layout& wanted) const {
  const size_t perVector = words.size() * vector / layout.registerCount();
  Tile tile{layout};
  for (size_t first = 0; first < words.size(); first += perVector)
    std::ranges::copy(unpack(code, dtype, {&words[first], perVector}, vector), std::back_inserter(tile.elements));
  return partOf(tile, wanted);
}

IssuedLoad issueLoad(Role& role, OpId id, const Layout& layout) {
  const LocationId user = role.threads.module.locate(role.fn.op(id).location);
  Addresses addresses(role, id, layout);
  IssuedLoad issued{addresses.layout.without(role.kernel.patternOf(id).uniformBits), addresses.vector};
  issued.words = Loader(role, id, addresses).read(0, issued.layout.registerCount());
  role.threads.module.locate(user);
  return issued;
}

Tile load(Role& role, OpId id, const Layout& layout) {
  return issueLoad(role, id, layout).unpacked(role.code, role.fn.dtype(role.fn.op(id).result()), layout);
}

void prefetchToCache(Role& role, OpId id) {
  role.threads.module.locate(role.fn.op(id).location);
  const AccessPattern& pattern = role.kernel.patternOf(id);
  const int skipped = std::min(log2(kSectorBytes / pattern.elementBytes), pattern.innerBits);
  const Layout sectors = Layout::blocked({pattern.order.begin() + skipped, pattern.order.end()}, 1, role.threads.shape);
  Addresses addresses(role, id, sectors);
  for (int reg = 0; reg < sectors.registerCount(); ++reg) {
    const Operand isWanted = role.code.bitAnd(role.threads.isFirstCopy(sectors), addresses.isLive(reg, 1));
    const Address address = addresses.of(reg);
    role.code.append({inst::Prefetch{address.offset}, {}, {address.base}, isWanted});
  }
}

void store(Role& role, OpId id, const Layout& layout) {
  Code& code = role.code;
  const Op& op = role.fn.op(id);
  const Tile unordered = role.get(op.value(), layout);
  Addresses addresses(role, id, layout);
  const Tile values = partOf(unordered, addresses.layout);
  const auto write = [&](int reg, int count, Operand condition) {
    condition = code.bitAnd(code.bitAnd(condition, role.threads.isFirstCopy(layout)), addresses.isLive(reg, count));
    if (condition.is(0)) return;
    const Operands words = pack(code, addresses.dtype, {&values.elements[reg], static_cast<size_t>(count)});
    const Address address = addresses.of(reg);
    code.append(
        {inst::Store{Space::Global, count * byteSize(addresses.dtype), address.offset, hintsOf(role.kernel, id)},
         {},
         withAddress(code, address, words),
         condition});
  };
  const int vector = addresses.vector;
  for (int reg = 0; reg < layout.registerCount(); reg += vector) write(reg, vector, truth(true));
  code.rarely(addresses.isRagged(), [&] {
    for (int reg = 0; reg < layout.registerCount(); ++reg) {
      write(reg, 1, code.invert(addresses.isLive(reg / vector * vector, vector)));
    }
  });
}

void copyThroughRegisters(Role& role, OpId id, Addresses& addresses, const SharedTile& shared) {
  constexpr int kBatchBits = 5;
  const Layout& layout = addresses.layout;
  Layout batch = layout;
  batch.registers.resize(std::min<size_t>(layout.registers.size(), kBatchBits));
  Loader loader(role, id, addresses);
  for (int reg = 0; reg < layout.registerCount(); reg += batch.registerCount()) {
    const IssuedLoad issued{batch, addresses.vector, loader.read(reg, batch.registerCount())};
    writeShared(role.threads, shared, issued.unpacked(role.code, shared.dtype, batch), layout.indexOf(reg));
  }
}

}  // namespace despina::gpu

#include "gpu/lower/global.h"

#include <algorithm>
#include <array>

#include "gpu/lower/addresses.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {

using namespace ir;

namespace {

std::string opcodeOf(const AnalyzedKernel& kernel, OpId id) {
  const Op& op = kernel.fn.op(id);
  constexpr std::array<std::string_view, 7> kCacheModes = {"", ".ca", ".cg", ".cs", ".cv", ".wb", ".wt"};
  constexpr std::array<std::string_view, 3> kEvictions = {"", ".L1::evict_first", ".L1::evict_last"};
  const std::string_view name = op.kind == OpKind::Load ? "ld" : "st";
  if (op.attributes.isVolatile) return format("{}.volatile.global", name);
  // PTX takes one or the other.
  const std::string_view cache = kCacheModes[static_cast<size_t>(op.attributes.cache)];
  if (!cache.empty()) return format("{}.global{}", name, cache);
  // The assembler may move a read-only load above stores and barriers.
  const bool isReadOnly = op.kind == OpKind::Load && kernel.isStable(id);
  return format("{}.global{}{}", name, isReadOnly ? ".nc" : "",
                kEvictions[static_cast<size_t>(op.attributes.eviction)]);
}

/// A load's eviction policy holds for the L2 cache too, which takes it as an operand.
std::optional<Operand> cachePolicyOf(Role& role, const Op& load) {
  const Attributes& attributes = load.attributes;
  if (attributes.eviction == Eviction::Normal || attributes.isVolatile || !role.threads.module.target.hasCachePolicies)
    return std::nullopt;
  const std::string_view priority = attributes.eviction == Eviction::First ? "first" : "last";
  return role.code.compute(Kind::B64, format("createpolicy.fractional.L2::evict_{}.b64", priority), {});
}

/// Loads the registers of a tile, a range of them at a time.
class Loader {
 public:
  Loader(Role& role, OpId id, Addresses& addresses)
      : code_(role.code),
        op_(role.fn.op(id)),
        opcode_(opcodeOf(role.kernel, id)),
        policy_(cachePolicyOf(role, op_)),
        addresses_(addresses),
        others_(role.get(op_.value(), addresses.layout)) {}

  /// Gives the words of one vector after another.
  Operands read(int first, int count) {
    const int vector = addresses_.vector;
    std::vector<Operands> vectors;
    for (int reg = first; reg < first + count; reg += vector) vectors.push_back(prepare(reg, vector));
    // The cut vectors come first, so that nothing has to wait here for the whole ones.
    code_.when(addresses_.isRagged(), [&] {
      for (size_t i = 0; i < vectors.size(); ++i) readElements(first + static_cast<int>(i) * vector, vectors[i]);
    });
    for (size_t i = 0; i < vectors.size(); ++i) {
      const int reg = first + static_cast<int>(i) * vector;
      issue(reg, vector, addresses_.isLive(reg, vector), vectors[i]);
    }
    Operands words;
    for (const Operands& each : vectors) words.insert(words.end(), each.begin(), each.end());
    return words;
  }

 private:
  /// Registers to load into, which hold the fill value unless they are sure to be loaded.
  Operands prepare(int reg, int count) {
    const Operands words = freshWords(code_, count * byteSize(addresses_.dtype));
    if (addresses_.isLive(reg, count).is(1)) return words;
    const Operands fill = pack(code_, addresses_.dtype, {&others_.elements[reg], static_cast<size_t>(count)});
    for (size_t i = 0; i < words.size(); ++i) code_.assign(words[i], fill[i]);
    return words;
  }

  void issue(int reg, int count, Operand condition, const Operands& words) {
    if (condition.is(0)) return;
    const std::string text =
        format("{}{}{}{} {}, {}{}", code_.guard(condition), opcode_, policy_ ? ".L2::cache_hint" : "",
               widthSuffix(count * byteSize(addresses_.dtype)), wordList(code_, words), addresses_.of(reg).text(),
               policy_ ? format(", {}", *policy_) : "");
    code_.define(op_.attributes.isVolatile ? Operands() : words, text);
  }

  void readElements(int first, const Operands& words) {
    const Operand isCut = code_.invert(addresses_.isLive(first, addresses_.vector));
    Operands elements;
    for (int reg = first; reg < first + addresses_.vector; ++reg) {
      const Operands own = prepare(reg, 1);
      issue(reg, 1, code_.bitAnd(isCut, addresses_.isLive(reg, 1)), own);
      elements.push_back(unpack(code_, addresses_.dtype, own, 1)[0]);
    }
    const Operands packed = pack(code_, addresses_.dtype, elements);
    for (size_t i = 0; i < words.size(); ++i) code_.assign(words[i], packed[i]);
  }

  Code& code_;
  const Op& op_;
  std::string opcode_;
  std::optional<Operand> policy_;
  Addresses& addresses_;
  Tile others_;
};

Addresses addressesToCopy(Role& role, OpId load) {
  role.threads.module.locate(role.fn.op(load).location);
  return {role, load, role.kernel.patternOf(load).coalesced(role.threads.warps)};
}

std::vector<std::string> asyncCopiesAt(Role& role, OpId load, Addresses& addresses, const SharedTile& shared,
                                       Operand condition) {
  const Layout& layout = addresses.layout;
  const int elementBytes = byteSize(shared.dtype);
  const int bytes = addresses.vector * elementBytes;
  if (bytes < kLeastCopyBytes || role.fn.constantBits(role.fn.op(load).value()) != 0 || addresses.hasRaggedBegin())
    return {};
  Code& code = role.code;
  const std::string guard = code.guard(code.bitAnd(role.threads.isFirstCopy(layout), condition));
  std::vector<std::string> copies;
  for (int reg = 0; reg < layout.registerCount(); reg += addresses.vector) {
    // What is not copied is filled with zeros.
    const Operand liveBytes = code.mul(addresses.liveCount(reg), imm(elementBytes));
    copies.push_back(format("{}cp.async.{}.shared.global {}, {}, {}{}", guard, bytes == kVectorBytes ? "cg" : "ca",
                            sharedAddress(role.threads, shared, layout.lanes, layout.warps, layout.indexOf(reg)),
                            addresses.of(reg).text(), bytes, liveBytes.is(bytes) ? "" : format(", {}", liveBytes)));
  }
  return copies;
}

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
  const Layout sectors = Layout::blocked({pattern.order.begin() + skipped, pattern.order.end()}, 1, role.threads.warps);
  Addresses addresses(role, id, sectors);
  for (int reg = 0; reg < sectors.registerCount(); ++reg) {
    const Operand isWanted = role.code.bitAnd(role.threads.isFirstCopy(sectors), addresses.isLive(reg, 1));
    role.code.emit("{}prefetch.global.L2 {}", role.code.guard(isWanted), addresses.of(reg).text());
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
    code.emit("{}{}{} {}, {}", code.guard(condition), opcodeOf(role.kernel, id),
              widthSuffix(count * byteSize(addresses.dtype)), addresses.of(reg).text(), wordList(code, words));
  };
  const int vector = addresses.vector;
  for (int reg = 0; reg < layout.registerCount(); reg += vector) write(reg, vector, truth(true));
  code.when(addresses.isRagged(), [&] {
    for (int reg = 0; reg < layout.registerCount(); ++reg) {
      write(reg, 1, code.invert(addresses.isLive(reg / vector * vector, vector)));
    }
  });
}

std::vector<std::string> asyncCopies(Role& role, OpId id, const SharedTile& shared, Operand condition) {
  Addresses addresses = addressesToCopy(role, id);
  return asyncCopiesAt(role, id, addresses, shared, condition);
}

bool copyToShared(Role& role, OpId id, const SharedTile& shared) {
  Addresses addresses = addressesToCopy(role, id);
  const std::vector<std::string> copies = asyncCopiesAt(role, id, addresses, shared, truth(true));
  for (const std::string& copy : copies) role.code.emit("{}", copy);
  if (!copies.empty()) return true;
  // Through registers, as many loads at a time as there is room for.
  constexpr int kBatchBits = 5;
  const Layout& layout = addresses.layout;
  Layout batch = layout;
  batch.registers.resize(std::min<size_t>(layout.registers.size(), kBatchBits));
  Loader loader(role, id, addresses);
  for (int reg = 0; reg < layout.registerCount(); reg += batch.registerCount()) {
    const IssuedLoad issued{batch, addresses.vector, loader.read(reg, batch.registerCount())};
    writeShared(role.threads, shared, issued.unpacked(role.code, shared.dtype, batch), layout.indexOf(reg));
  }
  return false;
}

}  // namespace despina::gpu

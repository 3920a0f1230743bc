#include "gpu/lower/global.h"

#include <algorithm>
#include <array>

#include "gpu/lower/addresses.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {

using namespace ir;

namespace {

std::string opcodeOf(const Op& op) {
  constexpr std::array<std::string_view, 7> kCacheModes = {"", ".ca", ".cg", ".cs", ".cv", ".wb", ".wt"};
  constexpr std::array<std::string_view, 3> kEvictions = {"", ".L1::evict_first", ".L1::evict_last"};
  const std::string_view name = op.kind == OpKind::Load ? "ld" : "st";
  if (op.attributes.isVolatile) return format("{}.volatile.global", name);
  // PTX takes one or the other.
  const std::string_view cache = kCacheModes[static_cast<size_t>(op.attributes.cache)];
  return format("{}.global{}", name, cache.empty() ? kEvictions[static_cast<size_t>(op.attributes.eviction)] : cache);
}

/// Loads the registers of a tile, a range of them at a time.
class Loader {
 public:
  Loader(Role& role, OpId id, Addresses& addresses)
      : code_(role.code),
        op_(role.fn.op(id)),
        addresses_(addresses),
        others_(role.get(op_.operands[2], addresses.layout)) {}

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
    Operands elements;
    for (const Operands& words : vectors) {
      for (const Operand element : unpack(code_, addresses_.dtype, words, vector)) elements.push_back(element);
    }
    return elements;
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
        format("{}{}{} {}, {}", code_.guard(condition), opcodeOf(op_), widthSuffix(count * byteSize(addresses_.dtype)),
               wordList(code_, words), addresses_.of(reg).text());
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
  Addresses& addresses_;
  Tile others_;
};

/// Whether two accesses reach each address from one and the same thread.
bool haveSameOwners(Role& role, const Threads::Hazards::Access& earlier, OpId id, const Layout& layout) {
  Access first = Access::of(role.fn.op(earlier.op));
  const Access second = Access::of(role.fn.op(id));
  const Type& type = role.fn.type(second.value);
  if (role.fn.type(first.value) != type || first.pointer != second.pointer) return false;
  const bool onlyFirstCopies = role.fn.op(earlier.op).kind != OpKind::Load && role.fn.op(id).kind != OpKind::Load;
  if (!earlier.layout.hasSameThreads(layout) || (layout.hasCopies() && !onlyFirstCopies)) return false;
  if (type.isScalar()) return true;
  return type.rank() == 1 && role.fn.type(first.pointer).isScalar() && first.box[0].stride == second.box[0].stride &&
         role.fn.constantInteger(first.box[0].stride).value_or(0) != 0;
}

bool mayConflict(const Kernel& kernel, OpId first, OpId second) {
  const bool bothRead = kernel.fn.op(first).kind == OpKind::Load && kernel.fn.op(second).kind == OpKind::Load;
  return !bothRead && kernel.mayOverlap(first, second);
}

/// Whether the iterations of the loop take consecutive pieces of one row, and the two accesses the same piece.
bool walkAlongRow(const Kernel& kernel, OpId loop, OpId first, OpId second) {
  const Function& fn = kernel.fn;
  const Access a = Access::of(fn.op(first));
  const Access b = Access::of(fn.op(second));
  const Type& type = fn.type(a.value);
  if (fn.op(loop).kind != OpKind::For || type.rank() != 1 || fn.type(b.value) != type) return false;
  if (a.pointer != b.pointer || !fn.type(a.pointer).isScalar() || a.box[0].stride != b.box[0].stride) return false;
  if (fn.constantInteger(a.box[0].stride) != 1) return false;
  const ValueId iteration = fn.block(fn.op(loop).regions[0]).arguments[0];
  const analysis::Polynomial address = kernel.integers.exact(a.pointer);
  for (const ValueId symbol : address.symbols()) {
    if (symbol != iteration && kernel.structure.isWithin(symbol, loop)) return false;
  }
  return address.slopeIn(iteration).value_or(0).constant() >= type.elementCount() * byteSize(type.dtype);
}

}  // namespace

Tile load(Role& role, OpId id, const Layout& layout) {
  const LocationId user = role.threads.module.locate(role.fn.op(id).location);
  Addresses addresses(role, id, layout);
  Tile tile = partOf({addresses.layout, Loader(role, id, addresses).read(0, layout.registerCount())}, layout);
  role.threads.module.locate(user);
  return tile;
}

void store(Role& role, OpId id, const Layout& layout) {
  Code& code = role.code;
  const Op& op = role.fn.op(id);
  const Tile unordered = role.get(op.operands[2], layout);
  Addresses addresses(role, id, layout);
  const Tile values = partOf(unordered, addresses.layout);
  orderAccess(role, id, layout);
  const auto write = [&](int reg, int count, Operand condition) {
    condition = code.bitAnd(code.bitAnd(condition, role.threads.isFirstCopy(layout)), addresses.isLive(reg, count));
    if (condition.is(0)) return;
    const Operands words = pack(code, addresses.dtype, {&values.elements[reg], static_cast<size_t>(count)});
    code.emit("{}{}{} {}, {}", code.guard(condition), opcodeOf(op), widthSuffix(count * byteSize(addresses.dtype)),
              addresses.of(reg).text(), wordList(code, words));
  };
  const int vector = addresses.vector;
  for (int reg = 0; reg < layout.registerCount(); reg += vector) write(reg, vector, truth(true));
  code.when(addresses.isRagged(), [&] {
    for (int reg = 0; reg < layout.registerCount(); ++reg) {
      write(reg, 1, code.invert(addresses.isLive(reg / vector * vector, vector)));
    }
  });
}

bool copyToShared(Role& role, OpId id, const SharedTile& shared) {
  role.threads.module.locate(role.fn.op(id).location);
  Addresses addresses(role, id, role.patternOf(id).coalesced(role.threads.warps));
  const Layout& layout = addresses.layout;
  const int elementBytes = byteSize(shared.dtype);
  const int bytes = addresses.vector * elementBytes;
  if (bytes < kLeastCopyBytes || role.fn.constantBits(role.fn.op(id).operands[2]) != 0 || addresses.hasRaggedBegin()) {
    // Through registers, as many loads at a time as there is room for.
    constexpr int kBatchBits = 5;
    Layout batch = layout;
    batch.registers.resize(std::min<size_t>(layout.registers.size(), kBatchBits));
    Loader loader(role, id, addresses);
    for (int reg = 0; reg < layout.registerCount(); reg += batch.registerCount()) {
      writeShared(role.threads, shared, {batch, loader.read(reg, batch.registerCount())}, layout.indexOf(reg));
    }
    return false;
  }
  Code& code = role.code;
  const std::string guard = code.guard(role.threads.isFirstCopy(layout));
  for (int reg = 0; reg < layout.registerCount(); reg += addresses.vector) {
    // What is not copied is filled with zeros.
    const Operand liveBytes = code.mul(addresses.liveCount(reg), imm(elementBytes));
    code.emit("{}cp.async.{}.shared.global {}, {}, {}{}", guard, bytes == kVectorBytes ? "cg" : "ca",
              sharedAddress(role.threads, shared, layout.lanes, layout.warps, layout.indexOf(reg)),
              addresses.of(reg).text(), bytes, liveBytes.is(bytes) ? "" : format(", {}", liveBytes));
  }
  return true;
}

void orderAccess(Role& role, OpId id, const Layout& layout) {
  std::vector<Threads::Hazards::Access>& pending = role.threads.hazards.global;
  const auto conflicts = [&](const Threads::Hazards::Access& earlier) {
    return mayConflict(role.kernel, earlier.op, id) && !haveSameOwners(role, earlier, id, layout);
  };
  if (std::any_of(pending.begin(), pending.end(), conflicts)) role.threads.barrier();
  pending.push_back({id, layout});
}

void orderIterations(Role& role, OpId loop) {
  const Kernel& kernel = role.kernel;
  if (role.fn.op(loop).attributes.overPrograms) return;
  for (const Threads::Hazards::Access& earlier : role.threads.hazards.global) {
    if (!kernel.structure.isWithin(earlier.op, loop)) continue;
    for (const OpId later : kernel.accesses) {
      if (!kernel.structure.isWithin(later, loop)) continue;
      const Op& op = role.fn.op(later);
      const bool releases =
          op.kind != OpKind::Load && op.kind != OpKind::Store && op.attributes.ordering != Ordering::Relaxed;
      if (releases || (mayConflict(kernel, earlier.op, later) && !walkAlongRow(kernel, loop, earlier.op, later))) {
        return role.threads.barrier();
      }
    }
  }
}

}  // namespace despina::gpu

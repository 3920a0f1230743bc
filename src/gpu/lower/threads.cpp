#include "gpu/lower/threads.h"

#include <map>

#include "gpu/thread/pack.h"

namespace despina::gpu {

Threads::Threads(Module& module, Operand id, int warps, int barrier)
    : module(module),
      code(module.code),
      shape{module.target.warpSize, warps},
      id_(id),
      sharedBase_(module.read(inst::Read::Source::SharedBase)),
      barrier_(barrier),
      rootDepth_(code.depth()) {}

Operand Threads::invariant(const std::function<Operand()>& compute) {
  Operand result;
  code.hoist(rootDepth_, [&] { result = compute(); });
  return result;
}

Operand Threads::special(inst::Read::Source source, int axis) {
  return invariant([&] { return module.read(source, axis); });
}

Operand Threads::warp() {
  return invariant([&] { return shuffle(code, code.shift(id_, -log2(shape.lanes)), imm(0)); });
}

Operand Threads::gatherBits(Operand source, const Bits& contributions) {
  // Bits that move equally far move together.
  std::map<int, uint32_t> masks;
  for (int from = 0; from < contributions.size(); ++from) {
    for (uint32_t rest = contributions[from]; rest != 0; rest &= rest - 1) masks[log2(rest) - from] |= 1U << from;
  }
  return invariant([&] {
    Operand result = imm(0);
    for (const auto& [distance, mask] : masks)
      result = code.bitXor(result, code.shift(code.bitAnd(source, imm(mask)), distance));
    return result;
  });
}

Operand Threads::spread(const Bits& lanes, const Bits& warpBits) { return gatherBits(id_, lanes + warpBits); }

Operand Threads::spreadUniformly(const Bits& warpBits) { return gatherBits(warp(), warpBits); }

Operand Threads::coordinate(const Layout& layout, const ir::Shape& tile, int axis) {
  Bits contributions = layout.lanes + layout.warps;
  for (uint32_t& bit : contributions) bit = gpu::coordinate(tile, axis, bit);
  return gatherBits(id_, contributions);
}

Operand Threads::isFirstCopy(const Layout& layout) {
  const Bits bits = layout.lanes + layout.warps;
  uint32_t copies = 0;
  for (size_t i = 0; i < bits.size(); ++i) copies |= bits[i] == 0 ? 1U << i : 0;
  return code.equal(code.bitAnd(id_, imm(copies)), imm(0));
}

void Threads::barrier() { shape.warps == 1 ? warpBarrier() : code.append({inst::Barrier{barrier_, shape.count()}}); }

Operand Threads::address(int offset) { return code.add(sharedBase_, imm(offset)); }

}  // namespace despina::gpu

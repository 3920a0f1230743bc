#include "gpu/lower/threads.h"

#include <map>

#include "gpu/ptx/pack.h"

namespace despina::gpu {
namespace {

/// The first of the two barriers, one for each warpgroup, on which they wait for their turns.
constexpr int kTurnBarrier = 3;

}  // namespace

Threads::Threads(Module& module, Operand id, int warps, int barrier)
    : module(module),
      code(module.code),
      warps(warps),
      id_(id),
      sharedBase_(module.sharedBase()),
      barrier_(barrier),
      rootDepth_(code.depth()) {}

Operand Threads::invariant(const std::function<Operand()>& compute) {
  Operand result;
  code.hoist(rootDepth_, [&] { result = compute(); });
  return result;
}

Operand Threads::special(std::string_view name) {
  return invariant([&] { return module.special(name); });
}

Operand Threads::warp() {
  return invariant([&] { return shuffle(code, code.shift(id_, -log2(kWarpSize)), "idx", imm(0)); });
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

Operand Threads::coordinate(const Layout& layout, const ir::Shape& shape, int axis) {
  Bits contributions = layout.lanes + layout.warps;
  for (uint32_t& bit : contributions) bit = gpu::coordinate(shape, axis, bit);
  return gatherBits(id_, contributions);
}

Operand Threads::isFirstCopy(const Layout& layout) {
  const Bits bits = layout.lanes + layout.warps;
  uint32_t copies = 0;
  for (size_t i = 0; i < bits.size(); ++i) copies |= bits[i] == 0 ? 1U << i : 0;
  return code.equal(code.bitAnd(id_, imm(copies)), imm(0));
}

Operand Threads::elect() {
  const Operand elected = code.fresh(Kind::Pred);
  code.define({elected}, format("elect.sync _|{}, -1", elected));
  return elected;
}

void Threads::barrier() { warps == 1 ? warpBarrier() : code.emit("bar.sync {}, {}", barrier_, warps * kWarpSize); }

void Threads::startPingPong() {
  code.when(code.equal(group(), imm(1)), [&] { passTurn(); });
}

void Threads::takeTurn() { code.emit("bar.sync {}, {}", code.add(group(), imm(kTurnBarrier)), warps * kWarpSize); }

void Threads::passTurn() {
  code.emit("bar.arrive {}, {}", code.sub(imm(kTurnBarrier + 1), group()), warps * kWarpSize);
}

void Threads::endPingPong() {
  code.when(code.equal(group(), imm(0)), [&] { takeTurn(); });
}

Operand Threads::address(int offset) { return code.add(sharedBase_, imm(offset)); }

}  // namespace despina::gpu

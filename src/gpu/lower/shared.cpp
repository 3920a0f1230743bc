#include "gpu/lower/shared.h"

#include <algorithm>

#include "gpu/thread/pack.h"

namespace despina::gpu {
namespace {

/// Whether `inner` counts through the first `bytes` bytes, and no other bit of the layout reaches into them.
bool fillsExactly(const Layout& layout, const IndexMap& offsets, const Bits& inner, int elementBytes) {
  for (size_t i = 0; i < inner.size(); ++i) {
    if (offsets(inner[i]) != elementBytes << i) return false;
  }
  const uint32_t within = (elementBytes << inner.size()) - 1;
  const Bits all = layout.registers + layout.lanes + layout.warps;
  return std::all_of(all.begin(), all.end(),
                     [&](uint32_t bit) { return position(inner, bit) >= 0 || (offsets(bit) & within) == 0; });
}

Bits longestVector(const Layout& layout, const IndexMap& offsets, int elementBytes, int mostBytes) {
  Bits vector;
  while ((elementBytes << vector.size()) < mostBytes) {
    const int next = position(offsets(layout.registers), elementBytes << vector.size());
    if (next < 0 || !fillsExactly(layout, offsets, vector + Bits{layout.registers[next]}, elementBytes)) break;
    vector.push_back(layout.registers[next]);
  }
  return vector;
}

/// `word` are the register bits within 32 bits; `rows` say which row of a matrix the first three lane bits point at.
Move matrixMove(Move::Mode mode, const Layout& layout, const Bits& word, const Bits& rows) {
  Bits matrices = layout.without(span(word)).registers;
  matrices.resize(std::min<size_t>(matrices.size(), 2));
  Move move{mode, word + matrices, rows + matrices};
  move.addressLanes.resize(layout.lanes.size());
  return move;
}

}  // namespace

Move Move::choose(const Layout& layout, const IndexMap& offsets, int elementBytes, bool hasMatrices) {
  Move best{Mode::Vector, longestVector(layout, offsets, elementBytes, kVectorBytes), layout.lanes};
  if (!hasMatrices || elementBytes > 4 || position(layout.lanes, 0) >= 0) return best;
  const auto consider = [&](Move move) {
    if (move.registers.size() > best.registers.size()) best = std::move(move);
  };
  const Bits quad(layout.lanes.begin(), layout.lanes.begin() + 2);
  const Bits group(layout.lanes.begin() + 2, layout.lanes.end());
  const Bits word = longestVector(layout, offsets, elementBytes, 4);
  if ((elementBytes << word.size()) == 4 && fillsExactly(layout, offsets, word + quad, elementBytes)) {
    consider(matrixMove(Mode::Matrix, layout, word, group));
  }
  if (elementBytes == 2 && !layout.registers.empty() && fillsExactly(layout, offsets, group, elementBytes)) {
    const Bits pair{layout.registers[0]};
    consider(matrixMove(Mode::TransposedMatrix, layout, pair, pair + quad));
  }
  return best;
}

Address sharedAddress(Threads& threads, const SharedTile& shared, const Bits& lanes, const Bits& warps,
                      uint32_t index) {
  // Offsets combine by XOR. Where the thread's share has no bits, that is an addition, which the instruction does free.
  const uint32_t varying = span(shared.offsets(lanes + warps));
  const uint32_t fixed = shared.offsets(index);
  const Operand own = threads.invariant([&] {
    return threads.code.bitXor(threads.spread(shared.offsets(lanes), shared.offsets(warps)), imm(fixed & varying));
  });
  return {threads.code.add(shared.base, own), fixed & ~varying};
}

Tile readShared(Threads& threads, const SharedTile& shared, const Layout& layout, uint32_t origin) {
  Code& code = threads.code;
  const Move move = Move::choose(layout, shared.offsets, byteSize(shared.dtype), threads.module.target.hasLdmatrix);
  const int count = 1 << move.registers.size();
  const int bytes = count * byteSize(shared.dtype);
  Tile tile{layout.leading(move.registers)};
  for (int reg = 0; reg < layout.registerCount(); reg += count) {
    const Address from =
        sharedAddress(threads, shared, move.addressLanes, layout.warps, origin ^ tile.layout.indexOf(reg));
    const Operands words = freshWords(code, bytes);
    if (move.mode == Move::Mode::Vector) {
      code.append({inst::Load{Space::Shared, bytes, from.offset}, words, {from.base}});
    } else {
      code.append(
          {inst::MoveMatrices{false, move.mode == Move::Mode::TransposedMatrix, from.offset}, words, {from.base}});
    }
    for (const Operand element : unpack(code, shared.dtype, words, count)) tile.elements.push_back(element);
  }
  return partOf(tile, layout);
}

void writeShared(Threads& threads, const SharedTile& shared, const Tile& tile, uint32_t origin) {
  Code& code = threads.code;
  const Move move =
      Move::choose(tile.layout, shared.offsets, byteSize(shared.dtype), threads.module.target.hasStmatrix);
  const size_t count = size_t{1} << move.registers.size();
  const Tile ordered = partOf(tile, tile.layout.leading(move.registers));
  const Operand guard = threads.isFirstCopy(tile.layout);
  for (size_t reg = 0; reg < ordered.elements.size(); reg += count) {
    const uint32_t index = origin ^ ordered.layout.indexOf(static_cast<int>(reg));
    const Address to = sharedAddress(threads, shared, move.addressLanes, tile.layout.warps, index);
    const Operands inputs = withAddress(code, to, pack(code, shared.dtype, {&ordered.elements[reg], count}));
    const int bytes = static_cast<int>(count) * byteSize(shared.dtype);
    if (move.mode == Move::Mode::Vector) {
      code.append({inst::Store{Space::Shared, bytes, to.offset}, {}, inputs, guard});
    } else {
      code.append({inst::MoveMatrices{true, move.mode == Move::Mode::TransposedMatrix, to.offset}, {}, inputs, guard});
    }
  }
}

Tile partOf(const Tile& tile, const Layout& layout, uint32_t origin) {
  if (origin == 0 && tile.layout == layout) return tile;
  Tile part{layout};
  for (int reg = 0; reg < layout.registerCount(); ++reg) part.elements.push_back(tile.at(origin ^ layout.indexOf(reg)));
  return part;
}

}  // namespace despina::gpu

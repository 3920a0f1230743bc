#include "gpu/lower/convert.h"

#include <algorithm>
#include <functional>

#include "gpu/lower/shared.h"
#include "gpu/thread/pack.h"
#include "support/check.h"

namespace despina::gpu {
namespace {

Tile convertInWarp(Threads& threads, const Tile& tile, const Layout& target, const Conversion::Shuffles& shuffles) {
  Code& code = threads.code;
  const Bits wanted = target.lanes + target.warps;
  const std::function<Operand(uint32_t, size_t)> fetch = [&](uint32_t index, size_t next) {
    if (next < shuffles.selectors.size()) {
      const size_t selector = shuffles.selectors[next];
      const Operand isClear = code.equal(code.bitAnd(threads.id(), imm(1 << selector)), imm(0));
      return code.select(isClear, fetch(index, next + 1), fetch(index ^ wanted[selector], next + 1));
    }
    if (shuffles.staysInLane) return tile.at(index);
    const Operand lane = code.bitXor(threads.spread(shuffles.fromLane, {}), imm(laneOf(tile.layout, index)));
    return shuffle(code, tile.at(index), lane);
  };
  Tile result{target};
  for (int reg = 0; reg < target.registerCount(); ++reg) result.elements.push_back(fetch(target.indexOf(reg), 0));
  return result;
}

/// Lays out a scratch buffer so that both the writer and the reader use wide instructions and meet no bank conflicts.
class ScratchLayout {
 public:
  ScratchLayout(const Layout& writer, const Layout& reader, int elementBytes, const TargetInfo& target)
      : writer_(writer), reader_(reader), bytes_(elementBytes), target_(target) {
    bits_ = writer.lanes + writer.warps + writer.registers;
    std::erase(bits_, 0);
  }

  IndexMap offsets() const {
    Bits common = writer_.without(~span(reader_.registers)).registers;
    Bits vector;
    int fewest = INT32_MAX;
    for (Bits candidate : {common, reader_.registers, writer_.registers}) {
      candidate.resize(std::min<size_t>(candidate.size(), log2(kVectorBytes / bytes_)));
      if (const int count = instructionCount(inOrder(candidate)); count < fewest) {
        fewest = count;
        vector = candidate;
      }
    }
    return swizzled(vector);
  }

 private:
  Move writeMove(const IndexMap& map) const { return Move::choose(writer_, map, bytes_, target_.hasStmatrix); }
  Move readMove(const IndexMap& map) const { return Move::choose(reader_, map, bytes_, target_.hasLdmatrix); }

  int instructionCount(const IndexMap& map) const {
    return (writer_.registerCount() >> writeMove(map).registers.size()) +
           (reader_.registerCount() >> readMove(map).registers.size());
  }

  /// Gives the lowest addresses to `first`, and the rest to the other bits.
  IndexMap inOrder(const Bits& first) const {
    IndexMap map{Bits(32)};
    uint32_t offset = bytes_;
    for (const uint32_t bit : first + bits_) {
      if (bit == 0 || map.bits[log2(bit)] != 0) continue;
      map.bits[log2(bit)] = offset;
      offset *= 2;
    }
    return map;
  }

  /// The bits that vary among the lanes that access memory in one cycle.
  Bits phase(const Move& move, const Bits& vector) const {
    const int width = move.mode == Move::Mode::Vector ? std::max(bytes_ << move.registers.size(), 4) : kVectorBytes;
    Bits bits(move.addressLanes.begin(), move.addressLanes.begin() + log2(kBankRowBytes / width));
    std::erase_if(bits, [&](uint32_t bit) { return bit == 0 || position(vector, bit) >= 0; });
    return bits;
  }

  /// The writer's phase chooses the bank. Each bit of the reader's that is left outside flips a bank bit of its own.
  IndexMap swizzled(const Bits& vector) const {
    const Bits writing = phase(writeMove(inOrder(vector)), vector);
    const Bits reading = phase(readMove(inOrder(vector)), vector);
    IndexMap map = inOrder(vector + writing + reading);
    const IndexMap plain = map;
    uint32_t spare = kBankRowBytes / 2;
    for (const uint32_t bit : reading) {
      if (plain(bit) < kBankRowBytes) continue;
      while (position(plain(reading), spare) >= 0) spare /= 2;
      if (spare < std::max(bytes_ << vector.size(), 4)) break;
      map.bits[log2(bit)] ^= spare;
      spare /= 2;
    }
    return map;
  }

  const Layout& writer_;
  const Layout& reader_;
  int bytes_;
  const TargetInfo& target_;
  Bits bits_;
};

std::vector<Tile> convertInShared(Threads& threads, const Conversion& conversion, const std::vector<Tile>& tiles,
                                  Operand scratch) {
  const Layout writer = conversion.from.without(span(conversion.rounds));
  const Layout reader = conversion.to.without(span(conversion.rounds));
  std::vector<SharedTile> places;
  for (const DType dtype : conversion.dtypes) {
    const ScratchLayout layout(writer, reader, byteSize(dtype), threads.module.target);
    places.push_back({scratch, layout.offsets(), dtype});
    scratch = threads.code.add(scratch, imm(conversion.scratchBytes(dtype)));
  }
  const auto wait = [&] { conversion.staysInWarps() ? threads.warpBarrier() : threads.barrier(); };

  std::vector<Tile> results(tiles.size(), {conversion.to.leading(reader.registers + conversion.rounds)});
  for (uint32_t round = 0; round < 1U << conversion.rounds.size(); ++round) {
    if (round > 0) wait();
    for (size_t i = 0; i < tiles.size(); ++i)
      writeShared(threads, places[i], partOf(tiles[i], writer, combine(conversion.rounds, round)));
    wait();
    for (size_t i = 0; i < tiles.size(); ++i)
      std::ranges::copy(readShared(threads, places[i], reader).elements, std::back_inserter(results[i].elements));
  }
  for (Tile& result : results) result = partOf(result, conversion.to);
  return results;
}

}  // namespace

std::vector<Tile> convert(Threads& threads, const Conversion& conversion, const std::vector<Tile>& tiles,
                          Operand scratch) {
  DESPINA_CHECK(tiles.front().layout.hasSameThreads(conversion.from));
  if (!conversion.shuffles) return convertInShared(threads, conversion, tiles, scratch);
  std::vector<Tile> results;
  results.reserve(tiles.size());
  for (const Tile& tile : tiles) results.push_back(convertInWarp(threads, tile, conversion.to, *conversion.shuffles));
  return results;
}

}  // namespace despina::gpu

#include "gpu/lower/convert.h"

#include <algorithm>
#include <optional>

#include "gpu/lower/shared.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {
namespace {

/// Beyond this many shuffles, shared memory is faster.
constexpr int kMostShuffles = 16;
/// A larger tile goes through in several rounds, if it can be split.
constexpr int kScratchBytes = 16 * 1024;
constexpr int kBankRowBytes = 128;

/// Converts without leaving the warp, if that can be done cheaply.
std::optional<Tile> convertInWarp(Threads& threads, const Tile& tile, const Layout& target) {
  const Layout& source = tile.layout;
  for (size_t i = 0; i < source.warps.size(); ++i) {
    if (source.warps[i] != 0 && source.warps[i] != target.warps[i]) return std::nullopt;
  }
  const auto laneOf = [&](uint32_t index) {
    uint32_t lane = 0;
    for (size_t i = 0; i < source.lanes.size(); ++i) lane |= (index & source.lanes[i]) != 0 ? 1U << i : 0;
    return lane;
  };
  // What each of the reader's thread bits contributes to the lane that it reads from, and which pick a register there.
  const Bits wanted = target.lanes + target.warps;
  Bits fromLane;
  std::vector<size_t> selectors;
  bool staysInLane = laneOf(span(target.registers)) == 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const uint32_t self = i < source.lanes.size() ? 1U << i : 0;
    fromLane.push_back(laneOf(wanted[i]) ^ (self != 0 && source.lanes[i] == 0 ? self : 0));
    staysInLane &= fromLane[i] == self;
    if (position(source.registers, wanted[i]) >= 0) selectors.push_back(i);
  }
  if (!staysInLane && (target.registerCount() << selectors.size()) > kMostShuffles) return std::nullopt;

  Code& code = threads.code;
  const std::function<Operand(uint32_t, size_t)> fetch = [&](uint32_t index, size_t next) {
    if (next < selectors.size()) {
      const Operand isClear = code.equal(code.bitAnd(threads.id(), imm(1 << selectors[next])), imm(0));
      return code.select(isClear, fetch(index, next + 1), fetch(index ^ wanted[selectors[next]], next + 1));
    }
    if (staysInLane) return tile.at(index);
    return shuffle(code, tile.at(index), "idx", code.bitXor(threads.spread(fromLane, {}), imm(laneOf(index))));
  };
  Tile result{target};
  for (int reg = 0; reg < target.registerCount(); ++reg) result.elements.push_back(fetch(target.indexOf(reg), 0));
  return result;
}

/// Lays out a scratch buffer so that both the writer and the reader use wide instructions and meet no bank conflicts.
class ScratchLayout {
 public:
  ScratchLayout(const Layout& writer, const Layout& reader, int elementBytes, bool hasStmatrix)
      : writer_(writer), reader_(reader), bytes_(elementBytes), hasStmatrix_(hasStmatrix) {
    bits_ = writer.lanes + writer.warps + writer.registers;
    std::erase(bits_, 0);
  }

  int bytes() const { return bytes_ << bits_.size(); }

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
  Move writeMove(const IndexMap& map) const { return Move::choose(writer_, map, bytes_, hasStmatrix_); }
  Move readMove(const IndexMap& map) const { return Move::choose(reader_, map, bytes_, true); }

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
  bool hasStmatrix_;
  Bits bits_;
};

/// Register bits of both layouts, whose values can take turns in a smaller buffer.
Bits chooseRounds(const Layout& source, const Layout& target, int elementBytes) {
  int64_t bytes = int64_t{elementBytes} << std::popcount(span(source.registers + source.lanes + source.warps));
  Bits rounds;
  for (size_t i = target.registers.size(); i-- > 0 && bytes > kScratchBytes;) {
    if (position(source.registers, target.registers[i]) < 0) continue;
    rounds.push_back(target.registers[i]);
    bytes /= 2;
  }
  return rounds;
}

Tile convertInShared(Threads& threads, const Tile& tile, DType dtype, const Layout& target) {
  const Bits rounds = chooseRounds(tile.layout, target, byteSize(dtype));
  const Layout writer = tile.layout.without(span(rounds));
  const Layout reader = target.without(span(rounds));
  const ScratchLayout scratch(writer, reader, byteSize(dtype), threads.module.target.hasStmatrix);
  const int offset = threads.allocate(scratch.bytes(), kBankRowBytes);
  const SharedTile shared{threads.address(offset), scratch.offsets(), dtype};
  const bool staysInWarp = writer.warps == reader.warps && position(writer.warps, 0) < 0;
  const auto wait = [&] { staysInWarp ? threads.warpBarrier() : threads.barrier(); };

  Tile result{target.leading(reader.registers + rounds)};
  for (uint32_t round = 0; round < 1U << rounds.size(); ++round) {
    if (round > 0) wait();
    writeShared(threads, shared, partOf(tile, writer, combine(rounds, round)));
    wait();
    for (const Operand element : readShared(threads, shared, reader).elements) result.elements.push_back(element);
  }
  threads.release(offset);
  return partOf(result, target);
}

}  // namespace

Tile convert(Threads& threads, const Tile& tile, DType dtype, const Layout& target) {
  if (tile.layout.hasSameThreads(target)) return partOf(tile, target);
  std::optional<Tile> inWarp = convertInWarp(threads, tile, target);
  const int elements = 1 << std::popcount(span(target.registers + target.lanes + target.warps));
  threads.module.record().conversions.push_back({threads.module.location(), dtype, elements, !inWarp});
  return inWarp ? *std::move(inWarp) : convertInShared(threads, tile, dtype, target);
}

}  // namespace despina::gpu

#include "gpu/plan/conversion.h"

#include "support/round_up.h"

namespace despina::gpu {
namespace {

/// Beyond this many shuffles, shared memory is faster.
constexpr int kMostShuffles = 16;
/// More goes through in several rounds, if it can be split.
constexpr int kMostScratchBytes = 16 * 1024;

std::optional<Conversion::Shuffles> planShuffles(const Layout& from, const Layout& to) {
  for (size_t i = 0; i < from.warps.size(); ++i) {
    if (from.warps[i] != 0 && from.warps[i] != to.warps[i]) return std::nullopt;
  }
  const Bits wanted = to.lanes + to.warps;
  Conversion::Shuffles shuffles{.staysInLane = laneOf(from, span(to.registers)) == 0};
  for (size_t i = 0; i < wanted.size(); ++i) {
    const uint32_t self = i < from.lanes.size() ? 1U << i : 0;
    shuffles.fromLane.push_back(laneOf(from, wanted[i]) ^ (self != 0 && from.lanes[i] == 0 ? self : 0));
    shuffles.staysInLane &= shuffles.fromLane[i] == self;
    if (position(from.registers, wanted[i]) >= 0) shuffles.selectors.push_back(i);
  }
  if (!shuffles.staysInLane && (to.registerCount() << shuffles.selectors.size()) > kMostShuffles) return std::nullopt;
  return shuffles;
}

}  // namespace

uint32_t laneOf(const Layout& layout, uint32_t index) {
  uint32_t lane = 0;
  for (size_t i = 0; i < layout.lanes.size(); ++i) lane |= (index & layout.lanes[i]) != 0 ? 1U << i : 0;
  return lane;
}

Conversion Conversion::of(const Layout& from, const Layout& to, std::vector<DType> dtypes) {
  Conversion conversion{from, to, std::move(dtypes), planShuffles(from, to)};
  for (size_t i = to.registers.size(); i-- > 0 && conversion.scratchBytes() > kMostScratchBytes;) {
    if (position(from.registers, to.registers[i]) >= 0) conversion.rounds.push_back(to.registers[i]);
  }
  return conversion;
}

int Conversion::scratchBytes(DType dtype) const {
  if (shuffles) return 0;
  const uint32_t inRound = span(from.registers + from.lanes + from.warps) & ~span(rounds);
  return roundUp(byteSize(dtype) << std::popcount(inRound), kBankRowBytes);
}

int Conversion::scratchBytes() const {
  int bytes = 0;
  for (const DType dtype : dtypes) bytes += scratchBytes(dtype);
  return bytes;
}

}  // namespace despina::gpu

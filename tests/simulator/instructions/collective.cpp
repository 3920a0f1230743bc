// Instructions that pass values between the lanes of a warp.

#include "combine.h"
#include "fault.h"
#include "warp.h"

namespace sim {
namespace {

/// Runs `action(warp, members)` once the lanes that operand `index` names have all arrived.
template <typename Collective>
Action amongMembers(Decoder& d, size_t index, Collective action) {
  d.take("sync");
  return [action, slot = d.source(index)](Warp& warp, Mask active) {
    Mask all = 0;
    for (const int lane : Lanes{active}) all |= warp[slot][lane];
    if ((active & ~all) != 0) fail("lanes %08x are missing from the member mask", active & ~all);
    if (!warp.converge(active, all)) return;
    while (active != 0) {
      const Mask members = (warp[slot][*Lanes{active}] & active) | (active & -active);
      action(warp, members);
      active &= ~members;
    }
  };
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

/// The lane to read, or -1 when that falls outside the segment.
int shuffleSource(Shuffle mode, int lane, int distance, int control) {
  const int segment = control >> 8 & 31;
  const int bound = (lane & segment) | (control & 31 & ~segment);
  if (mode == Shuffle::Up) return lane - distance >= bound ? lane - distance : -1;
  int source = (lane & segment) | (distance & ~segment);
  if (mode == Shuffle::Down) source = lane + distance;
  if (mode == Shuffle::Butterfly) source = lane ^ distance;
  return source <= bound ? source : -1;
}

Action shuffle(Decoder& d) {
  const auto mode = static_cast<Shuffle>(d.takeOneOf({"up", "down", "bfly", "idx"}));
  d.takeType();
  const std::vector<Slot> targets = d.targets(d.operand(0));
  return amongMembers(
      d, 4, [=, value = d.source(1), distance = d.source(2), control = d.source(3)](Warp& warp, Mask members) {
        Register before;
        std::copy_n(warp[value], 32, before.begin());
        for (const int lane : Lanes{members}) {
          const int source = shuffleSource(mode, lane, static_cast<int>(warp[distance][lane] & 31),
                                           static_cast<int>(warp[control][lane]));
          warp[targets[0]][lane] = before[source < 0 ? lane : source];
          if (targets.size() > 1) warp[targets[1]][lane] = source < 0 ? 0 : 1;
        }
      });
}

Action vote(Decoder& d) {
  const int mode = d.takeOneOf({"ballot", "all", "any", "uni"});
  d.takeType();
  const bool negated = d.operand(1).negated;
  return amongMembers(d, 2, [=, target = d.target(0), source = d.source(1)](Warp& warp, Mask members) {
    Mask ayes = 0;
    for (const int lane : Lanes{members}) ayes |= (warp[source][lane] & 1) << lane;
    if (negated) ayes ^= members;
    const std::array<Mask, 4> results{ayes, ayes == members, ayes != 0, ayes == members || ayes == 0};
    for (const int lane : Lanes{members}) warp[target][lane] = results.at(mode);
  });
}

Action reduce(Decoder& d) {
  const Combine operation = takeCombine(d);
  const Type type = d.takeType();
  return amongMembers(d, 2, [=, target = d.target(0), source = d.source(1)](Warp& warp, Mask members) {
    uint64_t total = warp[source][*Lanes{members}];
    for (const int lane : Lanes{members & (members - 1)}) total = combine(operation, total, warp[source][lane], type);
    for (const int lane : Lanes{members}) warp[target][lane] = total;
  });
}

Action elect(Decoder& d) {
  return amongMembers(d, 1, [targets = d.targets(d.operand(0))](Warp& warp, Mask members) {
    const int leader = *Lanes{members};
    for (const int lane : Lanes{members}) {
      warp[targets.at(0)][lane] = leader;
      warp[targets.at(1)][lane] = lane == leader ? 1 : 0;
    }
  });
}

Action activeMask(Decoder& d) {
  d.takeType();
  return [target = d.target(0)](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) warp[target][lane] = active;
  };
}

}  // namespace

DecoderTable warpInstructions() {
  return {{"shfl", shuffle}, {"vote", vote}, {"redux", reduce}, {"elect", elect}, {"activemask", activeMask}};
}

}  // namespace sim

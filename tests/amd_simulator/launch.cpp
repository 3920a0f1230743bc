#include "launch.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string_view>

#include "dispatch.h"
#include "fault.h"

namespace amdsim {
namespace {

class Block {
 public:
  explicit Block(const Launch& launch) : Block(launch, (launch.threads() + kLanes - 1) / kLanes) {}

  /// Whether a barrier orders even the LDS accesses that are not awaited, as Triton's ping-pong schedule assumes.
  bool trustsLdsOrder = false;

  void start(const Dispatch& dispatch, Extents position) {
    position_ = position;
    lds_.reset();
    for (Wave& wave : waves_) dispatch.start(wave, position);
  }

  /// Gives each wave a turn, and says whether any is left.
  bool advance() {
    for (Wave& wave : waves_) {
      try {
        wave.run();
      } catch (const sim::Fault& fault) {
        throw sim::Fault(fault.what() + placeOf(wave));
      }
    }
    if (count(Wave::State::Running) > 0) return true;
    // As on hardware, a barrier does not wait for waves that have ended.
    for (Wave& wave : waves_) {
      lds_.publish(wave.index, trustsLdsOrder ? 0 : wave.scoreboard.outstanding(Queue::Lds));
      if (wave.state == Wave::State::AtBarrier) wave.state = Wave::State::Running;
    }
    return count(Wave::State::Running) > 0;
  }

  /// Of everything on which its future depends.
  size_t fingerprint() const {
    size_t hash = 0;
    const auto mix = [&](const auto& range) {
      const auto bytes = std::as_bytes(std::span(range));
      hash = (31 * hash) + std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    };
    mix(lds_.contents());
    for (const Wave& wave : waves_) {
      mix(std::array<u64, 3>{wave.pc, wave.scc, wave.globalChanges});
      mix(wave.scalars);
      mix(wave.vectors);
      mix(wave.scratch);
    }
    return hash;
  }

  /// Faults if it has not ended.
  void reportDeadlock() const {
    const auto looping = std::ranges::find(waves_, Wave::State::Running, &Wave::state);
    if (looping == waves_.end()) return;
    sim::fail("deadlock: a wave loops for ever%s%s",
              count(Wave::State::AtBarrier) > 0 ? " while others wait at a barrier" : "", placeOf(*looping).c_str());
  }

 private:
  Block(const Launch& launch, int waves) : lds_(launch.ldsBytes(), waves) {
    for (int index = 0; index < waves; ++index) waves_.emplace_back(launch.kernel, lds_, index);
  }

  int count(Wave::State state) const { return std::ranges::count(waves_, state, &Wave::state); }

  std::string placeOf(const Wave& wave) const {
    if (wave.current == nullptr) return "";
    return sim::printed("\n  at `%s` (%s+0x%lx), in wave %d of block (%u, %u, %u)", wave.current->text.c_str(),
                        wave.kernel.metadata.name.c_str(), wave.current->address - wave.kernel.entry, wave.index,
                        position_[0], position_[1], position_[2]);
  }

  Lds lds_;
  std::deque<Wave> waves_;
  Extents position_{};
};

/// Scheduling is deterministic, so a state that comes back will do so for ever. Brent's method finds one.
void runTogether(std::deque<Block>& blocks) {
  constexpr u64 kRoundsPerSample = 16;
  size_t remembered = 0;
  for (u64 round = 1;; ++round) {
    bool isLive = false;
    for (Block& block : blocks) isLive |= block.advance();
    if (!isLive) return;
    if (round % kRoundsPerSample != 0) continue;
    size_t state = 0;
    for (const Block& block : blocks) state = (31 * state) + block.fingerprint();
    if (state == remembered) std::ranges::for_each(blocks, &Block::reportDeadlock);
    if (std::has_single_bit(round)) remembered = state;
  }
}

}  // namespace

void run(const Launch& launch) {
  const Dispatch dispatch(launch);
  std::deque<Block> resident;
  while (resident.size() < (launch.isCooperative ? launch.blocks() : 1)) resident.emplace_back(launch);
  const auto [width, height, depth] = launch.grid;
  for (u64 next = 0; next < launch.blocks();) {
    for (Block& block : resident) {
      block.start(dispatch, {static_cast<u32>(next % width), static_cast<u32>(next / width % height),
                             static_cast<u32>(next / width / height)});
      ++next;
    }
    runTogether(resident);
  }
}

std::string profile(const Launch& launch) {
  const Dispatch dispatch(launch);
  std::deque<Block> resident;
  resident.emplace_back(launch).trustsLdsOrder = true;
  resident.front().start(dispatch, {launch.grid[0] / 2, launch.grid[1] / 2, launch.grid[2] / 2});
  runTogether(resident);
  std::map<u64, const Instruction*> inOrder;
  for (const auto& [address, instruction] : launch.kernel.decoded()) inOrder[address] = &instruction;
  std::string lines;
  for (const auto& [address, each] : inOrder) lines += std::to_string(each->executions) + " " + each->text + "\n";
  return lines;
}

}  // namespace amdsim

#include "lds.h"

#include <algorithm>

#include "fault.h"

namespace amdsim {

Lds::Lds(size_t size, int waves) : bytes_(size), waves_(waves) {}

void Lds::reset() {
  std::ranges::fill(bytes_, std::byte{0xff});
  for (size_t wave = 0; wave < waves_.size(); ++wave) publish(wave, 0);
}

void Lds::publish(int wave, size_t outstanding) {
  History& history = waves_[wave];
  history.issuedAtBarrier = history.issued;
  history.published = history.issued - outstanding;
}

void Lds::checkAgainst(int other, Access kind, u32 address, u32 size, const void* stored) const {
  static constexpr const char* kNames[] = {"a load", "a store", "an atomic"};
  const History& history = waves_[other];
  for (int earlier = 0; earlier < 3; ++earlier) {
    const bool conflicts = kind == Access::Store || earlier != static_cast<int>(kind);
    if (!conflicts || history.latest[earlier] <= history.published) continue;
    const bool areBothStores = kind == Access::Store && earlier == static_cast<int>(kind);
    for (u32 index = 0; index < size; ++index) {
      const u32 stamp = history.stamps[earlier][address + index];
      if (stamp <= history.published) continue;
      if (areBothStores && bytes_[address + index] == static_cast<const std::byte*>(stored)[index]) continue;
      sim::fail("race in LDS at address %u with %s by wave %d, %s", address + index, kNames[earlier], other,
                stamp <= history.issuedAtBarrier ? "which was unawaited at s_barrier" : "with no barrier between");
    }
  }
}

std::byte* Lds::access(int wave, Access kind, u32 address, u32 size, const void* stored) {
  if (u64{address} + size > bytes_.size()) {
    sim::fail("bad LDS address: %u bytes at %u, of the launch's %zu", size, address, bytes_.size());
  }
  for (size_t other = 0; other < waves_.size(); ++other) {
    if (other != wave) checkAgainst(other, kind, address, size, stored);
  }
  History& history = waves_[wave];
  std::vector<u32>& stamps = history.stamps[static_cast<int>(kind)];
  if (stamps.empty()) stamps.resize(bytes_.size());
  for (u32 index = 0; kind == Access::Store && index < size; ++index) {
    if (stamps[address + index] == history.issued &&
        bytes_[address + index] != static_cast<const std::byte*>(stored)[index]) {
      sim::fail("race in LDS at address %u: two lanes store different values", address);
    }
  }
  std::fill_n(&stamps[address], size, history.issued);
  history.latest[static_cast<int>(kind)] = history.issued;
  return &bytes_[address];
}

}  // namespace amdsim

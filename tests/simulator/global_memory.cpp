#include "global_memory.h"

#include <map>

#include "fault.h"

namespace sim {
namespace {

/// The end of each range, by its start. Never destroyed, since modules may be unloaded during exit.
std::map<uint64_t, uint64_t>& ranges() {
  static auto* const kRanges = new std::map<uint64_t, uint64_t>;
  return *kRanges;
}

}  // namespace

void registerMemory(const void* base, size_t size) {
  if (size == 0) return;
  const auto begin = reinterpret_cast<uint64_t>(base);
  std::erase_if(ranges(), [&](const auto& range) { return range.first < begin + size && begin < range.second; });
  ranges()[begin] = begin + size;
}

void forgetMemory(const void* base) { ranges().erase(reinterpret_cast<uint64_t>(base)); }

bool isRegistered(uint64_t address, size_t size) {
  auto found = ranges().upper_bound(address);
  if (found == ranges().begin()) return false;
  const uint64_t end = (--found)->second;
  return address < end && size <= end - address;
}

std::byte* globalBytes(uint64_t address, size_t size) {
  if (isRegistered(address, size)) return reinterpret_cast<std::byte*>(address);
  std::string nearest;
  uint64_t distance = uint64_t{1} << 24;
  for (const auto& [begin, end] : ranges()) {
    const uint64_t gap = address < begin ? begin - address : address + size - end;
    if (gap >= distance) continue;
    distance = gap;
    nearest = printed(", at offset %ld of an allocation of %lu bytes", address - begin, end - begin);
  }
  fail("bad global address: %zu bytes at 0x%lx%s", size, address, nearest.c_str());
}

}  // namespace sim

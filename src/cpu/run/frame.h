#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace despina::cpu {

/// What passes between the host and a running program. A `site` is a position in one of the manifest's lists.
struct Frame {
  const uint64_t* arguments;
  std::array<int32_t, 3> program;
  std::array<int32_t, 3> grid;
  /// How many bytes each program may store before the launch as a whole outgrows the caches.
  int64_t cacheShare;

  /// Called now and then in loops. Unless it gives 0, the program returns.
  int64_t (*poll)(Frame*);
  /// The program returns after this.
  void (*fail)(Frame*, int64_t site);
  /// `elements` is a row-major tile, or null for a `print` with no operands.
  void (*print)(Frame*, int64_t site, const std::byte* elements);
  /// `bits` holds `lanes` bit patterns for each operand in turn. The results replace the first operand's.
  void (*math)(Frame*, int64_t site, int64_t lanes, uint64_t* bits);
};

/// Runs one program. The arena is the thread's own, as large as the manifest asks, and aligned to a cache line.
using Entry = void (*)(Frame*, std::byte* arena);

inline constexpr const char* kEntryName = "program";
inline constexpr int64_t kCacheLine = 64;

}  // namespace despina::cpu

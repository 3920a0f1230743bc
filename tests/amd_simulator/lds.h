#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "formats.h"

namespace amdsim {

enum class Access : uint8_t { Load, Store, Atomic };

/// A block's local data share, with a detector of races.
///
/// Each wave numbers its LDS instructions, and stamps the bytes that they touch. A barrier publishes a wave's numbers
/// up to the last that s_waitcnt had covered. It is a race to meet another wave's stamp, for a conflicting kind of
/// access, that is not published. Stores of one value do not conflict: Triton lets every wave that holds a copy store
/// it.
class Lds {
 public:
  Lds(size_t size, int waves);

  /// For a new block: fills it with garbage, and publishes everything.
  void reset();
  void beginInstruction(int wave) { ++waves_[wave].issued; }
  /// The wave is through a barrier, which it reached with its last `outstanding` instructions unawaited.
  void publish(int wave, size_t outstanding);

  /// Checks and records one lane's access. A store gives the bytes that it is about to write.
  std::byte* access(int wave, Access kind, u32 address, u32 size, const void* stored);
  std::span<const std::byte> contents() const { return bytes_; }

 private:
  struct History {
    u32 issued = 0;
    u32 issuedAtBarrier = 0;
    u32 published = 0;
    std::array<u32, 3> latest{};             ///< by kind of access
    std::array<std::vector<u32>, 3> stamps;  ///< by kind and byte; empty until needed
  };

  void checkAgainst(int other, Access kind, u32 address, u32 size, const void* stored) const;

  std::vector<std::byte> bytes_;
  std::vector<History> waves_;
};

}  // namespace amdsim

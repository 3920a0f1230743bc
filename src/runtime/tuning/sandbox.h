#pragma once

#include <deque>
#include <vector>

#include "runtime/launch/call.h"
#include "runtime/launch/effects.h"
#include "runtime/tuning/spare_memory.h"

namespace despina::runtime {

/// Keeps a launch from changing its arguments' memory.
///
/// A kernel may step outside a view, so all of a tensor's storage is at risk. But putting all of it back would undo
/// what other threads wrote meanwhile to other views. So the kernel is given a copy where it can be, and the storage is
/// never touched.
class Sandbox {
 public:
  /// Whether the kernel is sure to change its own input, or may write anywhere, in memory whose size is not known.
  static bool leaks(const Call& call, const MemoryEffects& effects);

  /// Points the call at copies, or saves what it will overwrite. With `inPlace`, saving is preferred where that is
  /// safe. Gives whether anything had to be copied. Throws the Error "cannot-time" if there is no room even on the
  /// host.
  bool enclose(Call& call, const MemoryEffects& effects, void* stream, bool inPlace);

  bool hasSaved() const { return !saved_.empty(); }
  /// Puts back what was saved.
  void restore();

 private:
  /// A run of overlapping arguments.
  struct Region {
    const std::byte* begin;
    const std::byte* end;
    MemoryUse use;
    /// Whether the kernel stays inside it.
    bool isBounded;
    /// Whether it holds more than the tensors that are written.
    bool isShared;
  };

  struct Saved {
    const std::byte* home;
    Device device;
    std::span<const std::byte> copy;
  };

  static std::vector<Region> writtenRegions(const Call& call, const MemoryEffects& effects);
  const SpareMemory& spareFor(size_t index, size_t bytes);
  void redirect(Call& call, const Region& region, const std::byte* copy);

  Device device_;
  void* stream_ = nullptr;
  /// One for each region, kept from launch to launch.
  std::vector<SpareMemory> spares_;
  std::vector<Saved> saved_;
  std::deque<Pointer> redirected_;
};

}  // namespace despina::runtime

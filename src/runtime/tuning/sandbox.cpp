#include "runtime/tuning/sandbox.h"

#include <algorithm>
#include <utility>

#include "despina/error.h"
#include "runtime/gpu.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// A copy lies as its original does within a page, so that it is aligned and cached alike.
constexpr size_t kPageBytes = 4096;

/// Null if its size is unknown.
std::span<const std::byte> memoryOf(const Pointer& pointer) {
  return pointer.reach.data() != nullptr ? pointer.reach : pointer.extent;
}

}  // namespace

bool Sandbox::leaks(const Call& call, const MemoryEffects& effects) {
  return effects.elsewhere.writes || std::ranges::any_of(call.pointers(), [&](const BoundPointer& written) {
           const Pointer& pointer = *written.pointer;
           if (!effects.parameters[written.position].writes) return false;
           if (pointer.address == nullptr || memoryOf(pointer).data() != nullptr) return false;
           return std::ranges::any_of(call.pointers(), [&](const BoundPointer& read) {
             return read.pointer->address == pointer.address && effects.parameters[read.position].reads;
           });
         });
}

std::vector<Sandbox::Region> Sandbox::writtenRegions(const Call& call, const MemoryEffects& effects) {
  std::vector<Region> arguments;
  for (const auto& [pointer, parameter, position] : call.pointers()) {
    const std::span<const std::byte> memory = memoryOf(*pointer);
    const MemoryUse use = effects.parameters[position];
    const bool isView = pointer->extent.data() != nullptr && pointer->extent.size() < memory.size();
    if (!memory.empty()) {
      arguments.push_back(
          {memory.data(), memory.data() + memory.size(), use, !pointer->reach.empty(), isView && use.writes});
    }
  }
  std::ranges::sort(arguments, {}, &Region::begin);
  std::vector<Region> regions;
  for (const Region& next : arguments) {
    if (regions.empty() || next.begin >= regions.back().end) regions.push_back(next);
    Region& last = regions.back();
    last.end = std::max(last.end, next.end);
    last.use = {last.use.reads || next.use.reads, last.use.writes || next.use.writes};
    last.isBounded &= next.isBounded;
    last.isShared |= next.isShared;
  }
  std::erase_if(regions, [](const Region& region) { return !region.use.writes; });
  return regions;
}

const SpareMemory& Sandbox::spareFor(size_t index, size_t bytes) {
  if (spares_.size() <= index) spares_.resize(index + 1);
  SpareMemory& spare = spares_[index];
  if (spare.size() >= bytes) return spare;
  spare = {};
  spare = SpareMemory(device_, bytes);
  if (spare.size() == 0 && device_.isGpu()) spare = SpareMemory(Device::cpu(), bytes);
  if (spare.size() == 0)
    throw Error("cannot-time", format("there is no room to save the {} bytes that it may write", bytes));
  return spare;
}

void Sandbox::redirect(Call& call, const Region& region, const std::byte* copy) {
  const auto moved = [&](const void* address) {
    return copy + (static_cast<const std::byte*>(address) - region.begin);
  };
  for (size_t i = 0; i < call.pointers().size(); ++i) {
    const Pointer& pointer = *call.pointers()[i].pointer;
    if (pointer.reach.empty() || pointer.reach.data() < region.begin || pointer.reach.data() >= region.end) continue;
    const std::span reach(moved(pointer.reach.data()), pointer.reach.size());
    call.redirect(
        i, redirected_.emplace_back(Pointer{pointer.dtype, moved(pointer.address), device_, reach, pointer.readOnly}));
  }
}

bool Sandbox::enclose(Call& call, const MemoryEffects& effects, void* stream, bool inPlace) {
  restore();
  device_ = call.device();
  stream_ = stream;
  redirected_.clear();

  bool hasCopied = false;
  size_t index = 0;
  for (const Region& region : writtenRegions(call, effects)) {
    const std::span original(region.begin, region.end);
    const SpareMemory& spare = spareFor(index++, original.size() + (2 * kPageBytes));
    const size_t skew = reinterpret_cast<uintptr_t>(region.begin) - reinterpret_cast<uintptr_t>(spare.data());
    const std::byte* copy = spare.data() + (skew % kPageBytes);
    const bool hasRoom = spare.device() == device_;
    const bool runsOnCopy = hasRoom && region.isBounded && (region.isShared || !inPlace);
    // Other streams may still be writing to the rest of the storage.
    if (!hasRoom && region.isShared) Gpu::enter(device_)->waitForAllStreams();
    if (region.use.reads || !runsOnCopy) {
      copyMemory(spare.device(), copy, device_, original, stream);
      hasCopied = true;
    }
    if (runsOnCopy) {
      redirect(call, region, copy);
    } else {
      saved_.push_back({region.begin, spare.device(), {copy, original.size()}});
    }
  }
  return hasCopied;
}

void Sandbox::restore() {
  if (saved_.empty()) return;
  for (const Saved& saved : std::exchange(saved_, {}))
    copyMemory(device_, saved.home, saved.device, saved.copy, stream_);
}

}  // namespace despina::runtime

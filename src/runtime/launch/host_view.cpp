#include "runtime/launch/host_view.h"

#include <algorithm>

#include "runtime/gpu.h"
#include "support/format.h"

namespace despina::runtime {

HostView::HostView(const Call& call)
    : values(call.values().begin(), call.values().end()), storages(values.size()), call_(call) {
  for (const auto& [pointer, parameter, position] : call.pointers()) {
    const auto begin = reinterpret_cast<uint64_t>(pointer->reach.data());
    storages[position] = {.isKnown = !pointer->reach.empty() || pointer->address == nullptr,
                          .isReadOnly = pointer->readOnly,
                          .begin = begin,
                          .end = begin + pointer->reach.size(),
                          .elementBytes = byteSize(pointer->dtype),
                          .axes = pointer->axes};
  }
}

/// One mirror for each run of overlapping arguments.
void HostView::planMirrors() {
  std::vector<eval::Storage> stretches;
  for (const auto& [pointer, parameter, position] : call_.pointers()) {
    if (!storages[position].isKnown) {
      throw Error("bad-launch",
                  format("the evaluator cannot copy '{}' from the GPU, as its size is unknown", parameter->name));
    }
    if (!pointer->reach.empty()) stretches.push_back(storages[position]);
  }
  std::sort(stretches.begin(), stretches.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
  for (const eval::Storage& stretch : stretches) {
    if (mirrors_.empty() || stretch.begin >= mirrors_.back().end)
      mirrors_.push_back({stretch.begin, stretch.end, true});
    mirrors_.back().end = std::max(mirrors_.back().end, stretch.end);
    mirrors_.back().isReadOnly &= stretch.isReadOnly;
  }
}

void HostView::copyFromGpu(void* stream) {
  const auto gpu = Gpu::enter(call_.device());
  gpu->waitFor(stream);
  planMirrors();
  for (Mirror& mirror : mirrors_) {
    mirror.bytes.resize(mirror.end - mirror.begin + 16);
    gpu->download(mirror.onHost(), {mirror.onDevice(), mirror.end - mirror.begin});
    const uint64_t shift = reinterpret_cast<uint64_t>(mirror.onHost()) - mirror.begin;
    for (const BoundPointer& bound : call_.pointers()) {
      const auto start = reinterpret_cast<uint64_t>(bound.pointer->reach.data());
      if (start < mirror.begin || start >= mirror.end) continue;
      values[bound.position] += shift;
      storages[bound.position].begin += shift;
      storages[bound.position].end += shift;
    }
  }
}

void HostView::copyBack() {
  const auto gpu = Gpu::enter(call_.device());
  for (Mirror& mirror : mirrors_) {
    if (!mirror.isReadOnly) gpu->upload(mirror.onDevice(), {mirror.onHost(), mirror.end - mirror.begin});
  }
}

}  // namespace despina::runtime

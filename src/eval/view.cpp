#include "eval/view.h"

#include <algorithm>

namespace despina::eval {

View::View(uint64_t first, int elementBytes, std::span<const Pointer::Axis> axes)
    : lowest_(first), runBytes_(elementBytes) {
  for (const auto [size, stride] : axes) {
    if (size == 0) runBytes_ = 0;
    if (size <= 1 || stride == 0) continue;
    if (stride < 0) lowest_ += (size - 1) * stride;
    axes_.push_back({size, std::abs(stride)});
  }
  std::ranges::sort(axes_, std::greater(), &Pointer::Axis::strideBytes);
  for (; !axes_.empty() && axes_.back().strideBytes <= runBytes_; axes_.pop_back())
    runBytes_ += (axes_.back().size - 1) * axes_.back().strideBytes;
}

bool View::holds(uint64_t address) const {
  uint64_t rest = address - lowest_;
  for (const auto [size, stride] : axes_) rest -= std::min<uint64_t>(rest / stride, size - 1) * stride;
  return rest < runBytes_;
}

}  // namespace despina::eval

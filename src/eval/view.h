#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "despina/argument.h"

namespace despina::eval {

/// The elements of a tensor, within its storage.
class View {
 public:
  View(uint64_t first, int elementBytes, std::span<const Pointer::Axis> axes);

  /// For axes that interleave, as no slice or transposition makes them, it may say false of an element.
  bool holds(uint64_t address) const;
  /// Whether its elements fill that stretch of memory.
  bool fills(uint64_t begin, uint64_t end) const {
    return axes_.empty() && lowest_ == begin && end - begin == runBytes_;
  }

 private:
  uint64_t lowest_;
  /// The innermost axes, for as long as they leave no gap.
  uint64_t runBytes_;
  /// The others, with positive strides, the largest first.
  std::vector<Pointer::Axis> axes_;
};

}  // namespace despina::eval

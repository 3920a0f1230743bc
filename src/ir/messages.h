#pragma once

#include <array>
#include <string>
#include <string_view>

#include "despina/error.h"
#include "ir/type.h"

// What a running kernel says, worded once for everything that runs kernels on the host.

namespace despina::ir {

using ProgramId = std::array<int32_t, 3>;

/// What a `print` operation says about one of its operands.
struct PrintFormat {
  std::string_view text;
  Type type;
  bool hex = false;
  int operand = -1;  ///< its position, if there are several

  /// "pid (0, 0, 0) idx ( 3, 12) x: 1.500000\n", for the element at a row-major position.
  std::string line(const ProgramId& program, int64_t position, uint64_t bits) const;
};

/// The line of a `print` with no operands.
std::string printedLine(const ProgramId& program, std::string_view text);

/// "(3, 12)", for a row-major position in a tile.
std::string showIndex(const Shape& shape, int64_t position, bool padded = false);

/// Words the error for an `assert` whose text is the message of `site`.
Error assertionFailure(Diagnostic site, const ProgramId& program);

Error interruption();

}  // namespace despina::ir

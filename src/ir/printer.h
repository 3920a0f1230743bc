#pragma once

#include <string>

#include "ir/function.h"

namespace despina::ir {

struct PrintOptions {
  /// Ends each line with a comment that gives the place in the kernel's source.
  bool locations = false;
  /// An operation to underline, with `remark` beside it.
  OpId marked = kNoOp;
  std::string remark;
  /// Gives a comment for an operation's line, or nothing.
  std::function<std::string(OpId)> comment;
};

/// The text form, which `read` takes back. Values are numbered in order, and attributes at their defaults are left out.
/// It prints malformed functions too, so that the verifier can show them.
///
///     kernel total(%X: ptr divisor=16, %n: i32) {
///       %0 = constant 0.0 : fp32
///       %1 = for %n, %0 stages=3 : fp32 (%2: i32, %3: fp32) {
///         %4 = offset %X, %2 scale=4 : ptr
///         ...
///         yield %7
///       }
///       yield
///     }
std::string print(const Function& fn, const PrintOptions& options = {});

}  // namespace despina::ir

#pragma once

#include <string>

#include "cpu/cpu.h"

namespace despina::cpu {

/// How a C program tells whether its machine can run code that was compiled with some options.
struct Detection {
  /// A condition of the preprocessor, which holds for the instruction set.
  std::string guard;
  std::string includes;
  /// The body of a function that gives a bool. It also asks the system for what a process must ask for.
  std::string test;
  /// Higher for a processor with more features.
  int rank = 0;
};

Detection detectionOf(const Options& options);

}  // namespace despina::cpu

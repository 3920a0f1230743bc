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
  /// For the `target` attribute of a C function, if an assembler would refuse the code outside such a function.
  std::string targetAttribute;
};

Detection detectionOf(const Options& options);

/// Those that the back end uses, in LLVM's notation. Only for a process that runs on AArch64.
std::string featuresOfArmHost();

}  // namespace despina::cpu

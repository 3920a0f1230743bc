#pragma once

#include <array>
#include <string>

#include "code_object.h"

namespace amdsim {

using Extents = std::array<u32, 3>;

struct Launch {
  Kernel& kernel;
  Extents grid;
  Extents block;
  u32 dynamicLdsBytes;
  void** arguments;
  bool isCooperative;

  u64 threads() const { return u64{block[0]} * block[1] * block[2]; }
  u64 blocks() const { return u64{grid[0]} * grid[1] * grid[2]; }
  u64 ldsBytes() const { return u64{kernel.descriptor.ldsBytes} + dynamicLdsBytes; }
};

/// Runs the blocks one after another, or all by turns if the launch is cooperative.
void run(const Launch& launch);

/// Runs only the block in the middle of the grid. Gives a line for each instruction that the kernel has ever run: how
/// many times, over all waves, and its text.
std::string profile(const Launch& launch);

}  // namespace amdsim

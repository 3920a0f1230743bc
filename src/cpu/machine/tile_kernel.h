#pragma once

#include "cpu/machine/micro_kernel.h"

// The micro-kernel for a matrix unit (Intel's AMX). That has eight *tile registers* of 16 rows by 64 bytes, and one
// instruction adds the product of two of them to a third.

namespace despina::cpu {

inline constexpr int kTileRows = 16;
inline constexpr int kTileRowBytes = 64;

/// A thread has no tile registers until it has said what shape they are.
void acquireTiles(Code& code);
/// Spares the operating system 8 kB at each switch of threads, and leaves other libraries a clean slate.
void releaseTiles(Code& code);

void writeTileKernel(Code& code, const MicroKernel& kernel, const MicroKernel::Parameters& given,
                     const Code::Body& look);

}  // namespace despina::cpu

#pragma once

#include "gpu/gpu.h"

namespace despina::gpu {

/// The tile scheduler: decides which blocks run which programs, for a kernel with a producer whose programs do not
/// interact.
///
/// If all programs do equal work, or none, each block loops over several, so that one program's epilogue overlaps the
/// next one's loads; the function then takes the grid's sizes as three more parameters. If only branches tell programs
/// apart, that is done with several rounds of resident blocks, which the hardware then balances. If work grows along an
/// axis of the grid, that axis is run backwards, so that the longest programs do not come last.
TileScheduler schedulePrograms(ir::Function& fn);

}  // namespace despina::gpu

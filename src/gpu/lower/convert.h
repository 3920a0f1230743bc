#pragma once

#include "gpu/lower/threads.h"
#include "gpu/plan/conversion.h"

namespace despina::gpu {

/// The tiles in the conversion's other layout. `scratch` is the address of its scratch memory, if it needs any.
std::vector<Tile> convert(Threads& threads, const Conversion& conversion, const std::vector<Tile>& tiles,
                          Operand scratch);

}  // namespace despina::gpu

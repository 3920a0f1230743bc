#pragma once

#include <string_view>

#include "syntax.h"

namespace sim {

/// Fails unless the module's target has the instruction, which is given with its modifiers.
void requireAvailable(std::string_view opcode, const Syntax& syntax);

}  // namespace sim

#pragma once

#include "cpu/machine/code.h"
#include "cpu/run/manifest.h"
#include "ir/function.h"

namespace despina::cpu {

/// Adds the function that runs one program (see run/frame.h) to the module.
Manifest lowerProgram(const ir::Function& fn, Module& module);

}  // namespace despina::cpu

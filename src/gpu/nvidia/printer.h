#pragma once

#include <string>

#include "gpu/thread/instruction.h"
#include "ir/function.h"

namespace despina::gpu::nvidia {

inline constexpr std::string_view kSharedSymbol = "despina$shared";

/// Declares all registers whose numbers are below the count.
std::string declareRegisters(size_t count);

/// Appends one instruction of the kernel `fn` as PTX, with its line's end.
void printPtx(std::string& out, const ir::Function& fn, const Instruction& instruction);

}  // namespace despina::gpu::nvidia

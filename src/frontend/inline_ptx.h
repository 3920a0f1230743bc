#pragma once

#include <string_view>

#include "frontend/interpreter.h"

namespace despina::frontend {

/// Reads inline PTX into IR, so that it runs without an NVIDIA GPU. The text must be straight-line code on registers;
/// prelude/ptx.py holds the instructions that are known. The arguments and the results have one shape.
Values translatePtx(Interpreter& interpreter, std::string_view text, const std::vector<Tensor>& arguments,
                    const std::vector<KernelType>& results, int64_t pack);

}  // namespace despina::frontend

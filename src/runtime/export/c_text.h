#pragma once

#include <string>
#include <string_view>

#include "despina/host.h"

// Small pieces of C. CSource has those that are public.

namespace despina::runtime {

/// One string literal for each line, indented.
std::string linesInC(std::string_view text);
/// The same for bytes that are not text.
std::string bytesInC(std::string_view bytes);

/// Floats that C lacks travel as their bits.
std::string typeInC(const KernelType& type);

/// The value of the integer whose bits are `bits`, as an int64_t.
std::string integerInC(DType type, std::string_view bits);

}  // namespace despina::runtime

#pragma once

#include <span>

#include "gpu/ptx/code.h"

// Elements have a register each. Memory, shuffles and tensor cores take them packed in 32-bit words, as they would lie
// in memory. Packing what was just unpacked gives back the words.

namespace despina::gpu {

/// The last word is padded if the elements do not fill it.
Operands pack(Code& code, DType type, std::span<const Operand> elements);
Operands unpack(Code& code, DType type, std::span<const Operand> words, int count);

/// The suffix and the register list for moving `bytes` bytes held in `words`: ".v2.b32" and "{%r1, %r2}".
std::string widthSuffix(int bytes);
std::string wordList(Code& code, std::span<const Operand> words);
Operands freshWords(Code& code, int bytes);

/// Each lane gets `value` from the lane `mode` ("bfly", "idx") picks by `lane`.
Operand shuffle(Code& code, Operand value, std::string_view mode, Operand lane);

}  // namespace despina::gpu

#pragma once

#include <span>

#include "gpu/thread/code.h"

// Elements have a register each. Memory, shuffles and tensor cores take them packed in 32-bit words, as they would lie
// in memory. Packing what was just unpacked gives back the words.

namespace despina::gpu {

/// The last word is padded if the elements do not fill it.
Operands pack(Code& code, DType type, std::span<const Operand> elements);
Operands unpack(Code& code, DType type, std::span<const Operand> words, int count);

Operands freshWords(Code& code, int bytes);
/// The inputs of an instruction that writes these values to memory.
Operands withAddress(Code& code, const Address& address, const Operands& values);

/// Each lane gets `value` from that lane; or from the one whose number differs from its own in the bits of `mask`.
Operand shuffle(Code& code, Operand value, Operand lane);
Operand shuffleButterfly(Code& code, Operand value, int mask);

}  // namespace despina::gpu

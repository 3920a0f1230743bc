#pragma once

#include "gpu/thread/module.h"

// Rounding other than to nearest. A target that has no such instructions rounds to nearest, sees which way that went,
// and steps back by one in the last place.

namespace despina::gpu {

/// Moves `nearest`, the bits of a float that was rounded to nearest from `exact`, to what `rounding` gives. `widened`
/// is its value in `type`, the type of `exact`.
Operand roundAgain(Code& code, Operand nearest, DType type, Operand widened, Operand exact, ir::Rounding rounding);

/// Converts an integer, or a float of 32 or 64 bits, to a narrower or a wider float of at least 16.
Operand convertRounding(Module& module, DType to, DType from, Operand value, ir::Rounding rounding);

/// Of positive floats, with a finite quotient.
Operand divideTowardZero(Module& module, DType type, Operand dividend, Operand divisor);

/// To fp32. Of the two neighbours of an inexact value it gives the odd one, so that a second rounding is still right.
Operand roundToOdd(Module& module, DType from, Operand value);
/// The same for the fused multiply-add of three fp32 values.
Operand fmaRoundedToOdd(Module& module, const Operands& inputs);

}  // namespace despina::gpu

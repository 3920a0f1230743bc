#pragma once

#include "cpu/machine/code.h"
#include "despina/dtype.h"
#include "ir/op.h"

namespace despina::cpu {

inline Reg f32(double value) { return Reg::real(Kind::F32, value); }

/// How an element is held in a register. Floats narrower than fp32 are held as their bits.
Kind registerKind(DType type);
/// The same in memory, where a boolean is a byte.
Kind memoryKind(DType type);

Reg constant(DType type, uint64_t bits);

/// From and to an i64 that holds the element's bit pattern, zero-extended.
Reg fromBits(Code& code, const Reg& bits, DType type);
Reg toBits(Code& code, const Reg& value);

/// The IR's `cast`.
Reg cast(Code& code, const Reg& value, DType from, DType to, ir::Rounding rounding = ir::Rounding::NearestEven);

}  // namespace despina::cpu

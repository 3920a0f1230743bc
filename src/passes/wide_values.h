#pragma once

#include "analysis/structure.h"

namespace despina::passes {

/// The rule for which integers are indices, and so must not overflow when tensors are large. All else is data, and
/// wraps as it does in Triton.
///
/// 1. Arithmetic is wide if it reaches an address, through `+`, `-`, `*`, `//`, `min`, `max`, selects, conversions to
///    int64 and carried values, or through the bounds of a loop whose variable does. The same sum written again is wide
///    too.
/// 2. A position is wide wherever it goes: a program id or a loop's counter times a block size, and a variable that a
///    loop advances by one. A block size is a power of two, or that times the number of programs.
/// 3. A variable has one value, so what is chosen, divided or moved from a wide value is wide, and so is a sum of it
///    with anything but data. What it is compared with, or meets in `min` or `max`, is wide by 1.
///
/// Never wide are int8, int16 and unsigned arithmetic, a sum of loaded values, and a hash: a product with a large odd
/// constant whose sign or bits are then looked at. Other products, bit mixing, narrowing casts and stores take the low
/// 32 bits of a wide operand.
///
/// Values that are int64 already may be among the result.
IdMap<ir::ValueId, bool> findWideValues(const ir::Function& fn, const analysis::Structure& structure);

}  // namespace despina::passes

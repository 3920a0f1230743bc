#pragma once

#include "cpu/lower/context.h"

// The operations that have loops of their own. Each binds its results in the context.

namespace despina::cpu {

/// Computes or copies `tile`, as far as `extents`, into a buffer, converting to the buffer's type. Where the two run
/// along different axes, square blocks are turned round in registers.
void fill(Context& context, const Buffer& buffer, ir::ValueId tile, const Regs& extents);
/// The same for a part. The buffer's rows must be a whole number of vectors long, and each part start on such a number.
void fillPart(Context& context, const Buffer& buffer, ir::ValueId tile, const Regs& begins, const Regs& ends,
              int64_t longestRow);

/// Transposes a square in registers. The pitches are in bytes.
void copyTurned(Code& code, Kind kind, int size, const Reg& from, int64_t fromPitch, const Reg& to, int64_t toPitch);

void lowerStore(Context& context, ir::OpId id);
/// `atomic` and `compare_swap`.
void lowerAtomic(Context& context, const ir::Op& op);
void lowerReduce(Context& context, const ir::Op& op);
void lowerScan(Context& context, const ir::Op& op);
void lowerHistogram(Context& context, const ir::Op& op);
void lowerDot(Context& context, ir::OpId id);

/// Binds a result that was computed in a buffer, which for a scalar means reading it back.
void bindResult(Context& context, ir::ValueId result, const Buffer& buffer);

}  // namespace despina::cpu

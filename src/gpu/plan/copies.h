#pragma once

#include "gpu/plan/plan.h"

// The layouts in which threads copy a staged load to shared memory themselves.

namespace despina::gpu {

/// For a buffer whose rows must be shifted into place; see nvidia/shifted_rows.h.
struct ShiftedLayouts {
  /// The first element of each chunk of 16 bytes, and of each row of a panel.
  Layout chunks;
  Layout rows;
  /// The index bits that count the chunks of such a row.
  Bits chunksOfRow;

  static ShiftedLayouts of(const AnalyzedKernel& kernel, const Buffer& buffer, ThreadShape threads);
};

/// All layouts in which the copy asks for the load's addresses.
std::vector<Layout> copyLayouts(const AnalyzedKernel& kernel, const Buffer& buffer, ThreadShape threads);

}  // namespace despina::gpu

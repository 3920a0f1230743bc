#pragma once

#include "gpu/analysis/kernel.h"

namespace despina::gpu {

/// An access's pointer as a sum. In a loop it is taken apart, so that the terms that stay the same can be added up
/// before the loop. The assembler neither regroups sums nor hoists anything out of a branch.
struct AddressTerms {
  struct Term {
    ir::ValueId tile;
    int scale = 1;
  };

  /// The innermost loop that repeats the access within one program, if any.
  ir::OpId loop = ir::kNoOp;
  /// A scalar pointer, if the sum has one.
  ir::ValueId base = ir::kNoValue;
  std::vector<Term> terms;

  static AddressTerms of(const AnalyzedKernel& kernel, ir::OpId access);
};

}  // namespace despina::gpu

#pragma once

#include <map>

#include "analysis/integers.h"
#include "ir/builder.h"

namespace despina::passes {

using analysis::Polynomial;

/// Turns polynomials back into operations.
class Scalars {
 public:
  Scalars(const ir::Function& fn, const analysis::Structure& structure)
      : integers(fn, structure), fn_(fn), structure_(structure), firstNew_(static_cast<ir::ValueId>(fn.valueCount())) {}

  analysis::Integers integers;

  /// Computes the polynomial in `dtype`, with the terms of outer loops first so that their sum can be hoisted.
  ir::ValueId compute(ir::Builder& out, const Polynomial& polynomial, DType dtype = DType::I64);
  /// The value that the polynomial has in `dtype`: itself if that holds it, and otherwise a new symbol.
  Polynomial wrap(ir::Builder& out, const Polynomial& polynomial, DType dtype);
  /// Whether they are equal, even though each may have its own symbols for the same wrapped sums.
  bool areEqual(const Polynomial& first, const Polynomial& second) { return canonical(first) == canonical(second); }

 private:
  int loopDepth(ir::ValueId value);
  Polynomial canonical(const Polynomial& polynomial);
  ir::ValueId representative(ir::ValueId symbol);

  const ir::Function& fn_;
  const analysis::Structure& structure_;
  /// `structure_` does not know the values from here on.
  ir::ValueId firstNew_;
  std::map<ir::ValueId, int> depths_;
  std::map<std::vector<std::pair<ir::Values, int64_t>>, ir::ValueId> representatives_;
};

}  // namespace despina::passes

#pragma once

#include "gpu/plan/layouts.h"

// In which layouts each operation takes its operands and gives its results. The cost model and the pass that inserts
// conversions both read this, and lowering must agree with it.

namespace despina::gpu {

struct Demand {
  ir::ValueId value;
  Layout layout;

  bool operator==(const Demand&) const = default;
};

using Demands = std::vector<Demand>;

/// What an access, or an operation that can be rematerialised, needs if it is done in `layout`.
Demands demandsIn(const AnalyzedKernel& kernel, ir::OpId id, const Layout& layout);

/// What an operation needs where it stands, if it is neither staged nor rematerialised.
Demands demandsOf(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, ir::OpId id);

/// The layout in which such an operation gives this result. It need not be the value's home.
Layout layoutMade(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, ir::ValueId result);

/// The layout in which a loop or a branch passes on this result or argument: for a loop, that which its body wants.
const Layout& channelLayout(const AnalyzedKernel& kernel, const Layouts& layouts, ir::ValueId value);

/// The layout of the two halves of a `join` or a `split`.
Layout halvesOf(const Layouts& layouts, const ir::Op& op);

/// The layout in which inline PTX runs: its results', changed as little as it takes for each pack to be neighbouring
/// elements, in order. PTX may move bits between the elements of a pack.
Layout packedLayout(const Layouts& layouts, const ir::Op& op);

}  // namespace despina::gpu

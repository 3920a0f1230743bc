#pragma once

#include "passes/fusion/groups.h"

namespace despina::passes::fusion {

/// A neighbour of a leader, and a scalar that says whether it may join.
struct Candidate {
  std::array<int, kMostDirections> place;
  ir::ValueId agrees;
};

/// A quick test of a division fails for some huge ids that agree. Exact tests make agreeing transitive.
enum class Testing : uint8_t { Quick, Exact };

/// Appends the tests of all guesses, for the leader of `group`, and clears `agrees` for each candidate that fails one.
/// A candidate that does not agree to begin with need not be a program of the grid: nothing is loaded for it.
void testGuesses(ir::Builder& out, const Variation& variation, const Group& group, Testing testing,
                 std::vector<Candidate>& candidates);

}  // namespace despina::passes::fusion

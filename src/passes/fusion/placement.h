#pragma once

#include <map>

#include "passes/fusion/variation.h"

namespace despina::passes::fusion {

/// For each direction, the axis of a tile along which the members' tiles lie end to end; -1 if they share one tile.
struct Placement {
  std::array<int, kMostDirections> axes{-1, -1};

  auto operator<=>(const Placement&) const = default;
};

/// How operand `operand` must be placed for the results to be placed so. Not for control flow.
Placement placementOfOperand(const ir::Function& fn, const ir::Op& op, int operand, Placement result);

/// Whether the operation is cheap, and so is made anew in each placement that is asked of it.
bool isIndexLike(const ir::Op& op);

/// `start + counter * step + lanes < bound`, where only `bound` differs among the members. It holds in every lane of
/// every member up to some iteration, and until then a load that it masks can be shared.
struct EdgeTest {
  ir::ValueId bound;
  Polynomial start;
  int64_t step;
  /// The greatest of `lanes`; one less if the test is `<=`.
  int64_t lastLane;
};

/// A loop that the members cannot run together to its end.
struct LoopSplit {
  enum class Remainder : uint8_t {
    /// Only the trip counts differ. The loop goes on to the longest, and members that have finished keep their values.
    Predicated,
    /// The members need different tiles, so each runs its remaining iterations in turn.
    Serial,
  };
  Remainder remainder = Remainder::Predicated;
  bool hasCommonPart = true;
  std::map<ir::OpId, EdgeTest> edgeTests;
};

/// Where the members lie in every tile, found backwards from the stores.
class Placements {
 public:
  explicit Placements(const Variation& variation);

  /// One for a value that is not index-like, and then only in the directions in which it varies. None if it is unused.
  const std::set<Placement>& of(ir::ValueId tile) const { return state_.demanded[tile]; }
  /// For an operation that is not index-like.
  Placement of(ir::OpId id) const;
  const std::map<ir::OpId, LoopSplit>& splits() const { return splits_; }

 private:
  /// What is tried for each axis of a store, and dropped unless it is the best.
  struct State {
    IdMap<ir::ValueId, std::set<Placement>> demanded;
    std::map<ir::OpId, Placement> operations;
    /// By loop: the tiles that differ among the members, though they must share them.
    std::map<ir::OpId, std::set<ir::ValueId>> conflicts;
  };
  struct Demand {
    ir::ValueId value;
    Placement placement;
    ir::OpId user;
    /// Whether the user is itself in conflict.
    bool followsConflict = false;
  };

  void placeWrite(ir::OpId id);
  void place(ir::OpId id, Placement placement);
  void meet(Demand demand, std::vector<Demand>& pending);
  void meetInChannel(const Demand& demand, ir::OpId owner, std::vector<Demand>& pending);
  void split(ir::OpId loop);
  bool agreesUpToEdge(ir::OpId loop, ir::ValueId value, LoopSplit& split, std::set<ir::ValueId>& seen) const;
  std::optional<EdgeTest> edgeTestOf(ir::OpId loop, const ir::Op& op) const;

  const Variation& variation_;
  const Source& source_;
  const ir::Function& fn_;
  State state_;
  std::map<ir::OpId, LoopSplit> splits_;
};

}  // namespace despina::passes::fusion

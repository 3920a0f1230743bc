#include "passes/fusion/choice.h"

#include <algorithm>
#include <bit>

#include "ir/combiner.h"
#include "ir/control.h"
#include "passes/fusion/placement.h"
#include "support/format.h"

namespace despina::passes::fusion {

using namespace ir;

namespace {

/// Each costs an analysis of the kernel.
constexpr size_t kMostStrides = 4;

void checkIndependence(const Source& source) {
  source.fn.walk(Function::body(), [&](OpId id) {
    const Op& op = source.fn.op(id);
    const bool readsAtomically = op.kind == OpKind::Atomic && !source.structure.uses(op.result()).empty();
    const bool readsRegisters = op.kind == OpKind::InlineAsm && op.assembly().text.find('%') != std::string::npos;
    if (readsAtomically || readsRegisters || op.isVolatile() || op.kind == OpKind::CompareSwap ||
        op.kind == OpKind::Print)
      throw Declined{"its programs could observe each other"};
  });
}

/// The largest of the dots that lie in the most loops.
OpId findMainDot(const Source& source) {
  const Function& fn = source.fn;
  std::vector<OpId> dots;
  fn.walk(Function::body(), [&](OpId id) {
    if (fn.op(id).kind == OpKind::Dot && source.loopAround(id) != kNoOp) dots.push_back(id);
  });
  if (dots.empty()) throw Declined{};
  return std::ranges::max(dots, {}, [&](OpId id) {
    const Op& dot = fn.op(id);
    return std::pair(source.structure.loopDepth(dot.result()), fn.type(dot.result()).elementCount());
  });
}

/// Whether a larger tile could change a result's last bits, by summing floats in another order or on other hardware.
bool dependsOnTileSize(const Function& fn, const FusionTarget& target) {
  bool depends = false;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) {
      const std::optional<OpKind> combiner = simpleCombiner(fn, op);
      const bool hasFloats = std::ranges::any_of(op.results, [&](ValueId v) { return isFloat(fn.dtype(v)); });
      depends |= hasFloats && combiner != OpKind::Min && combiner != OpKind::Max;
    }
    depends |= op.kind == OpKind::Dot && !target.roundsAlikeWhenLarger(fn, op);
  });
  return depends;
}

/// Each axis that has an id, and each with a value that ids along it are divided by.
std::vector<Direction> findDirections(const Source& source) {
  const Function& fn = source.fn;
  std::vector<Direction> directions;
  std::vector<Direction> strided;
  IdMap<ValueId, int> axes{-1};
  for (const OpId id : fn.block(Function::body()).ops) {
    const Op& op = fn.op(id);
    if (op.kind == OpKind::ProgramId) directions.push_back({axes[op.result()] = op.grid().axis});
    const bool keepsId =
        op.kind == OpKind::Rem || op.kind == OpKind::Cast || op.kind == OpKind::Hint || op.kind == OpKind::Sub;
    if (keepsId) axes[op.result()] = axes[op.source()];
    if (op.kind != OpKind::Div || axes[op.lhs()] < 0 || fn.type(op.rhs()) != Type{DType::I32}) continue;
    if (source.integers.range(op.rhs()).high > 1 && strided.size() < kMostStrides)
      strided.push_back({axes[op.lhs()], op.rhs()});
  }
  directions.insert(directions.end(), strided.begin(), strided.end());
  return directions;
}

class Chooser {
 public:
  Chooser(const Source& source, const FusionTarget& target)
      : source_(source),
        fn_(source.fn),
        target_(target),
        mainDot_(findMainDot(source)),
        mainLoop_(source.loopAround(mainDot_)),
        isForAllGrids_(dependsOnTileSize(fn_, target)) {}

  Choice run() {
    checkIndependence(source_);
    if (!target_.gainsFromLargerTiles(fn_, fn_.op(mainDot_))) throw Declined{"its dots would not run faster if larger"};
    if (source_.integers.range(fn_.op(mainLoop_).operands.front()).high < kLeastIterations &&
        fn_.op(mainLoop_).kind == OpKind::For)
      throw Declined{"its loop is too short to gain"};
    std::vector<Direction> possible = findDirections(source_);
    std::erase_if(possible, [&](const Direction& direction) { return !weigh({direction}); });
    for (size_t second = 1; second < possible.size() && !isForAllGrids_; ++second) {
      for (size_t first = 0; first < second; ++first) {
        if (possible[first].stride == kNoValue) weigh({possible[first], possible[second]});
      }
    }
    if (best_) return *best_;
    throw possible.empty() ? obstacle_ : Declined{"its tiles are large enough"};
  }

 private:
  static constexpr int kLeastIterations = 8;

  /// Says whether the programs can be fused so, whatever the gain.
  bool weigh(const std::vector<Direction>& directions) {
    try {
      const Variation variation(source_, directions);
      const Placements placements(variation);
      const Placement dot = placements.of(mainDot_);
      const bool isSerial = placements.splits().contains(mainLoop_) && !placements.splits().at(mainLoop_).hasCommonPart;
      if (isSerial || dot.axes[0] < 0 || (directions.size() > 1 && dot.axes[1] < 0))
        throw Declined{"neighbours share no operand"};
      for (int first = 2; first <= kMostMembers; first *= 2) {
        if (directions.size() == 1) weigh(variation, placements, {first, 1});
        for (int second = 2; directions.size() > 1 && first * second <= kMostMembers; second *= 2)
          weigh(variation, placements, {first, second});
      }
      return true;
    } catch (const Declined& declined) {
      if (directions[0].gridAxis == 0 && directions[0].stride == kNoValue) obstacle_ = declined;
      return false;
    }
  }

  void weigh(const Variation& variation, const Placements& placements, Extents extents) {
    const Shape& original = fn_.shape(fn_.op(mainDot_).result());
    Shape shape = original;
    // An author who asks for very few rows often has no more than that.
    bool mayLackNeighbours = false;
    for (size_t i = 0; i < variation.directions.size(); ++i) {
      const int axis = placements.of(mainDot_).axes[i];
      shape[axis] *= extents[i];
      // A row's bits must not depend on the grid, so such a kernel is fused even where that leaves the chip idle.
      const bool isDire = original[axis] < target_.leastRows && axis == 0 && variation.directions[i].stride == kNoValue;
      if (isForAllGrids_ && (!isDire || shape[axis] != target_.leastRows)) return;
      const bool isShort = axis == 0 && original[axis] < target_.leastRows && !isForAllGrids_;
      mayLackNeighbours |= isShort;
      if (isShort && variation.guessesAtData(static_cast<int>(i))) return;
      // Where guesses about data fail, members run one by one, each at the cost of a group.
      if (variation.guessesAtData(static_cast<int>(i)) && !isForAllGrids_ && extents[i] > 2) return;
    }
    if (shape[0] > target_.mostRows || shape[1] > target_.mostColumns ||
        sumsHeld(placements, extents) > target_.mostSums)
      return;

    const int members = extents[0] * extents[1];
    const int64_t bytes = bytesLoaded(placements, extents);
    const double gain = static_cast<double>(bytesLoaded(placements, {1, 1}) * members) /
                        static_cast<double>(std::max<int64_t>(bytes, 1));
    if (bytes > target_.mostBytesPerIteration || gain < leastGain()) return;
    const double merit = mayLackNeighbours ? 0.8 * gain : gain;
    if (merit <= bestMerit_) return;

    bestMerit_ = merit;
    // The launch's last wave may be all but empty, and a small gain must outweigh that.
    const double wavesByBytes = gain >= 2 ? 0.75 : gain >= 1.45 ? 2 : 4;
    const double waves = target_.leastWaves ? target_.leastWaves(original, shape) : wavesByBytes;
    const bool elects = isForAllGrids_ && !variation.guesses().empty();
    best_ = {variation.directions, extents, elects ? Grouping::ByElection : Grouping::ByCell};
    best_->fusion.leastPrograms = isForAllGrids_ ? 0 : static_cast<int64_t>(waves * target_.processors * members);
    best_->fusion.tile = shape;
    best_->fusion.members = members;
    best_->fusion.remark =
        format("{} neighbouring programs run as one, with dots of {} for {}; they load {:.1f} times fewer bytes",
               members, toString(shape), toString(original), gain);
  }

  double leastGain() const {
    // Sums that are scaled in each step take twice the registers. Two blocks of those hide a gather better than one.
    const bool fillsInstruction = fn_.shape(fn_.op(mainDot_).result())[0] >= target_.leastRows;
    if (fillsInstruction && !isYielded(fn_.op(mainDot_).result()) && gathersRows()) return 2;
    return gathersRows() ? 1.3 : 1.45;
  }

  bool isYielded(ValueId value) const {
    const auto isYield = [&](analysis::Use use) { return fn_.op(use.op).kind == OpKind::Yield; };
    return std::ranges::any_of(source_.structure.uses(value), isYield);
  }

  int64_t elementsOf(ValueId tile, const Placements& placements, Extents extents) const {
    int64_t elements = fn_.type(tile).elementCount();
    for (int i = 0; i < kMostDirections; ++i) {
      const auto isPlaced = [&](Placement placement) { return placement.axes[i] >= 0; };
      if (std::ranges::any_of(placements.of(tile), isPlaced)) elements *= extents[i];
    }
    return elements;
  }

  /// By one iteration of the main loop.
  int64_t bytesLoaded(const Placements& placements, Extents extents) const {
    int64_t bytes = 0;
    fn_.walk(fn_.op(mainLoop_).regions.back(), [&](OpId id) {
      const Op& op = fn_.op(id);
      if (op.kind == OpKind::Load)
        bytes += elementsOf(op.result(), placements, extents) * byteSize(fn_.dtype(op.result()));
    });
    return bytes;
  }

  /// The most that any block holds at once, as a guess: the tiles that it carries, and its dots' other results.
  int64_t sumsHeld(const Placements& placements, Extents extents) const {
    std::map<BlockId, int64_t> sums;
    int64_t most = 0;
    fn_.walk(Function::body(), [&](OpId id) {
      const Op& op = fn_.op(id);
      for (const ValueId result : op.results) {
        const int64_t elements = elementsOf(result, placements, extents);
        if (isLoop(op.kind) && fn_.type(result).rank() > 1) sums[op.regions.back()] += elements;
        if (op.kind == OpKind::Dot && !isYielded(result)) sums[source_.structure.blockOf(id)] += elements;
        most = std::max(most, elements);
      }
    });
    for (const auto& [block, elements] : sums) most = std::max(most, elements);
    return most;
  }

  /// Whether an operand of the main dot has its rows where a loaded tile says. Those cost more to fetch than a box.
  bool gathersRows() const {
    std::set<ValueId> seen;
    Values pending;
    for (const ValueId operand : {fn_.op(mainDot_).lhs(), fn_.op(mainDot_).rhs()}) {
      if (const Op* load = fn_.definer(operand, OpKind::Load)) pending.push_back(load->pointer());
    }
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      const Op* op = fn_.definer(value);
      if (!op || fn_.type(value).isScalar() || !seen.insert(value).second) continue;
      if (op->kind == OpKind::Load) return true;
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
    return false;
  }

  const Source& source_;
  const Function& fn_;
  const FusionTarget& target_;
  OpId mainDot_;
  OpId mainLoop_;
  bool isForAllGrids_;
  std::optional<Choice> best_;
  double bestMerit_ = 0;
  Declined obstacle_{"neighbours share no operand"};
};

}  // namespace

Choice chooseGroups(const Source& source, const FusionTarget& target) { return Chooser(source, target).run(); }

}  // namespace despina::passes::fusion

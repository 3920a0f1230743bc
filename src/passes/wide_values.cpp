#include "passes/wide_values.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/spans.h"
#include "ir/combiner.h"
#include "ir/control.h"

namespace despina::passes {

using namespace ir;

namespace {

using analysis::kLargestBlock;
/// The multipliers of common hashes start just above this, with FNV's.
constexpr int64_t kLargestOddStride = 1 << 24;

bool isSum(const Op& op) { return op.kind == OpKind::Add || op.kind == OpKind::Sub || op.kind == OpKind::Neg; }

/// Whether the result holds the values of the first operand, unchanged.
bool isCopy(const Op& op) {
  return op.kind == OpKind::View || op.kind == OpKind::Reshape || op.kind == OpKind::Hint ||
         (op.kind == OpKind::Cast && op.cast().implicit);
}

/// What a value is made of.
struct Makeup {
  /// The first value that is computed in the same way, shapes aside.
  ValueId original = kNoValue;
  std::optional<int64_t> constant;
  bool isBlockSize = false;
  bool isCounter = false;
  bool countsSteps = false;  ///< follows from a program id or a loop's counter
  bool isLoaded = false;     ///< or a sum of such values
  bool isData = false;       ///< follows from a loaded tile, a carried value or mixed bits
  bool isHash = false;
};

class Classifier {
 public:
  explicit Classifier(const Function& fn) : fn_(fn) {}

  IdMap<ValueId, Makeup> run(const std::vector<OpId>& ops) {
    for (auto id = ops.rbegin(); id != ops.rend(); ++id) findInspected(fn_.op(*id));
    for (const ValueId parameter : fn_.block(Function::body()).arguments) makeups_[parameter].original = parameter;
    for (const OpId id : ops) {
      const Op& op = fn_.op(id);
      for (const BlockId region : op.regions) {
        for (const ValueId argument : fn_.block(region).arguments)
          makeups_[argument] = {.original = argument, .isData = true};
      }
      if (op.kind == OpKind::For) {
        const ValueId counter = fn_.block(op.regions[0]).arguments[0];
        makeups_[counter] = {.original = counter, .isCounter = true, .countsSteps = true};
      }
      for (const ValueId result : op.results) makeups_[result] = classify(op, result);
    }
    return std::move(makeups_);
  }

 private:
  /// Marks the operands whose sign or bits matter. An index is only ever compared with what should be above it.
  void findInspected(const Op& op) {
    const bool passesOn = (isSum(op) || isCopy(op) || op.kind == OpKind::Mul) && isInspected_[op.result()];
    const bool inspects =
        info(op.kind).family == Family::Arithmetic && !isSum(op) && op.kind != OpKind::Mul && op.kind != OpKind::Min;
    const bool compares = op.kind == OpKind::Lt || op.kind == OpKind::Le;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const bool testsSign = compares && (i == 1 || fn_.constantBits(op.operands[1]) == 0);
      if (passesOn || inspects || testsSign) isInspected_[op.operands[i]] = true;
    }
  }

  Makeup classify(const Op& op, ValueId result) {
    if (isCopy(op)) return makeups_[op.operands[0]];
    Makeup makeup{.original = originalOf(op, result), .constant = fn_.constantInteger(result)};
    const auto count = [&](bool Makeup::* trait) {
      return std::ranges::count_if(op.operands, [&](ValueId operand) { return makeups_[operand].*trait; });
    };
    const auto all = [&](bool Makeup::* trait) { return count(trait) == std::ssize(op.operands); };
    if (makeup.constant) {
      makeup.isBlockSize = *makeup.constant <= kLargestBlock && std::has_single_bit<uint64_t>(*makeup.constant);
    } else if (info(op.kind).family == Family::Source) {
      makeup.isBlockSize = op.kind == OpKind::NumPrograms;
      makeup.countsSteps = op.kind == OpKind::ProgramId;
    } else if (isElementwise(op.kind)) {
      const bool scrambles = op.kind == OpKind::Mul && std::ranges::any_of(op.operands, [&](ValueId operand) {
                               const int64_t factor = makeups_[operand].constant.value_or(0);
                               return factor % 2 != 0 && (factor > kLargestOddStride || factor < -kLargestOddStride);
                             });
      const bool divides = op.kind == OpKind::Div || op.kind == OpKind::Rem;
      makeup.isBlockSize = op.kind == OpKind::Mul && all(&Makeup::isBlockSize);
      makeup.countsSteps = (isSum(op) || divides) && count(&Makeup::countsSteps) > 0;
      makeup.isLoaded = (isSum(op) || op.kind == OpKind::Cast) && all(&Makeup::isLoaded);
      makeup.isData = scrambles || op.kind == OpKind::Xor || count(&Makeup::isData) > 0;
      makeup.isHash = (scrambles && isInspected_[result]) || (isSum(op) && count(&Makeup::isHash) > 0);
    } else {
      makeup.isLoaded = op.kind == OpKind::Load;
      makeup.isData = !fn_.type(result).isScalar() || isLoop(op.kind);
    }
    return makeup;
  }

  ValueId originalOf(const Op& op, ValueId result) {
    const Family family = info(op.kind).family;
    if (family != Family::Source && family != Family::Arithmetic) return result;
    Values operands;
    for (const ValueId operand : op.operands) operands.push_back(makeups_[operand].original);
    if (op.kind == OpKind::Add || op.kind == OpKind::Mul) std::ranges::sort(operands);
    const uint64_t bits = op.kind == OpKind::Constant ? op.bits() : 0;
    const int axis = op.attributes.is<GridAttributes>() ? op.grid().axis : 0;
    return originals_.try_emplace({op.kind, bits, axis, operands}, result).first->second;
  }

  const Function& fn_;
  IdMap<ValueId, Makeup> makeups_;
  IdMap<ValueId, bool> isInspected_;
  std::map<std::tuple<OpKind, uint64_t, int, Values>, ValueId> originals_;
};

/// Two marks spread until nothing changes: *needed* goes back from a use to all that its true value rests on, and
/// *wide* goes forward from the arithmetic that might overflow.
class WideFinder {
 public:
  WideFinder(const Function& fn, const analysis::Structure& structure) : fn_(fn), structure_(structure) {
    fn.walk(Function::body(), [&](OpId id) { ops_.push_back(id); });
    makeups_ = Classifier(fn).run(ops_);
  }

  IdMap<ValueId, bool> run() {
    for (const OpId id : ops_) {
      const Op& op = fn_.op(id);
      if (info(op.kind).family == Family::Arithmetic) repeats_[makeups_[op.result()].original].push_back(op.result());
      if (op.kind == OpKind::Offset) need(op.operands[1]);
      if (isPosition(op)) widen(op.result());
    }
    spread();
    // An address may add two terms to a pointer one by one, while its mask adds them to each other.
    const auto isIndex = [&](ValueId value) {
      return isNeeded_[makeups_[value].original] && !makeups_[value].constant;
    };
    for (const OpId id : ops_) {
      const Op& op = fn_.op(id);
      if (op.kind == OpKind::Add && std::ranges::all_of(op.operands, isIndex)) need(op.result());
    }
    spread();
    return std::move(isWide_);
  }

 private:
  bool isEligible(ValueId value) const {
    return (fn_.dtype(value) == DType::I32 || fn_.dtype(value) == DType::I64) && !makeups_[value].isHash;
  }

  void need(ValueId value) {
    if (isEligible(value) && !std::exchange(isNeeded_[value], true)) newlyNeeded_.push_back(value);
  }

  void widen(ValueId value) {
    if (isEligible(value) && !std::exchange(isWide_[value], true)) newlyWide_.push_back(value);
  }

  void spread() {
    const auto take = [](Values& values) {
      const ValueId last = values.back();
      values.pop_back();
      return last;
    };
    while (!newlyNeeded_.empty() || !newlyWide_.empty()) {
      if (!newlyNeeded_.empty()) {
        spreadBack(take(newlyNeeded_));
      } else {
        for (const analysis::Use use : structure_.uses(take(newlyWide_))) spreadForward(use);
      }
    }
  }

  bool isSmallConstant(ValueId value, int64_t most) const {
    const std::optional<int64_t> constant = makeups_[value].constant;
    return constant && -most <= *constant && *constant <= most;
  }

  bool isProduct(const Op& op) const {
    return op.kind == OpKind::Mul || (op.kind == OpKind::Shl && isSmallConstant(op.operands[1], 31));
  }

  bool isPosition(const Op& op) const {
    if (op.kind == OpKind::Shl) return makeups_[op.operands[0]].countsSteps && isSmallConstant(op.operands[1], 20);
    if (op.kind != OpKind::Mul && op.kind != OpKind::Add) return false;
    for (const int side : {0, 1}) {
      const ValueId value = op.operands[side];
      const Makeup& size = makeups_[op.operands[1 - side]];
      if (!size.isBlockSize || size.constant == 1) continue;
      if (op.kind == OpKind::Mul && makeups_[value].countsSteps) return true;
      const Values sources = op.kind == OpKind::Add && !fn_.definer(value) ? structure_.sources(value) : Values{};
      if (!sources.empty() && sources[1] == op.result() && !makeups_[sources[0]].isData) return true;
    }
    return false;
  }

  void spreadBack(ValueId value) {
    for (const ValueId source : structure_.sources(value)) need(source);
    const Op* op = fn_.definer(value);
    if (!op) {
      if (makeups_[value].isCounter) need(fn_.op(structure_.ownerOf(structure_.blockOf(value))).operands[0]);
      return;
    }
    const bool mayOverflow =
        isProduct(*op) || (isSum(*op) && !(makeups_[value].isLoaded && fn_.dtype(value) == DType::I32));
    if (mayOverflow) {
      widen(value);
      for (const ValueId repeat : std::exchange(repeats_[makeups_[value].original], {})) need(repeat);
    }
    // `(row * stride).to(tl.int64)` converts too late, but shows what was meant.
    const bool extends = op->kind == OpKind::Cast && fn_.dtype(value) == DType::I64;
    const bool chooses = op->kind == OpKind::Min || op->kind == OpKind::Max || op->kind == OpKind::Select;
    if (mayOverflow || isCopy(*op) || extends || chooses || op->kind == OpKind::Div || op->kind == OpKind::Join ||
        op->kind == OpKind::Split) {
      for (const ValueId operand : op->operands) need(operand);
    }
    if (op->kind == OpKind::Gather) need(op->operands[0]);
  }

  void spreadForward(analysis::Use use) {
    const Op& op = fn_.op(use.op);
    const ValueId value = op.operands[use.operand];
    const auto other = [&] { return op.operands[1 - use.operand]; };
    if (info(op.kind).family == Family::Comparison || op.kind == OpKind::Min || op.kind == OpKind::Max) need(other());
    for (const ValueId destination : structure_.destinations(use)) widen(destination);
    if (op.kind == OpKind::For && use.operand == 0) widen(fn_.block(op.regions[0]).arguments[0]);
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) {
      const std::optional<OpKind> combiner = simpleCombiner(fn_, op);
      if (combiner != OpKind::Min && combiner != OpKind::Max) return;
      for (const ValueId argument : fn_.block(op.regions[0]).arguments) widen(argument);
    } else if (!keepsWide(op, use.operand, value)) {
      return;
    }
    for (const ValueId result : op.results) widen(result);
  }

  /// Whether the results are wide, given that `value`, the operand at `index`, is.
  bool keepsWide(const Op& op, int index, ValueId value) const {
    const auto isIndexLike = [&](ValueId operand) { return isWide_[operand] || !makeups_[operand].isData; };
    switch (op.kind) {
      case OpKind::Add:
      case OpKind::Sub:
      case OpKind::Neg: return fn_.dtype(value) == DType::I64 || std::ranges::all_of(op.operands, isIndexLike);
      case OpKind::Mul: return makeups_[value].isCounter;  // on its way to the loop's variable
      case OpKind::And:
      case OpKind::Or:
      case OpKind::Xor: {
        const ValueId bits = op.operands[1 - index];
        return isSmallConstant(bits, kLargestBlock) && (op.kind != OpKind::And || makeups_[bits].constant < 0);
      }
      case OpKind::Shr:
      case OpKind::Gather: return index == 0;
      case OpKind::Cast: return op.cast().implicit || fn_.dtype(op.result()) == DType::I64;
      case OpKind::Div:
      case OpKind::Rem:
      case OpKind::Min:
      case OpKind::Max:
      case OpKind::Abs:
      case OpKind::Select:
      case OpKind::Hint: return true;
      default: return info(op.kind).family == Family::Shape;
    }
  }

  const Function& fn_;
  const analysis::Structure& structure_;
  std::vector<OpId> ops_;
  IdMap<ValueId, Makeup> makeups_;
  IdMap<ValueId, Values> repeats_;
  IdMap<ValueId, bool> isNeeded_;
  IdMap<ValueId, bool> isWide_;
  Values newlyNeeded_;
  Values newlyWide_;
};

}  // namespace

IdMap<ValueId, bool> findWideValues(const Function& fn, const analysis::Structure& structure) {
  return WideFinder(fn, structure).run();
}

}  // namespace despina::passes

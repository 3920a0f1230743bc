#include "passes/comparisons.h"

#include <algorithm>
#include <array>

#include "ir/rewrite.h"

namespace despina::passes {

using namespace ir;

namespace {

/// A set of the six ways in which two floats `a` and `b` can stand to each other.
using Outcomes = uint8_t;
constexpr Outcomes kLess = 1, kEqual = 2, kGreater = 4, kOnlyFirstNan = 8, kOnlySecondNan = 16, kBothNan = 32;
constexpr Outcomes kOrdered = kLess | kEqual | kGreater;
constexpr Outcomes kAnyOutcome = 63;

/// A comparison whose sides are each `a` (0) or `b` (1), and when it holds.
struct Atom {
  OpKind kind;
  int left;
  int right;
  Outcomes holds;
};

constexpr std::array<Atom, 12> kAtoms{{
    {OpKind::Lt, 0, 1, kLess},
    {OpKind::Lt, 1, 0, kGreater},
    {OpKind::Le, 0, 1, kLess | kEqual},
    {OpKind::Le, 1, 0, kGreater | kEqual},
    {OpKind::Eq, 0, 1, kEqual},
    {OpKind::Eq, 1, 0, kEqual},
    {OpKind::Ne, 0, 1, kAnyOutcome ^ kEqual},
    {OpKind::Ne, 1, 0, kAnyOutcome ^ kEqual},
    {OpKind::Ne, 0, 0, kOnlyFirstNan | kBothNan},
    {OpKind::Ne, 1, 1, kOnlySecondNan | kBothNan},
    {OpKind::Eq, 0, 0, kOrdered | kOnlySecondNan},
    {OpKind::Eq, 1, 1, kOrdered | kOnlyFirstNan},
}};

bool isLogic(const Function& fn, const Op& op) {
  const bool combines =
      op.kind == OpKind::And || op.kind == OpKind::Or || op.kind == OpKind::Xor || op.kind == OpKind::Lt;
  return combines && fn.dtype(op.lhs()) == DType::I1;
}

/// Reads a tree of logic whose leaves compare just two floats.
class Formula {
 public:
  explicit Formula(const Function& fn) : fn_(fn) {}

  std::optional<Outcomes> read(ValueId value) {
    constexpr int kMostOperations = 32;
    const Op* op = fn_.definer(value);
    if (!op || ++operations_ > kMostOperations) return {};
    if (op->kind == OpKind::Constant) return op->bits() != 0 ? kAnyOutcome : 0;
    if (!isLogic(fn_, *op)) return info(op->kind).family == Family::Comparison ? readAtom(*op) : std::nullopt;
    const std::optional<Outcomes> left = read(op->lhs());
    const std::optional<Outcomes> right = left ? read(op->rhs()) : std::nullopt;
    if (!left || !right) return {};
    switch (op->kind) {
      case OpKind::And: return *left & *right;
      case OpKind::Or: return *left | *right;
      case OpKind::Lt: return ~*left & *right;
      default: return *left ^ *right;
    }
  }

  /// The shortest form of what has been read, or kNoValue if none is shorter.
  ValueId shorten(Builder& out, Outcomes wanted) const {
    if (comparisons_ < 2 || sides_.size() < 2) return kNoValue;
    const auto emit = [&](const Atom& atom) { return out.binary(atom.kind, sides_[atom.left], sides_[atom.right]); };
    for (const Atom& atom : kAtoms) {
      if (atom.holds == wanted) return emit(atom);
    }
    if (comparisons_ == 2) return kNoValue;
    for (const Atom& first : kAtoms) {
      for (const Atom& second : kAtoms) {
        const bool isUnion = (first.holds | second.holds) == wanted;
        if (!isUnion && (first.holds & second.holds) != wanted) continue;
        const ValueId left = emit(first);
        return out.binary(isUnion ? OpKind::Or : OpKind::And, left, emit(second));
      }
    }
    return kNoValue;
  }

 private:
  std::optional<Outcomes> readAtom(const Op& comparison) {
    if (!isFloat(fn_.dtype(comparison.lhs()))) return {};
    ++comparisons_;
    const int left = sideOf(comparison.lhs());
    const int right = sideOf(comparison.rhs());
    for (const Atom& atom : kAtoms) {
      if (atom.kind == comparison.kind && atom.left == left && atom.right == right) return atom.holds;
    }
    return {};
  }

  int sideOf(ValueId value) {
    if (std::ranges::count(sides_, value) == 0) sides_.push_back(value);
    return static_cast<int>(std::ranges::find(sides_, value) - sides_.begin());
  }

  const Function& fn_;
  Values sides_;
  int operations_ = 0;
  int comparisons_ = 0;
};

}  // namespace

void mergeComparisons(Function& fn) {
  // Operations are forwarded only at the end, so that a larger tree still sees the whole of a smaller one.
  std::vector<std::pair<OpId, ValueId>> replacements;
  forEachOp(fn, [&](OpId id, Builder& out) {
    const Op& op = fn.op(id);
    if (!isLogic(fn, op)) return;
    Formula formula(fn);
    const std::optional<Outcomes> holds = formula.read(op.result());
    const ValueId shorter = holds ? formula.shorten(out, *holds) : kNoValue;
    if (shorter != kNoValue) replacements.emplace_back(id, shorter);
  });
  for (const auto& [id, value] : replacements) forward(fn.op(id), value);
}

}  // namespace despina::passes

#include "passes/conditions.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "ir/access.h"

namespace despina::passes {

using namespace ir;
using analysis::Range;

namespace {

/// A mask of more parts than this is left whole. One that narrows step by step would otherwise be taken apart anew for
/// each access, in quadratic time and space.
constexpr size_t kMostParts = 48;
constexpr int64_t kLargestStride = 1 << 20;

}  // namespace

class MaskReader::OneMask {
 public:
  OneMask(MaskReader& all, OpId access, Builder& out)
      : all_(all),
        fn_(out.fn),
        scalars_(all.scalars_),
        integers_(scalars_.integers),
        out_(out),
        id_(access),
        access_(Access::of(fn_.op(access))),
        reader_(scalars_, out, fn_.shape(access_.value), {.toleratesWrapping = all.hasSmallTensors_}),
        conditions_(fn_.shape(access_.value).size()) {}

  Conditions run() {
    const std::vector<Placed> parts = splitConjunction(Placed::whole(fn_, access_.mask));
    for (const Placed& part : parts) {
      const Op* op = fn_.definer(part.value);
      const bool compares = op && !part.axes.empty() && (op->kind == OpKind::Lt || op->kind == OpKind::Le);
      if (!compares || !addBound(*op, part)) conditions_.residuals.push_back(part);
    }
    for (const auto& [axis, ramp] : wrappingBegins_) endAtWrap(axis, ramp);
    if (parts.size() == 1 && reliesOnIndex_ &&
        all_.structure_.blockOf(parts[0].value) == all_.structure_.blockOf(id_)) {
      all_.indexTests_.insert(parts[0].value);
    }
    return std::move(conditions_);
  }

 private:
  std::vector<Placed> splitConjunction(const Placed& mask) const {
    std::vector<Placed> parts;
    std::set<Placed> seen;
    for (std::vector<Placed> pending{mask}; !pending.empty();) {
      const Placed next = std::move(pending.back());
      pending.pop_back();
      if (!seen.insert(next).second || fn_.constantBits(next.value) == 1) continue;
      if (seen.size() > kMostParts) return {mask};
      const Op* op = next.axes.empty() ? nullptr : fn_.definer(next.value);
      if (op && op->kind == OpKind::View) {
        pending.push_back(next.through(*op));
      } else if (op && op->kind == OpKind::And) {
        pending.insert(pending.end(), {{op->operands[1], next.axes}, {op->operands[0], next.axes}});
      } else {
        parts.push_back(next);
      }
    }
    return parts;
  }

  /// Whether the address steps with `ramp`, and no argument in it is known to be near a limit.
  bool isIndex(const Affine& ramp, int axis) {
    if (!address_) address_ = reader_.readExact(Placed::whole(fn_, access_.pointer));
    const std::optional<Polynomial> pitch = address_->strides[axis].dividedBy(ramp.strides[axis].constantTerm());
    if (!pitch || pitch->isZero()) return false;
    const ValueId root = address_->root->value;
    const Polynomial first =
        integers_.lowBits(address_->uniform + (fn_.type(root).isScalar() ? Polynomial::symbol(root) : 0));
    const Polynomial start = integers_.lowBits(ramp.uniform);
    const Polynomial share = (start - start.constantTerm()) * integers_.lowBits(*pitch);

    const auto isInAddress = [&](const Polynomial::Term& term) { return std::ranges::count(first.terms(), term) > 0; };
    const auto isSuspect = [&](ValueId symbol) {
      const std::optional<int> parameter = fn_.parameterIndex(symbol);
      if (!parameter) return false;
      const Facts& facts = fn_.parameters[*parameter].facts;
      const bool isTruncated = ramp.mayWrap != 0 && bitWidth(fn_.dtype(symbol)) == 64 && start.mentions(symbol);
      return isTruncated ? !facts.isModerate : facts.isExtreme;
    };
    const auto isNearby = [](int64_t constant, int64_t unit) {
      return Range{constant, constant}.isWithin(kModerateHeadroom * unit);
    };
    return !share.isZero() && std::ranges::all_of(share.terms(), isInAddress) &&
           std::ranges::none_of(first.symbols(), isSuspect) && isNearby(start.constantTerm(), 1) &&
           isNearby(first.constantTerm(), byteSize(fn_.dtype(access_.value)));
  }

  /// The range of the first element of one side of a comparison, if the others follow it with no wrap.
  std::optional<Range> startOf(const Affine& side, int axis, ValueId comparison) {
    const Range start = integers_.range(side.uniform);
    if (side.isUniform() && side.mayWrap == 0) return start;
    const Range span = reader_.spanOf(side);
    if (side.rampAxis() != axis || (side.mayWrap & ~axisBit(axis)) != 0) return std::nullopt;
    if (side.mayWrap == 0 && (start + span).isWithin(kLargestIndex)) return start;
    if (span.isWithin(kModerateHeadroom) && (all_.indexTests_.contains(comparison) || isIndex(side, axis))) {
      reliesOnIndex_ = true;
      return start & Range{-kLargestIndex, kLargestIndex};
    }
    if (side.mayWrap == 0 && isAlignedWithin(integers_, side.uniform, span, DType::I64)) return start;
    return std::nullopt;
  }

  bool addBound(const Op& comparison, const Placed& mask) {
    const DType dtype = fn_.dtype(comparison.operands[0]);
    if (!isInteger(dtype) || dtype == DType::U64 || dtype == DType::I1) return false;
    const Affine left = reader_.readExact({comparison.operands[0], mask.axes});
    const Affine right = reader_.readExact({comparison.operands[1], mask.axes});
    const std::optional<int> axis = (left.isUniform() ? right : left).rampAxis();
    if (!axis) return false;
    const std::optional<Range> leftRange = startOf(left, *axis, mask.value);
    const std::optional<Range> rightRange = leftRange ? startOf(right, *axis, mask.value) : std::nullopt;
    if (!rightRange) return false;
    const int64_t stride = (left.strides[*axis] - right.strides[*axis]).constantTerm();
    if (stride == 0 || stride < -1 || stride > kLargestStride) return false;

    // The condition is i * stride < room. One side may be as large as int64 allows, to mean "no limit".
    const bool isStrict = comparison.kind == OpKind::Lt;
    Polynomial from = left.uniform;
    Polynomial to = right.uniform;
    if (!leftRange->isWithin(kLargestIndex)) {
      if (!rightRange->isWithin(kLargestIndex)) return false;
      from = clampLimit(scalars_, out_, from);
    } else if (!rightRange->isWithin(kLargestIndex) && !(from.isZero() && isStrict && stride == 1)) {
      to = clampLimit(scalars_, out_, to);
    }
    const Polynomial room = to - from + (isStrict ? 0 : 1);
    if (stride == -1) {
      const bool leftWraps = left.mayWrap != 0;
      if (leftWraps || right.mayWrap != 0) {
        const bool isInt32 = integers_.range(comparison.operands[leftWraps ? 0 : 1]).fits(DType::I32);
        if (!isInt32 || !(leftWraps ? right : left).isUniform()) return false;
        wrappingBegins_.emplace_back(*axis, leftWraps ? left : right);
      }
      addBegin(*axis, 1 - room);
      return true;
    }
    conditions_.ends[*axis].push_back(divideUp(room, stride));
    if (stride == 1 && right.isUniform()) {
      const Range start = integers_.range(left.uniform);
      const bool isDoubtful = !start.isNonNegative() || !start.isWithin(kLargestIndex);
      conditions_.edges.push_back(
          {*axis, left.uniform, right.uniform + (isStrict ? 0 : 1), isDoubtful && isIndex(left, *axis)});
    }
    return true;
  }

  /// A begin that can fall only on the edges of whole tiles leaves all lanes live or none, which is cheaper to test.
  void addBegin(int axis, const Polynomial& begin) {
    if (integers_.range(begin).high <= 0) return;
    if (integers_.divisor(begin) < fn_.shape(access_.value)[axis]) return conditions_.begins[axis].push_back(begin);
    const ValueId room = scalars_.compute(out_, begin * -1);
    conditions_.residuals.push_back({out_.binary(OpKind::Le, out_.integer({DType::I64}, 0), room), {}});
  }

  /// A begin alone would make the lanes past a wrap live, though they fail the comparison. The ramp steps by 1 or -1.
  void endAtWrap(int axis, const Affine& ramp) {
    constexpr int64_t kWrap = int64_t{1} << 31;
    if (ramp.strides[axis] != 1) return conditions_.ends[axis].push_back(ramp.uniform + (kWrap + 1));
    const auto endsSooner = [&](const Conditions::Edge& edge) {
      return edge.axis == axis && scalars_.areEqual(edge.start, ramp.uniform) &&
             integers_.range(edge.limit).high <= kWrap;
    };
    if (std::ranges::none_of(conditions_.edges, endsSooner)) conditions_.ends[axis].push_back(kWrap - ramp.uniform);
  }

  /// Below zero it rounds the wrong way, but still gives no more than zero.
  Polynomial divideUp(const Polynomial& room, int64_t stride) {
    const std::optional<Polynomial> quotient = room.dividedBy(stride);
    if (quotient && (stride == 1 || integers_.range(room) != Range{})) return *quotient;
    const ValueId rounded = scalars_.compute(out_, room + (stride - 1));
    return Polynomial::symbol(out_.binary(OpKind::Div, rounded, out_.integer({DType::I64}, stride)));
  }

  MaskReader& all_;
  const Function& fn_;
  Scalars& scalars_;
  analysis::Integers& integers_;
  Builder& out_;
  const OpId id_;
  const Access access_;
  AffineReader reader_;
  std::optional<Affine> address_;
  Conditions conditions_;
  std::vector<std::pair<int, Affine>> wrappingBegins_;  ///< axes and their ramps
  bool reliesOnIndex_ = false;
};

AxisSet Conditions::axesWithBegins() const {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < begins.size(); ++axis) axes |= begins[axis].empty() ? 0 : axisBit(axis);
  return axes;
}

AxisSet Conditions::axesWithHoles(const Function& fn) const {
  AxisSet axes = 0;
  for (const Placed& residual : residuals) axes |= residual.varyingAxes(fn);
  return axes;
}

Conditions MaskReader::read(OpId access, Builder& out) { return OneMask(*this, access, out).run(); }

Polynomial clampLimit(Scalars& scalars, Builder& out, const Polynomial& value) {
  constexpr int64_t kClamp = 2 * kLargestIndex;
  const Range range = scalars.integers.range(value);
  if (range.isWithin(kClamp)) return value;
  ValueId clamped = scalars.compute(out, value);
  if (range.high > kClamp) clamped = out.binary(OpKind::Min, clamped, out.integer({DType::I64}, kClamp));
  if (range.low < -kClamp) clamped = out.binary(OpKind::Max, clamped, out.integer({DType::I64}, -kClamp));
  return Polynomial::symbol(clamped);
}

}  // namespace despina::passes

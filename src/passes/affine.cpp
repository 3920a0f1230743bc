#include "passes/affine.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace despina::passes {

using namespace ir;

namespace {

/// Limits that keep a pathological expression from growing without bound; past them it is simply opaque.
constexpr size_t kMostResiduals = 8;
constexpr size_t kMostSymbols = 128;

Affine scaled(Affine value, const Polynomial& factor) {
  value.uniform = value.uniform * factor;
  for (Polynomial& stride : value.strides) stride = stride * factor;
  for (Affine::Residual& residual : value.residuals) residual.factor = residual.factor * factor;
  return value;
}

Affine sum(Affine left, const Affine& right) {
  left.uniform = left.uniform + right.uniform;
  for (size_t axis = 0; axis < left.strides.size(); ++axis)
    left.strides[axis] = left.strides[axis] + right.strides[axis];
  left.residuals.insert(left.residuals.end(), right.residuals.begin(), right.residuals.end());
  return left;
}

bool isTooLarge(const Affine& value) {
  size_t symbols = value.uniform.symbols().size();
  for (const Polynomial& stride : value.strides) symbols += stride.symbols().size();
  for (const Affine::Residual& residual : value.residuals) symbols += residual.factor.symbols().size();
  return value.residuals.size() > kMostResiduals || symbols > kMostSymbols;
}

/// The operand of a view, placed where the view is.
Placed throughView(const Op& view, const Placed& placed) {
  Placed source{view.operands[0], view.attributes.axes};
  for (int& axis : source.axes) axis = placed.axes[axis];
  return source;
}

}  // namespace

bool Affine::isUniform() const {
  return residuals.empty() && std::all_of(strides.begin(), strides.end(), [](const auto& s) { return s.isZero(); });
}

std::optional<int> Affine::rampAxis() const {
  std::optional<int> found;
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis].isZero()) continue;
    if (found || !strides[axis].constant()) return std::nullopt;
    found = axis;
  }
  return residuals.empty() ? found : std::nullopt;
}

Placed AffineReader::whole(ValueId value) const {
  Placed placed{value, std::vector<int>(shape_.size())};
  std::iota(placed.axes.begin(), placed.axes.end(), 0);
  return placed;
}

Affine AffineReader::uniform(Polynomial value) const {
  return {.uniform = std::move(value), .strides = std::vector<Polynomial>(shape_.size())};
}

Affine AffineReader::opaque(const Placed& placed) const {
  Affine result = uniform(0);
  if (fn_.dtype(placed.value) == DType::Pointer) {
    result.root = placed;
  } else {
    result.residuals.push_back({placed, 1});
  }
  return result;
}

const Affine& AffineReader::read(const Placed& placed) {
  if (const auto found = known_.find(placed); found != known_.end()) return found->second;
  const Type& type = fn_.type(placed.value);
  const Op* op = fn_.definer(placed.value);
  std::optional<Affine> result;
  if (type.isScalar() && type.dtype != DType::Pointer) {
    result = uniform(integers_.congruent(placed.value));
  } else if (op && !type.isScalar() && type.dtype != DType::I1) {
    result = readOp(*op, placed);
  }
  return known_[placed] = result && !isTooLarge(*result) ? *std::move(result) : opaque(placed);
}

/// A multiple promised along a contiguous axis speaks of where each row starts. That goes onto the scalars.
Affine AffineReader::hinted(Affine value, const Op& hint, const Placed& placed) {
  constexpr int64_t kLargestUseful = 16;
  const auto promised = [&](ValueId scalar, int64_t multiple) {
    return out_.emit(OpKind::Hint, {scalar}, fn_.type(scalar), {.multiple = {static_cast<int>(multiple)}});
  };
  for (size_t i = 0; i < hint.attributes.multiple.size(); ++i) {
    const int64_t given = hint.attributes.multiple[i];
    const int64_t multiple = std::min(given & -given, kLargestUseful);
    const int64_t unit = value.strides[placed.axes[i]].constant().value_or(0);
    const Op* step = fn_.definer(hint.operands[0], OpKind::Offset);
    if (unit != (!value.root ? 1 : step ? step->attributes.scale : -1) || multiple <= unit) continue;

    if (value.root && std::min(integers_.divisor(value.root->value), integers_.divisor(value.uniform)) < multiple) {
      const ValueId start = out_.offset(value.root->value, materialize(out_, std::exchange(value.uniform, 0)), 1);
      value.root->value = promised(start, multiple);
    } else if (!value.root && integers_.divisor(value.uniform) < multiple) {
      value.uniform = Polynomial::symbol(promised(materialize(out_, value.uniform), multiple));
    }
    for (size_t axis = 0; axis < value.strides.size(); ++axis) {
      const std::optional<Polynomial> elements = value.strides[axis].dividedBy(unit);
      if (axis == placed.axes[i] || !elements || elements->constant()) continue;
      if (integers_.divisor(value.strides[axis]) >= multiple) continue;
      value.strides[axis] = Polynomial::symbol(promised(materialize(out_, *elements), multiple / unit)) * unit;
    }
  }
  return value;
}

std::optional<Affine> AffineReader::readOp(const Op& op, const Placed& placed) {
  const auto at = [&](int i) { return Placed{op.operands[i], placed.axes}; };
  switch (op.kind) {
    case OpKind::Constant:
      if (const std::optional<int64_t> value = fn_.constantInteger(placed.value)) return uniform(*value);
      return std::nullopt;
    case OpKind::Iota: {
      Affine ramp = uniform(0);
      ramp.strides[placed.axes[0]] = fn_.shape(placed.value)[0] > 1 ? 1 : 0;
      return ramp;
    }
    case OpKind::View: return read(throughView(op, placed));
    case OpKind::Reshape: return readReshape(op, placed);
    case OpKind::Hint: {
      // Where we see no structure ourselves, the hint is all there is to go on.
      const Affine& inner = read(at(0));
      return inner.residuals.empty() && (!inner.root || inner.root->axes.empty())
                 ? std::optional(hinted(inner, op, placed))
                 : std::nullopt;
    }
    case OpKind::Add: return sum(read(at(0)), read(at(1)));
    case OpKind::Sub: return sum(read(at(0)), scaled(read(at(1)), -1));
    case OpKind::Neg: return scaled(read(at(0)), -1);
    case OpKind::Offset: return sum(read(at(0)), scaled(readExact(at(1)), op.attributes.scale));
    case OpKind::Mul:
      if (read(at(1)).isUniform()) return scaled(read(at(0)), read(at(1)).uniform);
      if (read(at(0)).isUniform()) return scaled(read(at(1)), read(at(0)).uniform);
      return std::nullopt;
    case OpKind::Shl:
      if (const auto count = fn_.constantBits(op.operands[1]); count && *count < 63) {
        return scaled(read(at(0)), int64_t{1} << *count);
      }
      return std::nullopt;
    case OpKind::Cast: {
      const DType from = fn_.dtype(op.operands[0]);
      if (!isInteger(from)) return std::nullopt;
      return bitWidth(from) < bitWidth(fn_.dtype(placed.value)) ? readExact(at(0)) : read(at(0));
    }
    case OpKind::Rem:
    case OpKind::Min:
    case OpKind::Select: return readFold(op, placed);
    default: return std::nullopt;
  }
}

/// A ramp cut into rows is still affine.
std::optional<Affine> AffineReader::readReshape(const Op& op, const Placed& placed) {
  const Shape& shape = fn_.shape(placed.value);
  if (fn_.type(op.operands[0]).rank() != 1) return std::nullopt;
  const Affine flat = AffineReader(integers_, out_, fn_.shape(op.operands[0])).address(op.operands[0]);
  if (!flat.residuals.empty() || (flat.root && !flat.root->axes.empty())) return std::nullopt;
  Affine result = uniform(flat.uniform);
  result.root = flat.root;
  Polynomial stride = flat.strides[0];
  for (size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis]) {
    if (shape[axis] > 1) result.strides[placed.axes[axis]] = stride;
  }
  return result;
}

/// `x % n`, `minimum(x, n - 1)` and `where(x < n, x, ...)` are all just x in the lanes where x < n.
std::optional<Affine> AffineReader::readFold(const Op& op, const Placed& placed) {
  if (!acceptFold_ || !isSigned(fn_.dtype(placed.value))) return std::nullopt;
  const auto at = [&](ValueId value) { return Placed{value, placed.axes}; };
  const Op* test = op.kind == OpKind::Select ? fn_.definer(op.operands[0], OpKind::Lt) : &op;
  if (!test || !isSigned(fn_.dtype(test->operands[0]))) return std::nullopt;
  const Affine& ramp = read(at(test->operands[0]));
  const std::optional<int> axis = ramp.rampAxis();
  if (!axis || ramp.strides[*axis] != 1) return std::nullopt;
  const Affine limit = op.kind == OpKind::Min ? sum(read(at(op.operands[1])), uniform(1)) : read(at(test->operands[1]));
  if (!limit.isUniform()) return std::nullopt;

  Fold fold{*axis, limit.uniform - ramp.uniform};
  if (op.kind == OpKind::Rem && !integers_.range(ramp.uniform).isNonNegative()) {
    fold.margin = limit.uniform + ramp.uniform;
  }
  if (!acceptFold_(fold)) return std::nullopt;
  Affine result = op.kind == OpKind::Select ? read(at(op.operands[1])) : ramp;
  // The ramp lies within its type wherever it is live, so its polynomial is exact.
  if (op.kind != OpKind::Select) unfolded_.push_back(result);
  return result;
}

Affine AffineReader::readExact(const Placed& placed) {
  const Type& type = fn_.type(placed.value);
  if (type.isScalar()) return uniform(integers_.exact(placed.value));
  if (const Op* view = fn_.definer(placed.value, OpKind::View)) return readExact(throughView(*view, placed));
  Affine value = read(placed);
  if (bitWidth(type.dtype) == 64) return value;
  if (!value.residuals.empty()) return opaque(placed);
  if (std::any_of(unfolded_.begin(), unfolded_.end(),
                  [&](const Affine& ramp) { return ramp.uniform == value.uniform && ramp.strides == value.strides; })) {
    return value;
  }

  analysis::Range span{0, 0};
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    span = span + integers_.range(value.strides[axis]) * analysis::Range{0, shape_[axis] - 1};
  }
  if ((integers_.range(value.uniform) + span).fits(type.dtype)) return value;
  // The first element may have wrapped, so it is computed as the kernel would. The others follow it if the tile cannot
  // straddle the wrap. In a short i32 ramp that could only happen by overflow, which offsets are promised not to do.
  const bool isAligned = span.isNonNegative() && span.high < integers_.divisor(value.uniform) && span.fits(type.dtype);
  if (!isAligned && !(type.dtype == DType::I32 && (span * analysis::Range{256, 256}).fits(DType::I32))) {
    return opaque(placed);
  }
  value.uniform = Polynomial::symbol(out_.cast(materialize(out_, value.uniform), type.dtype));
  return value;
}

Conditions AffineReader::conditions(ValueId mask) {
  Conditions found(shape_.size());
  addConditions(whole(mask), found);
  return found;
}

void AffineReader::addConditions(const Placed& mask, Conditions& conditions) {
  if (std::exchange(seenMasks_[mask], true) || fn_.constantBits(mask.value) == 1) return;
  if (const Op* op = fn_.definer(mask.value); op && !mask.axes.empty()) {
    if (op->kind == OpKind::View) return addConditions(throughView(*op, mask), conditions);
    if (op->kind == OpKind::And) {
      addConditions({op->operands[0], mask.axes}, conditions);
      return addConditions({op->operands[1], mask.axes}, conditions);
    }
    if ((op->kind == OpKind::Lt || op->kind == OpKind::Le) && addBound(*op, mask, conditions)) return;
  }
  conditions.residuals.push_back(mask);
}

bool AffineReader::addBound(const Op& comparison, const Placed& mask, Conditions& conditions) {
  const DType dtype = fn_.dtype(comparison.operands[0]);
  if (!isInteger(dtype) || dtype == DType::U64 || dtype == DType::I1) return false;
  const Affine difference =
      sum(readExact({comparison.operands[0], mask.axes}), scaled(readExact({comparison.operands[1], mask.axes}), -1));
  const std::optional<int> axis = difference.rampAxis();
  if (!axis) return false;

  // The condition is i * stride < room.
  const int64_t stride = difference.strides[*axis].constant().value_or(0);
  const Polynomial room = (comparison.kind == OpKind::Le ? 1 : 0) - difference.uniform;
  if (stride == -1) {
    conditions.begins[*axis].push_back(1 - room);
    return true;
  }
  if (stride <= 0 || stride > (1 << 20)) return false;
  std::optional<Polynomial> end = room.dividedBy(stride);
  if (!end) {
    const ValueId rounded = materialize(out_, room + (stride - 1));
    end = Polynomial::symbol(out_.binary(OpKind::Div, rounded, out_.integer({DType::I64}, stride)));
  }
  conditions.ends[*axis].push_back(*end);
  return true;
}

ValueId materialize(Builder& out, const Polynomial& polynomial, const analysis::Structure* structure) {
  const auto depth = [&](ValueId value) { return structure ? structure->loopDepth(value) : 0; };
  std::vector<Polynomial::Term> terms = polynomial.terms();
  for (Polynomial::Term& term : terms) {
    std::sort(term.factors.begin(), term.factors.end(),
              [&](ValueId a, ValueId b) { return std::pair(depth(a), a) < std::pair(depth(b), b); });
  }
  const auto rank = [&](const Polynomial::Term& term) {
    return std::pair(term.factors.empty() ? 0 : depth(term.factors.back()), term.factors);
  };
  std::sort(terms.begin(), terms.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });

  ValueId total = out.integer({DType::I64}, 0);
  for (const Polynomial::Term& term : terms) {
    ValueId product = out.integer({DType::I64}, term.coefficient);
    for (const ValueId factor : term.factors) product = out.binary(OpKind::Mul, product, out.cast(factor, DType::I64));
    total = out.binary(OpKind::Add, total, product);
  }
  return total;
}

}  // namespace despina::passes

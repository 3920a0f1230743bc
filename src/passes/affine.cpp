#include "passes/affine.h"

#include <algorithm>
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
  left.mayWrap |= right.mayWrap;
  return left;
}

bool isTooLarge(const Affine& value) {
  size_t symbols = value.uniform.symbols().size();
  for (const Polynomial& stride : value.strides) symbols += stride.symbols().size();
  for (const Affine::Residual& residual : value.residuals) symbols += residual.factor.symbols().size();
  return value.residuals.size() > kMostResiduals || symbols > kMostSymbols;
}

}  // namespace

Placed Placed::whole(const Function& fn, ValueId value) {
  Placed placed{value, std::vector<int>(fn.shape(value).size())};
  std::iota(placed.axes.begin(), placed.axes.end(), 0);
  return placed;
}

Placed Placed::through(const Op& view) const {
  Placed source{view.operands[0], view.axes()};
  for (int& axis : source.axes) axis = axes[axis];
  return source;
}

AxisSet Placed::varyingAxes(const Function& fn) const {
  AxisSet varying = 0;
  for (size_t i = 0; i < axes.size(); ++i) varying |= fn.shape(value)[i] > 1 ? axisBit(axes[i]) : 0;
  return varying;
}

Shape joinShapes(const Function& fn, const std::vector<Placed>& tiles, size_t rank) {
  Shape shape;
  for (const Placed& tile : tiles) {
    for (size_t i = 0; i < tile.axes.size(); ++i) {
      shape.resize(rank, 1);
      shape[tile.axes[i]] = std::max(shape[tile.axes[i]], fn.shape(tile.value)[i]);
    }
  }
  return shape;
}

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

AxisSet Affine::stridedAxes() const {
  AxisSet strided = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) strided |= strides[axis].isZero() ? 0 : axisBit(axis);
  return strided;
}

std::vector<Placed> Affine::tiles() const {
  std::vector<Placed> all;
  if (root) all.push_back(*root);
  for (const Residual& residual : residuals) all.push_back(residual.tile);
  return all;
}

Placed computeTile(Scalars& scalars, Builder& out, const Affine& value, const Shape& shape) {
  Affine terms{.residuals = value.residuals};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!value.strides[axis].isZero())
      terms.residuals.push_back({{out.iota(shape[axis]), {axis}}, value.strides[axis]});
  }
  const Shape joined = joinShapes(out.fn, terms.tiles(), shape.size());
  const auto spread = [&](const Polynomial& scalar) {
    return out.broadcast(scalars.compute(out, scalar, DType::I32), joined);
  };
  ValueId total = out.integer({DType::I32, joined}, 0);
  for (const auto& [tile, factor] : terms.residuals) {
    const ValueId elements = out.view(out.cast(tile.value, DType::I32), joined, tile.axes);
    total = out.binary(OpKind::Add, total, out.binary(OpKind::Mul, elements, spread(factor)));
  }
  return Placed::whole(out.fn, out.binary(OpKind::Add, total, spread(value.uniform)));
}

bool isAlignedWithin(analysis::Integers& integers, const Polynomial& start, analysis::Range span, DType dtype) {
  const int64_t constant = start.constantTerm();
  const int64_t period = std::min(integers.divisor(start - constant), int64_t{1} << std::min(bitWidth(dtype) - 1, 62));
  const int64_t phase = constant & (period - 1);
  return span.low >= -phase && span.high < period - phase;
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
  const DType dtype = value.root ? DType::I64 : fn_.dtype(placed.value);
  const auto promised = [&](ValueId scalar, int64_t multiple) {
    return out_.emit(OpKind::Hint, {scalar}, fn_.type(scalar),
                     HintAttributes{.multiple = {static_cast<int>(multiple)}});
  };
  const std::vector<int>& multiples = hint.hint().multiple;
  for (size_t i = 0; i < multiples.size(); ++i) {
    const int64_t given = multiples[i];
    const int64_t multiple = std::min(given & -given, kLargestUseful);
    const int64_t unit = value.strides[placed.axes[i]].constant().value_or(0);
    const Op* step = fn_.definer(hint.operands[0], OpKind::Offset);
    if (unit != (!value.root ? 1 : step ? step->scale() : -1) || multiple <= unit) continue;

    if (value.root && std::min(integers_.divisor(value.root->value), integers_.divisor(value.uniform)) < multiple) {
      const ValueId start = out_.offset(value.root->value, scalars_.compute(out_, std::exchange(value.uniform, 0)), 1);
      value.root->value = promised(start, multiple);
    } else if (!value.root && integers_.divisor(value.uniform) < multiple) {
      value.uniform = Polynomial::symbol(promised(scalars_.compute(out_, value.uniform, dtype), multiple));
    }
    for (size_t axis = 0; axis < value.strides.size(); ++axis) {
      const std::optional<Polynomial> elements = value.strides[axis].dividedBy(unit);
      if (axis == placed.axes[i] || !elements || elements->constant()) continue;
      if (integers_.divisor(value.strides[axis]) >= multiple) continue;
      value.strides[axis] =
          Polynomial::symbol(promised(scalars_.compute(out_, *elements, dtype), multiple / unit)) * unit;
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
    case OpKind::View: return read(placed.through(op));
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
    case OpKind::Offset: {
      const Affine index = readExact(at(1));
      const bool wrapsWithinElements = index.mayWrap != 0 && op.scale() % options_.elementSize != 0;
      return sum(read(at(0)), scaled(wrapsWithinElements ? opaque(at(1)) : index, op.scale()));
    }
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
  const Affine flat = AffineReader(scalars_, out_, fn_.shape(op.operands[0]), {}).read({op.operands[0], {0}});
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
  const auto at = [&](ValueId value) { return Placed{value, placed.axes}; };
  const Op* test = op.kind == OpKind::Select ? fn_.definer(op.operands[0], OpKind::Lt) : &op;
  if (!options_.acceptFold || !test || !isSigned(fn_.dtype(test->operands[0]))) return std::nullopt;
  const DType dtype = fn_.dtype(test->operands[0]);
  Affine ramp = read(at(test->operands[0]));
  const std::optional<int> axis = ramp.rampAxis();
  if (!axis || ramp.strides[*axis] != 1 || (ramp.mayWrap != 0 && dtype == DType::I64)) return std::nullopt;
  const Affine& limit = read(at(test->operands[1]));
  if (!limit.isUniform()) return std::nullopt;

  ramp.uniform = scalars_.wrap(out_, ramp.uniform, dtype);
  const Polynomial end = scalars_.wrap(out_, limit.uniform + (op.kind == OpKind::Min ? 1 : 0), dtype);
  if (!options_.acceptFold({*axis, ramp.uniform, end, op.kind == OpKind::Rem})) return std::nullopt;
  if (op.kind == OpKind::Select && op.operands[1] != test->operands[0]) return read(at(op.operands[1]));
  if (dtype == DType::I32) unfolded_.push_back(ramp);
  return ramp;
}

analysis::Range AffineReader::spanOf(const Affine& value) {
  analysis::Range span{0, 0};
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    span = span + integers_.range(value.strides[axis]) * analysis::Range{0, shape_[axis] - 1};
  }
  return span;
}

Affine AffineReader::readExact(const Placed& placed) {
  const Type& type = fn_.type(placed.value);
  if (bitWidth(type.dtype) == 64) return read(placed);
  if (type.isScalar()) return uniform(integers_.exact(placed.value));
  if (const Op* view = fn_.definer(placed.value, OpKind::View)) return readExact(placed.through(*view));
  Affine value = read(placed);
  value.mayWrap = 0;

  const analysis::Range span = spanOf(value);
  analysis::Range range = integers_.range(value.uniform) + span;
  for (const auto& [tile, factor] : value.residuals)
    range = range + integers_.range(tile.value) * integers_.range(factor);
  if (range.fits(type.dtype)) return value;
  if (!value.residuals.empty()) return readWrapping(std::move(value), placed);

  const auto isSame = [&](const Affine& ramp) {
    return ramp.uniform == value.uniform && ramp.strides == value.strides;
  };
  if (type.dtype == DType::I32 && std::ranges::any_of(unfolded_, isSame)) return value;
  if (!isAlignedWithin(integers_, value.uniform, span, type.dtype)) return readWrapping(std::move(value), placed);
  value.uniform = scalars_.wrap(out_, value.uniform, type.dtype);
  return value;
}

/// The first element along each strided axis is computed just as the kernel would.
Affine AffineReader::readWrapping(Affine value, const Placed& placed) {
  Affine result = uniform(0);
  result.mayWrap = value.stridedAxes() & ~options_.opaqueAxes;
  if (!options_.toleratesWrapping || fn_.dtype(placed.value) != DType::I32 || result.mayWrap == 0)
    return opaque(placed);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if ((result.mayWrap & axisBit(axis)) != 0) result.strides[axis] = std::exchange(value.strides[axis], 0);
  }
  if (value.isUniform()) {
    result.uniform = scalars_.wrap(out_, value.uniform, DType::I32);
  } else {
    result.residuals.push_back({computeTile(scalars_, out_, value, shape_), 1});
  }
  return result;
}

}  // namespace despina::passes

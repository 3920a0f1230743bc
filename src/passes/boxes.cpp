#include "passes/boxes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/spans.h"
#include "ir/access.h"
#include "ir/rewrite.h"
#include "passes/anchor.h"
#include "passes/unobserved.h"

namespace despina::passes {

using namespace ir;

namespace {

class BoxFinder {
 public:
  BoxFinder(Function& fn, int fusedPrograms)
      : fn_(fn),
        structure_(fn),
        scalars_(fn, structure_),
        hasSmallTensors_(analysis::hasSmallTensors(fn)),
        fusedPrograms_(fusedPrograms) {}

  void run() {
    // All masks are read first, since a load's address may depend on the masks of later stores.
    MaskReader masks(scalars_, structure_, hasSmallTensors_);
    forEachAccess([&](OpId id, Builder& out) { conditions_.emplace(id, masks.read(id, out)); });
    forEachAccess([&](OpId id, Builder& out) { rewrite(id, out); });
    forEachAccess([&](OpId id, Builder& out) {
      for (const size_t edge : guardedEdges_[id]) guardRemainder(id, conditions_.at(id).edges[edge], out);
    });
  }

 private:
  const Shape& shapeOf(OpId id) const { return fn_.shape(fn_.op(id).operands[2]); }

  /// Calls `visit` with a builder that inserts before the access.
  void forEachAccess(const std::function<void(OpId, Builder&)>& visit) {
    forEachOp(fn_, [&](OpId id, Builder& out) {
      const OpKind kind = fn_.op(id).kind;
      if (info(kind).family == Family::Memory && kind != OpKind::CompareSwap && !shapeOf(id).empty()) visit(id, out);
    });
  }

  /// Which edge of `access` along `axis` cuts off just the lanes that are folded. With `asIndex`, it must be the same
  /// ramp, be the access's index, and have its first lane live if any is.
  std::optional<size_t> findEdge(OpId access, int axis, const Fold& fold, bool asIndex) {
    const auto found = conditions_.find(access);
    if (found == conditions_.end()) return std::nullopt;
    const Conditions& conditions = found->second;
    if (asIndex && ((conditions.axesWithBegins() | conditions.axesWithHoles(fn_)) & axisBit(axis)) != 0)
      return std::nullopt;
    for (size_t i = 0; i < conditions.edges.size(); ++i) {
      const Conditions::Edge& edge = conditions.edges[i];
      if (edge.axis != axis || !scalars_.areEqual(edge.limit - edge.start, fold.limit - fold.start)) continue;
      if (!asIndex || (edge.isIndex && scalars_.areEqual(edge.start, fold.start))) return i;
    }
    return std::nullopt;
  }

  /// Whether the ramp starts at a sum of whole tiles and of what is not negative, with nothing taken away. It can then
  /// be negative only by a mistake, as in a program beyond the end of the grid.
  bool startsAtTile(const Polynomial& start, int64_t tileSize) {
    const auto isSigned = [&](ValueId symbol) {
      return fn_.parameterIndex(symbol) && !scalars_.integers.range(symbol).isNonNegative();
    };
    const Polynomial parts = scalars_.integers.lowBits(start);
    return std::ranges::all_of(parts.terms(), [&](const Polynomial::Term& term) {
      if (scalars_.integers.range(Polynomial::sum({term})).isNonNegative()) return true;
      return term.coefficient > 0 && term.coefficient % (tileSize / std::gcd(tileSize, fusedPrograms_)) == 0 &&
             std::ranges::none_of(term.factors, isSigned);
    });
  }

  ValueId isAboveNegatedLimit(Builder& out, const Polynomial& start, const Polynomial& limit) {
    const ValueId negated = scalars_.compute(out, start * -1);
    return out.binary(OpKind::Lt, negated, scalars_.compute(out, limit));
  }

  /// Masks off the folded lanes of the access `id`, if they cannot be observed.
  bool acceptFold(OpId id, const Fold& fold, Conditions& conditions, Builder& out) {
    const Op& op = fn_.op(id);
    const analysis::Range start = scalars_.integers.range(fold.start);
    const bool needsGuard = fold.isRemainder && !start.isNonNegative();
    if (!needsGuard && findEdge(id, fold.axis, fold, false)) return true;
    if (op.kind != OpKind::Load || op.isVolatile()) return false;
    if (needsGuard && !startsAtTile(fold.start, shapeOf(id)[fold.axis])) return false;

    std::vector<std::pair<OpId, size_t>> edges;
    const auto cutsOff = [&](OpId access, int axis) {
      const std::optional<size_t> edge = findEdge(access, axis, fold, needsGuard || !start.isWithin(kLargestIndex));
      if (edge) edges.emplace_back(access, *edge);
      return edge.has_value();
    };
    const Values inputs = scalars_.integers.lowBits(fold.limit - fold.start).symbols();
    if (!areLastLanesUnobserved(fn_, structure_, op.result(), fold.axis, inputs, cutsOff)) return false;
    if (needsGuard) {
      conditions.residuals.push_back({isAboveNegatedLimit(out, fold.start, fold.limit), {}});
      for (const auto& [access, edge] : edges) guardedEdges_[access].insert(edge);
    }
    conditions.ends[fold.axis].push_back(clampLimit(scalars_, out, fold.limit) - fold.start);
    return true;
  }

  /// `%` also folds indices at or below -n, which a box cannot do. A kernel that goes on to store such a lane, at that
  /// negative index, is stopped rather than given a wrong value.
  void guardRemainder(OpId id, const Conditions::Edge& edge, Builder& out) {
    const Access access = Access::of(fn_.op(id));
    ValueId isHarmless = isAboveNegatedLimit(out, edge.start, edge.limit);
    for (size_t axis = 0; axis < access.box.size(); ++axis) {
      const ValueId begin = out.binary(OpKind::Max, access.box[axis].begin, out.integer({DType::I64}, 0));
      isHarmless = out.binary(OpKind::Or, isHarmless, out.binary(OpKind::Le, access.box[axis].end, begin));
      const ValueId size = out.integer({DType::I64}, shapeOf(id)[axis]);
      isHarmless = out.binary(OpKind::Or, isHarmless, out.binary(OpKind::Le, size, begin));
    }
    const Shape& shape = fn_.shape(access.mask);
    const ValueId isDead = out.binary(OpKind::Xor, access.mask, out.boolean(true, shape));
    out.create(OpKind::Assert, {out.binary(OpKind::Or, out.broadcast(isHarmless, shape), isDead)}, {},
               AssertAttributes{.text = "an index that is wrapped by `% n` must be above -n"});
  }

  ValueId buildPointer(Builder& out, const Affine& address, int elementSize) {
    const Placed& root = *address.root;
    const Shape shape = joinShapes(fn_, address.tiles(), address.strides.size());
    const auto advance = [&](ValueId pointer, const Polynomial& bytes, ValueId times) {
      const std::optional<Polynomial> elements = bytes.dividedBy(elementSize);
      ValueId index = out.broadcast(scalars_.compute(out, elements.value_or(bytes)), fn_.shape(pointer));
      if (times != kNoValue) index = out.binary(OpKind::Mul, times, index);
      return out.offset(pointer, index, elements ? elementSize : 1);
    };
    ValueId pointer = out.view(advance(root.value, address.uniform, kNoValue), shape, root.axes);
    for (const auto& [tile, factor] : address.residuals) {
      pointer = advance(pointer, factor, out.view(out.cast(tile.value, DType::I64), shape, tile.axes));
    }
    return pointer;
  }

  ValueId buildMask(Builder& out, const Conditions& conditions) {
    const Shape shape = joinShapes(fn_, conditions.residuals, conditions.ends.size());
    ValueId mask = out.boolean(true, shape);
    for (const Placed& tile : conditions.residuals) {
      mask = out.binary(OpKind::And, mask, out.view(tile.value, shape, tile.axes));
    }
    return mask;
  }

  /// The tightest of the bounds, which is `open` if none of them can cut the tile.
  ValueId buildBound(Builder& out, const std::vector<Polynomial>& bounds, OpKind tighter, int64_t open) {
    ValueId tightest = kNoValue;
    for (const Polynomial& bound : bounds) {
      const analysis::Range range = scalars_.integers.range(bound);
      if (tighter == OpKind::Min ? range.low >= open : range.high <= open) continue;
      const ValueId value = scalars_.compute(out, bound);
      tightest = tightest == kNoValue ? value : out.binary(tighter, tightest, value);
    }
    return tightest == kNoValue ? out.integer({DType::I64}, open) : tightest;
  }

  /// Reads the address, and adds to `conditions` the folds that it does without. An axis along which it cannot be made
  /// exact is left in the pointer tile, and the address read again.
  Affine readAddress(OpId id, Conditions& conditions, const Values& begins, Builder& out) {
    const Access access = Access::of(fn_.op(id));
    const Type& tile = fn_.type(access.value);
    Values corner;
    for (const ValueId begin : begins) corner.push_back(out.binary(OpKind::Max, begin, out.integer({DType::I64}, 0)));
    AffineReader::Options options{
        .toleratesWrapping = hasSmallTensors_,
        .elementSize = byteSize(tile.dtype),
        .acceptFold = [&](const Fold& fold) { return acceptFold(id, fold, conditions, out); }};
    while (true) {
      conditions = conditions_.at(id);
      Affine address = AffineReader(scalars_, out, tile.shape, options).readExact(Placed::whole(fn_, access.pointer));
      const AxisSet unserved = anchorAddress(scalars_, out, address, conditions, corner, tile);
      if (unserved == 0) return address;
      options.opaqueAxes |= unserved;
    }
  }

  void rewrite(OpId id, Builder& out) {
    Access access = Access::of(fn_.op(id));
    if (!access.box.empty()) return;
    const Shape& shape = shapeOf(id);
    const int elementSize = byteSize(fn_.dtype(access.value));
    Conditions conditions = conditions_.at(id);
    Values begins;
    for (const std::vector<Polynomial>& bounds : conditions.begins)
      begins.push_back(buildBound(out, bounds, OpKind::Max, 0));
    const Affine address = readAddress(id, conditions, begins, out);

    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Polynomial> stride = address.strides[axis].dividedBy(elementSize);
      if (!stride) return;
      access.box.push_back({scalars_.compute(out, *stride), begins[axis],
                            buildBound(out, conditions.ends[axis], OpKind::Min, shape[axis])});
    }
    access.pointer = buildPointer(out, address, elementSize);
    access.mask = buildMask(out, conditions);
    fn_.op(id).operands = access.operands();
  }

  Function& fn_;
  analysis::Structure structure_;
  Scalars scalars_;
  const bool hasSmallTensors_;
  const int fusedPrograms_;
  std::map<OpId, Conditions> conditions_;
  std::map<OpId, std::set<size_t>> guardedEdges_;
};

}  // namespace

void recoverBoxes(Function& fn, int fusedPrograms) { BoxFinder(fn, fusedPrograms).run(); }

}  // namespace despina::passes

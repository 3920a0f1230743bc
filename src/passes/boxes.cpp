#include "passes/boxes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/access.h"
#include "ir/rewrite.h"
#include "passes/affine.h"
#include "passes/unobserved.h"

namespace despina::passes {

using namespace ir;

namespace {

bool contains(const std::vector<Polynomial>& bounds, const Polynomial& bound) {
  return std::find(bounds.begin(), bounds.end(), bound) != bounds.end();
}

class BoxFinder {
 public:
  explicit BoxFinder(Function& fn) : fn_(fn), structure_(fn), integers_(fn, structure_) {}

  void run() {
    // All masks are read first, since a load's address may depend on the masks of later stores.
    forEachAccess([&](OpId id, Builder& out) {
      conditions_.emplace(id, AffineReader(integers_, out, shapeOf(id)).conditions(fn_.op(id).operands[1]));
    });
    forEachAccess([&](OpId id, Builder& out) { rewrite(id, out); });
    forEachAccess([&](OpId id, Builder& out) { checkMargins(id, out); });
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

  ValueId compute(Builder& out, const Polynomial& polynomial) { return materialize(out, polynomial, &structure_); }

  ValueId isPositive(Builder& out, const Polynomial& polynomial) {
    return out.binary(OpKind::Lt, out.integer({DType::I64}, 0), compute(out, polynomial));
  }

  /// Masks off the folded lanes of the access `id`, if they cannot be observed.
  bool acceptFold(OpId id, const Fold& fold, Conditions& conditions, Builder& out) {
    const Op& op = fn_.op(id);
    if (!fold.margin && contains(conditions.ends[fold.axis], fold.end)) return true;
    if (op.kind != OpKind::Load || op.attributes.isVolatile) return false;
    const auto endsAt = [&](OpId access, int axis, const Polynomial& end) {
      const auto found = conditions_.find(access);
      return found != conditions_.end() && contains(found->second.ends[axis], end);
    };
    const auto accesses = findMaskingAccesses(fn_, structure_, op.result(), fold.axis, fold.end, endsAt);
    if (!accesses) return false;
    if (fold.margin) {
      const auto reaches = [&](OpId access) { return isVisible(*fold.margin, access); };
      if (!std::all_of(accesses->begin(), accesses->end(), reaches)) return false;
      conditions.residuals.push_back({isPositive(out, *fold.margin), {}});
      for (const OpId access : *accesses) margins_[access].push_back(*fold.margin);
    }
    conditions.ends[fold.axis].push_back(fold.end);
    return true;
  }

  /// Whether the access's own bounds already mention all that the polynomial needs.
  bool isVisible(const Polynomial& polynomial, OpId access) const {
    Values symbols = polynomial.symbols();
    for (const std::vector<Polynomial>& ends : conditions_.at(access).ends) {
      for (const Polynomial& end : ends) std::erase_if(symbols, [&](ValueId symbol) { return end.mentions(symbol); });
    }
    return symbols.empty();
  }

  /// `%` also folds indices at or below -n, which a box cannot do. A kernel that goes on to store such a lane is
  /// stopped, rather than given a wrong value.
  void checkMargins(OpId id, Builder& out) {
    for (const Polynomial& margin : margins_[id]) {
      const Access access = Access::of(fn_.op(id));
      ValueId isHarmless = isPositive(out, margin);
      for (const Access::Axis& axis : access.box) {
        isHarmless = out.binary(OpKind::Or, isHarmless, out.binary(OpKind::Le, axis.end, out.integer({DType::I64}, 0)));
      }
      out.create(OpKind::Assert, {isHarmless}, {}, {.text = "an index that is wrapped by `% n` must be above -n"});
    }
  }

  /// The smallest shape of the access's rank that holds all of the tiles; a scalar's if there are only scalars.
  Shape joinShapes(const std::vector<Placed>& tiles, size_t rank) const {
    Shape shape;
    for (const Placed& tile : tiles) {
      for (size_t i = 0; i < tile.axes.size(); ++i) {
        shape.resize(rank, 1);
        shape[tile.axes[i]] = std::max(shape[tile.axes[i]], fn_.shape(tile.value)[i]);
      }
    }
    return shape;
  }

  ValueId buildPointer(Builder& out, const Affine& address, int elementSize) {
    const Placed& root = *address.root;
    std::vector<Placed> tiles{root};
    for (const Affine::Residual& residual : address.residuals) tiles.push_back(residual.tile);
    const Shape shape = joinShapes(tiles, address.strides.size());

    const auto advance = [&](ValueId pointer, const Polynomial& bytes, ValueId times) {
      const std::optional<Polynomial> elements = bytes.dividedBy(elementSize);
      ValueId index = out.broadcast(compute(out, elements.value_or(bytes)), fn_.shape(pointer));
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
    const Shape shape = joinShapes(conditions.residuals, conditions.ends.size());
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
      const analysis::Range range = integers_.range(bound);
      if (tighter == OpKind::Min ? range.low >= open : range.high <= open) continue;
      const ValueId value = compute(out, bound);
      tightest = tightest == kNoValue ? value : out.binary(tighter, tightest, value);
    }
    return tightest == kNoValue ? out.integer({DType::I64}, open) : tightest;
  }

  void rewrite(OpId id, Builder& out) {
    Access access = Access::of(fn_.op(id));
    if (!access.box.empty()) return;
    const Shape& shape = shapeOf(id);
    const int elementSize = byteSize(fn_.dtype(access.value));
    Conditions conditions = conditions_.at(id);
    const auto onFold = [&](const Fold& fold) { return acceptFold(id, fold, conditions, out); };
    const Affine address = AffineReader(integers_, out, shape, onFold).address(access.pointer);

    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Polynomial> stride = address.strides[axis].dividedBy(elementSize);
      if (!stride) return;
      access.box.push_back({compute(out, *stride), buildBound(out, conditions.begins[axis], OpKind::Max, 0),
                            buildBound(out, conditions.ends[axis], OpKind::Min, shape[axis])});
    }
    access.pointer = buildPointer(out, address, elementSize);
    access.mask = buildMask(out, conditions);
    fn_.op(id).operands = access.operands();
  }

  Function& fn_;
  analysis::Structure structure_;
  analysis::Integers integers_;
  std::map<OpId, Conditions> conditions_;
  std::map<OpId, std::vector<Polynomial>> margins_;
};

}  // namespace

void recoverBoxes(Function& fn) { BoxFinder(fn).run(); }

}  // namespace despina::passes

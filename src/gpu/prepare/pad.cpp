#include "gpu/prepare/pad.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/access.h"
#include "ir/cases.h"
#include "ir/combiner.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

class Padder {
 public:
  explicit Padder(Function& fn) : fn_(fn) {
    for (uint32_t i = 0; i < fn.valueCount(); ++i) {
      Type type = fn.type(ValueId{i});
      trueShapes_[ValueId{i}] = type.shape;
      for (int64_t& size : type.shape) size = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
      fn.setType(ValueId{i}, std::move(type));
    }
  }

  void pad(OpId id, Builder& out) {
    Op& op = fn_.op(id);
    if (op.kind == OpKind::Print) return recordSizes(op);
    const auto padded = [&](ValueId value) { return isPadded(value); };
    if (std::none_of(op.operands.begin(), op.operands.end(), padded) &&
        std::none_of(op.results.begin(), op.results.end(), padded))
      return;
    switch (op.kind) {
      case DESPINA_FAMILY(Memory): return padAccess(op, out);
      case DESPINA_ELEMENTWISE:
        if (op.kind == OpKind::Hint) forward(op, op.source());
        return;
      case OpKind::Reshape: return padReshape(op, out);
      case OpKind::Scan:
      case OpKind::Reduce: return padCollective(id, out);
      case OpKind::Histogram:
        op.operands = {out.select(isReal(out, op.source()), op.source(), out.integer(fn_.type(op.source()), -1))};
        return;
      case OpKind::Dot:
        for (const int side : {0, 1}) {
          const ValueId operand = op.operands[side];
          const int depthAxis = fn_.type(operand).rank() - 1 - side;
          if (!isPadded(operand, depthAxis) || isZeroFilled(operand)) continue;
          op.operands[side] = out.select(isReal(out, operand, depthAxis), operand, out.constant(fn_.type(operand), 0));
        }
        return;
      case OpKind::Assert:
        op.operands = {
            out.select(isReal(out, op.condition()), op.condition(), out.boolean(true, fn_.shape(op.condition())))};
        return;
      // These need nothing more than their larger shapes.
      case DESPINA_FAMILY(Source):
      case OpKind::View:
      case OpKind::Join:
      case OpKind::Split:
      case OpKind::Gather:
      case OpKind::InlineAsm:
      case DESPINA_FAMILY(Control):
      case OpKind::Print:
      case OpKind::Assume:
      case OpKind::Barrier:
      case DESPINA_FAMILY(Schedule): return;
    }
  }

 private:
  bool isPadded(ValueId value) const { return trueShapes_[value] != fn_.shape(value); }
  bool isPadded(ValueId value, int axis) const { return trueShapes_[value][axis] != fn_.shape(value)[axis]; }

  bool isZeroFilled(ValueId value) const {
    const Op* load = fn_.definer(value, OpKind::Load);
    return load && fn_.constantBits(load->value()) == 0;
  }

  static ValueId coordinates(Builder& out, const Shape& shape, int axis) {
    return out.view(out.iota(shape[axis]), shape, {axis});
  }

  /// Which elements lie within the true size of an axis, or of all axes.
  ValueId isReal(Builder& out, ValueId value, int onlyAxis = -1) {
    const Shape& shape = fn_.shape(value);
    ValueId all = out.boolean(true, shape);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (!isPadded(value, axis) || (onlyAxis >= 0 && axis != onlyAxis)) continue;
      const ValueId size = out.integer({DType::I32, shape}, trueShapes_[value][axis]);
      all = out.binary(OpKind::And, all, out.binary(OpKind::Lt, coordinates(out, shape, axis), size));
    }
    return all;
  }

  void recordSizes(Op& print) {
    std::vector<int>& sizes = print.attributes.as<PrintAttributes>().axes;
    for (const ValueId operand : print.operands) {
      for (const int64_t size : trueShapes_[operand]) sizes.push_back(static_cast<int>(size));
    }
  }

  void padAccess(Op& op, Builder& out) {
    Access access = Access::of(op);
    if (access.box.empty()) {
      op.operands[1] = out.binary(OpKind::And, access.mask, isReal(out, access.value));
      return;
    }
    for (int axis = 0; axis < access.box.size(); ++axis) {
      if (!isPadded(access.value, axis)) continue;
      access.box[axis].end =
          out.binary(OpKind::Min, access.box[axis].end, out.integer({DType::I64}, trueShapes_[access.value][axis]));
    }
    op.operands = access.operands();
  }

  /// Each element looks up the one with its true row-major position.
  void padReshape(Op& op, Builder& out) {
    const auto withoutOnes = [](Shape shape) { return std::erase(shape, 1), shape; };
    const Shape& from = trueShapes_[op.source()];
    const Shape& to = trueShapes_[op.result()];
    if (withoutOnes(from) == withoutOnes(to)) return;

    const Shape& shape = fn_.shape(op.result());
    const auto by = [&](OpKind kind, ValueId value, int64_t n) {
      return out.binary(kind, value, out.integer({DType::I32, shape}, n));
    };
    ValueId position = out.integer({DType::I32, shape}, 0);
    for (int axis = 0; axis < to.size(); ++axis) {
      position = out.binary(OpKind::Add, by(OpKind::Mul, position, to[axis]), coordinates(out, shape, axis));
    }
    ValueId index = out.integer({DType::I32, shape}, 0);
    int64_t stride = 1;
    for (size_t axis = from.size(); axis-- > 0; stride *= fn_.shape(op.source())[axis]) {
      index = out.binary(OpKind::Add, index, by(OpKind::Mul, by(OpKind::Rem, position, from[axis]), stride));
      position = by(OpKind::Div, position, from[axis]);
    }
    const Values flat{out.reshape(op.source(), {stride}), out.reshape(index, {elementCount(shape)})};
    op.operands[0] = out.emit(OpKind::Gather, flat, {fn_.dtype(op.result()), {elementCount(shape)}});
  }

  void padCollective(OpId id, Builder& out) {
    Op& op = fn_.op(id);
    const ValueId first = op.operands[0];
    if (!isPadded(first, op.axis()) || (op.kind == OpKind::Scan && !op.isReversed())) return;
    const ValueId real = isReal(out, first, op.axis());
    if (const std::optional<OpKind> simple = simpleCombiner(fn_, op)) {
      op.operands[0] = out.select(real, first, out.constant(fn_.type(first), identityOf(*simple, fn_.dtype(first))));
      return;
    }

    // With no identity to fill in, a flag travels along that says which values count.
    const BlockId region = op.regions[0];
    const size_t count = op.operands.size();
    const ValueId hasLeft = fn_.addArgument(region, {DType::I1});
    Values& arguments = fn_.block(region).arguments;
    std::rotate(arguments.begin() + static_cast<int>(count), arguments.end() - 1, arguments.end());
    const ValueId hasRight = fn_.addArgument(region, {DType::I1});
    Values combined = fn_.yielded(region);
    fn_.block(region).ops.pop_back();
    Builder inside = out.at(region);
    for (size_t i = 0; i < count; ++i) {
      combined[i] =
          inside.select(hasLeft, inside.select(hasRight, combined[i], arguments[i]), arguments[count + 1 + i]);
    }
    combined.push_back(inside.binary(OpKind::Or, hasLeft, hasRight));
    inside.yield(combined);
    op.operands.push_back(real);
    fn_.addResult(id, fn_.type(op.result()).with(DType::I1));
  }

  Function& fn_;
  IdMap<ValueId, Shape> trueShapes_;
};

}  // namespace

void padToPowersOfTwo(Function& fn) {
  Padder padder(fn);
  forEachOp(fn, [&](OpId id, Builder& out) { padder.pad(id, out); });
}

}  // namespace despina::gpu

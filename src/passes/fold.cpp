#include "passes/fold.h"

#include <algorithm>
#include <bit>

#include "analysis/range.h"
#include "ir/compute.h"
#include "ir/element.h"

namespace despina::passes {

using namespace ir;

namespace {

using Folded = std::optional<ValueId>;

class Folder {
 public:
  Folder(const Function& fn, const Op& op, Emitter& out) : fn_(fn), op_(op), type_(fn.type(op.result())), out_(out) {}

  Folded run() {
    if (op_.kind == OpKind::View) return foldView();
    if (op_.kind == OpKind::Reshape) return foldReshape();
    if (op_.kind == OpKind::Iota && type_.shape[0] == 1) return constant(0);
    if (!isElementwise(op_.kind) || op_.operands.empty()) return std::nullopt;
    if (const Folded folded = foldConstants()) return folded;
    if (const Folded folded = foldIdentity()) return folded;
    return sinkViews();
  }

 private:
  ValueId operand(int i) const { return op_.operands[i]; }
  ValueId constant(uint64_t bits) { return out_.emit(OpKind::Constant, {}, type_, ConstantAttributes{.bits = bits}); }
  bool is(int i, uint64_t bits) const { return fn_.constantBits(operand(i)) == bits; }

  ValueId view(ValueId value, const Shape& shape, std::vector<int> axes) {
    return out_.emit(OpKind::View, {value}, {fn_.dtype(value), shape}, ViewAttributes{.axes = std::move(axes)});
  }

  Folded foldView() {
    const std::vector<int>& axes = op_.axes();
    if (fn_.type(operand(0)) == type_ && std::is_sorted(axes.begin(), axes.end())) return operand(0);
    if (const auto bits = fn_.constantBits(operand(0))) return constant(*bits);
    const Op* inner = fn_.definer(operand(0), OpKind::View);
    if (!inner) return std::nullopt;
    std::vector<int> composed = inner->axes();
    for (int& axis : composed) axis = axes[axis];
    return view(inner->operands[0], type_.shape, std::move(composed));
  }

  Folded foldReshape() {
    const Shape& from = fn_.shape(operand(0));
    if (const auto bits = fn_.constantBits(operand(0))) return constant(*bits);
    if (const Op* inner = fn_.definer(operand(0), OpKind::Reshape)) {
      return out_.emit(OpKind::Reshape, inner->operands, type_, {});
    }
    if (const Op* inner = fn_.definer(operand(0), OpKind::View); inner && inner->axes().empty()) {
      return view(inner->operands[0], type_.shape, {});
    }
    // A reshape that only inserts axes of size 1 is a view.
    std::vector<int> axes;
    for (int axis = 0; axis < type_.rank() && axes.size() < from.size(); ++axis) {
      if (type_.shape[axis] == from[axes.size()]) axes.push_back(axis);
    }
    return axes.size() == from.size() ? Folded(view(operand(0), type_.shape, std::move(axes))) : std::nullopt;
  }

  Folded foldConstants() {
    std::vector<uint64_t> bits;
    for (const ValueId each : op_.operands) {
      const std::optional<uint64_t> known = fn_.constantBits(each);
      if (!known) return std::nullopt;
      bits.push_back(*known);
    }
    const std::optional<uint64_t> result = computeElement(fn_, op_, bits);
    return result ? Folded(constant(*result)) : std::nullopt;
  }

  /// For a commutative operation: the other operand, if one is the constant `bits`.
  Folded besides(uint64_t bits) const { return is(1, bits) ? operand(0) : is(0, bits) ? Folded(operand(1)) : Folded(); }

  Folded foldIdentity() {
    switch (op_.kind) {
      case OpKind::Select:
        if (is(0, 1) || operand(1) == operand(2)) return operand(1);
        return is(0, 0) ? Folded(operand(2)) : std::nullopt;
      case OpKind::Offset: return is(1, 0) ? Folded(operand(0)) : std::nullopt;
      case OpKind::Cast: return foldCast();
      case OpKind::Bitcast:
        if (fn_.dtype(operand(0)) == type_.dtype) return operand(0);
        if (const Op* inner = fn_.definer(operand(0), OpKind::Bitcast)) {
          return out_.emit(OpKind::Bitcast, inner->operands, type_, {});
        }
        return std::nullopt;
      default: break;
    }
    if (info(op_.kind).family == Family::Comparison) return narrowComparison();
    if (isInteger(type_.dtype)) return foldIntegerIdentity();
    if (op_.kind == OpKind::Div) return is(1, encodeFloat(type_.dtype, 1)) ? Folded(operand(0)) : std::nullopt;
    return op_.kind == OpKind::Mul ? besides(encodeFloat(type_.dtype, 1)) : std::nullopt;
  }

  Folded foldIntegerIdentity() {
    const uint64_t ones = encodeInteger(type_.dtype, -1);
    switch (op_.kind) {
      case OpKind::Add: return besides(0);
      case OpKind::Mul: return besides(0) ? constant(0) : besides(1);
      case OpKind::Div: return is(1, 1) ? Folded(operand(0)) : std::nullopt;
      case OpKind::Rem: return is(1, 1) ? Folded(constant(0)) : std::nullopt;
      case OpKind::Sub: return foldDifference();
      case OpKind::Shl:
      case OpKind::Shr: return is(1, 0) ? Folded(operand(0)) : std::nullopt;
      case OpKind::And: return besides(0) ? constant(0) : operand(0) == operand(1) ? operand(0) : besides(ones);
      case OpKind::Or: return besides(ones) ? constant(ones) : operand(0) == operand(1) ? operand(0) : besides(0);
      case OpKind::Xor:
        if (const Folded inverted = besides(ones)) return invertComparison(*inverted);
        return besides(0);
      default: return std::nullopt;
    }
  }

  Folded foldDifference() {
    if (operand(0) == operand(1)) return constant(0);
    if (const Op* sum = fn_.definer(operand(0), OpKind::Add)) {
      if (sum->operands[0] == operand(1)) return sum->operands[1];
      if (sum->operands[1] == operand(1)) return sum->operands[0];
    }
    return is(1, 0) ? Folded(operand(0)) : std::nullopt;
  }

  Folded invertComparison(ValueId value) {
    const Op* inner = fn_.definer(value);
    if (!inner || (inner->kind != OpKind::Lt && inner->kind != OpKind::Le)) return std::nullopt;
    if (isFloat(fn_.dtype(inner->operands[0]))) return std::nullopt;
    const OpKind opposite = inner->kind == OpKind::Lt ? OpKind::Le : OpKind::Lt;
    return out_.emit(opposite, {inner->operands[1], inner->operands[0]}, type_, {});
  }

  /// What `value` was before it was extended to a type that holds all its values.
  Folded beforeExtension(ValueId value) const {
    const Op* cast = fn_.definer(value, OpKind::Cast);
    if (!cast) return std::nullopt;
    const DType from = fn_.dtype(cast->operands[0]);
    const DType to = fn_.dtype(value);
    const bool keepsValue =
        isFloat(from) ? isFloat(to) && bitWidth(to) >= 32 : isInteger(to) && (isSigned(to) || !isSigned(from));
    return keepsValue && bitWidth(from) < bitWidth(to) ? Folded(cast->operands[0]) : std::nullopt;
  }

  Folded foldCast() {
    if (fn_.dtype(operand(0)) == type_.dtype) return operand(0);
    if (const Op* choice = fn_.definer(operand(0), OpKind::Select); choice && type_.dtype == DType::I1) {
      const bool isTruth = fn_.constantInteger(choice->ifTrue()) == 1 && fn_.constantInteger(choice->ifFalse()) == 0;
      if (isTruth) return choice->condition();
    }
    const Folded source = beforeExtension(operand(0));
    if (!source || (isFloat(fn_.dtype(*source)) && fn_.dtype(*source) != type_.dtype)) return std::nullopt;
    return out_.emit(OpKind::Cast, {*source}, type_, op_.attributes);
  }

  Folded narrowComparison() {
    const Folded left = beforeExtension(operand(0));
    const Folded right = beforeExtension(operand(1));
    if (!left && !right) return std::nullopt;
    const Type& narrow = fn_.type(left ? *left : *right);
    if (!isInteger(narrow.dtype) || narrow.dtype == DType::I1) return std::nullopt;
    Values operands;
    for (const Folded& side : {left, right}) {
      const std::optional<int64_t> value = fn_.constantInteger(operand(static_cast<int>(operands.size())));
      if (side && fn_.type(*side) == narrow) {
        operands.push_back(*side);
      } else if (value && analysis::Range{*value, *value}.fits(narrow.dtype)) {
        operands.push_back(
            out_.emit(OpKind::Constant, {}, narrow, ConstantAttributes{.bits = encodeInteger(narrow.dtype, *value)}));
      } else {
        return std::nullopt;
      }
    }
    return out_.emit(op_.kind, std::move(operands), type_, {});
  }

  /// op(view(a), view(b)) becomes view(op(a, b)), on just the axes that a or b has.
  Folded sinkViews() {
    if (op_.kind == OpKind::Hint || type_.isScalar()) return std::nullopt;
    Shape sizes(type_.rank(), 0);  // 0 where no operand has the axis
    for (const ValueId each : op_.operands) {
      if (fn_.constantBits(each)) continue;
      const Op* inner = fn_.definer(each, OpKind::View);
      if (!inner) return std::nullopt;
      const std::vector<int>& axes = inner->axes();
      for (size_t i = 0; i < axes.size(); ++i)
        sizes[axes[i]] = std::max(sizes[axes[i]], fn_.shape(inner->operands[0])[i]);
    }
    if (sizes == type_.shape) return std::nullopt;

    Shape small;
    std::vector<int> kept;
    std::vector<int> position(type_.rank());
    for (int axis = 0; axis < type_.rank(); ++axis) {
      if (sizes[axis] == 0) continue;
      position[axis] = static_cast<int>(small.size());
      small.push_back(sizes[axis]);
      kept.push_back(axis);
    }
    Values operands;
    for (const ValueId each : op_.operands) {
      const Op& inner = *fn_.definer(each);
      Attributes attributes = inner.attributes;
      if (inner.kind == OpKind::View) {
        for (int& axis : attributes.as<ViewAttributes>().axes) axis = position[axis];
      }
      operands.push_back(out_.emit(inner.kind, inner.operands, {fn_.dtype(each), small}, std::move(attributes)));
    }
    return view(out_.emit(op_.kind, std::move(operands), {type_.dtype, small}, op_.attributes), type_.shape, kept);
  }

  const Function& fn_;
  const Op& op_;
  const Type& type_;
  Emitter& out_;
};

}  // namespace

std::optional<ValueId> fold(const Function& fn, const Op& op, Emitter& out) { return Folder(fn, op, out).run(); }

}  // namespace despina::passes

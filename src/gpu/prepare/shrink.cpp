#include "gpu/prepare/shrink.h"

#include <map>
#include <utility>

#include "ir/builder.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Works on one loop. A tile's *slice* has size 1 along each axis that makes no difference to its elements.
class Shrinker {
 public:
  Shrinker(Function& fn, OpId loop) : fn_(fn), loop_(loop), body_(fn.op(loop).regions[0]) {}

  /// Gives the operations that must follow the loop.
  std::vector<OpId> run(Builder& before) {
    const Channels<Values> channels = channelsOf(fn_, loop_);
    const size_t count = fn_.op(loop_).results.size();
    for (size_t i = 0; i < count; ++i)
      carried_[channels.arguments[0][i]] = Shape(fn_.shape(channels.arguments[0][i]).size(), 1);
    while (growCarriedSlices(channels)) shapes_.clear();
    std::erase_if(carried_, [&](const auto& each) { return each.second == fn_.shape(each.first); });
    if (carried_.empty()) return {};

    std::vector<OpId> ops = std::exchange(fn_.block(body_).ops, {});
    Builder inside = before.at(body_);
    Builder after = before.at(fn_.addBlock());
    std::vector<size_t> shrunk;
    for (size_t i = 0; i < count; ++i) {
      const ValueId argument = channels.arguments[0][i];
      if (!carried_.contains(argument)) continue;
      shrunk.push_back(i);
      const Type type{fn_.dtype(argument), carried_[argument]};
      const ValueId initial = before.broadcast(slice(before, channels.sources[0][i]), type.shape);
      fn_.op(loop_).operands.push_back(initial);
      slices_[argument] = fn_.addArgument(body_, type);
      replacements_[argument] = inside.broadcast(slices_[argument], fn_.shape(argument));
      const ValueId result = fn_.addResult(loop_, type);
      replacements_[fn_.op(loop_).results[i]] = after.broadcast(result, fn_.shape(argument));
    }
    for (size_t k = 0; k + 1 < ops.size(); ++k) inside.append(ops[k]);
    for (const size_t i : shrunk) {
      const ValueId next = slice(inside, fn_.op(ops.back()).operands[i]);
      const ValueId fitted = inside.broadcast(next, carried_[fn_.block(body_).arguments[i + 1]]);
      fn_.op(ops.back()).operands.push_back(fitted);
    }
    inside.append(ops.back());
    for (auto i = shrunk.rbegin(); i != shrunk.rend(); ++i) eraseChannel(fn_, loop_, *i);
    return fn_.block(after.block).ops;
  }

  /// For the loop's arguments and results that are gone.
  const std::map<ValueId, ValueId>& replacements() const { return replacements_; }

 private:
  static bool grow(Shape& shape, const Shape& other) {
    const Shape before = shape;
    for (size_t axis = 0; axis < other.size(); ++axis) shape[axis] = std::max(shape[axis], other[axis]);
    return shape != before;
  }

  bool growCarriedSlices(const Channels<Values>& channels) {
    bool hasGrown = false;
    for (size_t i = 0; i < fn_.op(loop_).results.size(); ++i) {
      for (const auto& source : channels.sources)
        hasGrown |= grow(carried_[channels.arguments[0][i]], sliceShape(source[i]));
    }
    return hasGrown;
  }

  Shape sliceShape(ValueId value) {
    if (const auto found = carried_.find(value); found != carried_.end()) return found->second;
    if (const auto found = shapes_.find(value); found != shapes_.end()) return found->second;
    const Op* op = fn_.definer(value);
    Shape shape(fn_.shape(value).size(), 1);
    if (op && op->kind == OpKind::View) {
      for (size_t axis = 0; axis < op->axes().size(); ++axis) shape[op->axes()[axis]] = fn_.shape(op->source())[axis];
    } else if (op && op->kind != OpKind::Hint && (op->kind == OpKind::Constant || isElementwise(op->kind))) {
      for (const ValueId operand : op->operands) grow(shape, sliceShape(operand));
    } else {
      shape = fn_.shape(value);
    }
    return shapes_[value] = shape;
  }

  ValueId slice(Builder& out, ValueId value) {
    if (const auto found = slices_.find(value); found != slices_.end()) return found->second;
    const Shape shape = sliceShape(value);
    if (shape == fn_.shape(value)) return value;
    const Op op = *fn_.definer(value);
    Values operands = op.operands;
    if (op.kind != OpKind::View) {
      for (ValueId& operand : operands) operand = out.broadcast(slice(out, operand), shape);
    }
    return slices_[value] = out.emit(op.kind, operands, {fn_.dtype(value), shape}, op.attributes);
  }

  Function& fn_;
  OpId loop_;
  BlockId body_;
  /// The shapes of slices: of the loop's arguments, which only grow, and of what is computed from those.
  std::map<ValueId, Shape> carried_;
  std::map<ValueId, Shape> shapes_;
  std::map<ValueId, ValueId> slices_;
  std::map<ValueId, ValueId> replacements_;
};

void shrinkIn(Function& fn, BlockId block, std::map<ValueId, ValueId>& replacements) {
  for (const OpId id : std::exchange(fn.block(block).ops, {})) {
    for (const BlockId region : fn.op(id).regions) shrinkIn(fn, region, replacements);
    Builder out(fn, block, fn.op(id).location);
    std::vector<OpId> after;
    if (fn.op(id).kind == OpKind::For) {
      Shrinker shrinker(fn, id);
      after = shrinker.run(out);
      replacements.insert(shrinker.replacements().begin(), shrinker.replacements().end());
    }
    out.append(id);
    for (const OpId each : after) out.append(each);
  }
}

}  // namespace

void shrinkCarriedTiles(Function& fn) {
  std::map<ValueId, ValueId> replacements;
  shrinkIn(fn, Function::body(), replacements);
  fn.walk(Function::body(), [&](OpId id) {
    for (ValueId& operand : fn.op(id).operands) {
      if (const auto found = replacements.find(operand); found != replacements.end()) operand = found->second;
    }
  });
}

}  // namespace despina::gpu

#include "cpu/plan/deepen.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/integers.h"
#include "analysis/spans.h"
#include "cpu/plan/order.h"
#include "ir/access.h"
#include "ir/builder.h"

namespace despina::cpu {

using namespace ir;
using analysis::Polynomial;

namespace {

/// Deep enough to hide the loading and storing of sums, yet a panel of B fits the first-level cache, and the operands
/// of two steps the second.
constexpr int64_t kWantedDepth = 128;
constexpr int64_t kMaxOperandElements = int64_t{96} * 1024;

class Deepener {
 public:
  Deepener(Function& fn, const analysis::Structure& structure, analysis::Integers& integers, bool hasSmallTensors,
           OpId loop)
      : fn_(fn),
        structure_(structure),
        integers_(integers),
        hasSmallTensors_(hasSmallTensors),
        loop_(loop),
        body_(fn.op(loop).regions[0]),
        counter_(fn.block(body_).arguments[0]) {}

  /// How many steps can become one.
  int64_t findFactor(const Target& target) {
    const Values& arguments = fn_.block(body_).arguments;
    for (size_t i = 1; i < arguments.size(); ++i) {
      if (!accumulates(arguments[i], fn_.yielded(body_)[i - 1])) return 1;
    }
    if (dots_.empty() || !std::all_of(fn_.block(body_).ops.begin(), fn_.block(body_).ops.end(),
                                      [&](OpId id) { return isAccountedFor(id); })) {
      return 1;
    }
    int64_t elements = 0;
    for (const auto& [tile, axis] : depthAxes_) {
      if (fn_.definer(tile, OpKind::Load)) elements += fn_.type(tile).elementCount();
    }
    // Where narrow operands are multiplied as they are, more of them fit the same caches.
    const DType operands = fn_.dtype(fn_.op(dots_[0]).operands[0]);
    const int scale =
        target.multipliesTilesOf(operands) || target.multipliesGroupsOf(operands) ? 4 / byteSize(operands) : 1;
    const int64_t factor = std::min(scale * kWantedDepth / depth_, scale * kMaxOperandElements / elements);
    return std::min(factor, fn_.constantInteger(fn_.op(loop_).operands[0]).value_or(factor));
  }

  /// `before` inserts in front of the loop.
  void merge(int64_t factor, Builder before) {
    ValueId& count = fn_.op(loop_).operands[0];
    const Type wide{DType::I64};
    const ValueId steps = before.cast(count, DType::I64);
    const ValueId rounded = before.binary(OpKind::Add, steps, before.integer(wide, factor - 1));
    count = before.cast(before.binary(OpKind::Div, rounded, before.integer(wide, factor)), fn_.dtype(count));

    const std::vector<OpId> ops = std::exchange(fn_.block(body_).ops, {});
    Builder out = before.at(body_);
    const ValueId step = out.binary(OpKind::Mul, counter_, out.integer(fn_.type(counter_), factor));
    const ValueId stepsLeft = out.binary(OpKind::Sub, steps, out.cast(step, DType::I64));
    const ValueId depthLeft = out.binary(OpKind::Mul, stepsLeft, out.integer(wide, depth_));
    for (const OpId id : ops) {
      Op& op = fn_.op(id);
      std::replace(op.operands.begin(), op.operands.end(), counter_, step);
      if (const auto found = op.results.empty() ? depthAxes_.end() : depthAxes_.find(op.result());
          found != depthAxes_.end()) {
        Type type = fn_.type(op.result());
        type.shape[found->second] *= factor;
        fn_.setType(op.result(), type);
        if (op.kind == OpKind::Load) extendLoad(op, found->second, depthLeft, out);
      }
      out.append(id);
    }
  }

 private:
  enum class Bits : uint8_t { Low, All };

  bool isInvariant(ValueId value) const { return !structure_.isWithin(value, loop_); }

  /// Whether `sum` only ever has products added to it on its way to `next`.
  bool accumulates(ValueId sum, ValueId next) {
    while (structure_.uses(sum).size() == 1) {
      if (sum == next) return true;
      const analysis::Use use = structure_.uses(sum)[0];
      const Op& dot = fn_.op(use.op);
      if (dot.kind != OpKind::Dot || use.operand != 2 || fn_.type(sum).rank() != 2) return false;
      if (depth_ == 0) depth_ = fn_.shape(dot.operands[0])[1];
      if (!streams(dot.operands[0], 1) || !streams(dot.operands[1], 0)) return false;
      dots_.push_back(use.op);
      sum = dot.result();
    }
    return false;
  }

  /// Whether each step's tile carries on along `axis` from where the last one's ended.
  bool streams(ValueId tile, int axis) {
    const Op* op = fn_.definer(tile);
    if (!op || isInvariant(tile) || fn_.type(tile).rank() != 2 || fn_.shape(tile)[axis] != depth_) return false;
    if (depthAxes_.emplace(tile, axis).first->second != axis) return false;
    if (op->kind == OpKind::Cast) return streams(op->operands[0], axis);
    if (op->kind == OpKind::View) {
      const ValueId source = op->operands[0];
      return fn_.type(source).elementCount() == fn_.type(tile).elementCount() && op->axes() == std::vector{1, 0} &&
             streams(source, 1 - axis);
    }
    return op->kind == OpKind::Load && !op->isVolatile() && loadStreams(Access::of(*op), axis);
  }

  bool loadStreams(const Access& access, int axis) {
    if (access.box.empty() || fn_.constantBits(access.value) != 0 || !isInvariant(access.mask)) return false;
    for (const ValueId part : {access.pointer, access.mask}) {
      if (!fn_.type(part).isScalar() && fn_.shape(part)[axis] != 1) return false;
    }
    const Access::Axis& along = access.box[axis];
    const Access::Axis& across = access.box[1 - axis];
    for (const ValueId fixed : {along.stride, across.stride, across.begin, across.end}) {
      if (!isInvariant(fixed)) return false;
    }
    const Polynomial advance = integers_.exact(along.stride) * (depth_ * byteSize(fn_.dtype(access.value)));
    // Neighbours in a small tensor are less than 2^31 apart, so the low 32 bits of their distance settle it.
    const bool continues = hasSmallTensors_ ? slopeOf(access.pointer, Bits::Low) == integers_.lowBits(advance)
                                            : slopeOf(access.pointer, Bits::All) == advance;
    return continues && fn_.constantInteger(along.begin) == 0 &&
           (isOpen(along.end) || slopeOf(along.end, Bits::All) == Polynomial(-depth_));
  }

  bool isOpen(ValueId end) const { return fn_.constantInteger(end) >= depth_; }

  /// How much every element grows in one step.
  std::optional<Polynomial> slopeOf(ValueId value, Bits bits) {
    if (isInvariant(value)) return Polynomial(0);
    if (fn_.type(value).isScalar()) {
      const Polynomial polynomial =
          bits == Bits::Low ? integers_.lowBits(integers_.exact(value)) : integers_.exact(value);
      const Values symbols = polynomial.symbols();
      const auto isPlain = [&](ValueId symbol) { return symbol == counter_ || isInvariant(symbol); };
      return std::all_of(symbols.begin(), symbols.end(), isPlain) ? polynomial.slopeIn(counter_) : std::nullopt;
    }
    const Op* op = fn_.definer(value);
    const bool follows =
        op && (op->kind == OpKind::View || (op->kind == OpKind::Offset && isInvariant(op->operands[1])));
    return follows ? slopeOf(op->operands[0], bits) : std::nullopt;
  }

  /// Whether the operation is one that was traced, or works out addresses for those.
  bool isAccountedFor(OpId id) const {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::Yield || std::find(dots_.begin(), dots_.end(), id) != dots_.end()) return true;
    if (op.results.size() == 1 && depthAxes_.contains(op.result())) return true;
    const auto isTraced = [&](ValueId operand) { return depthAxes_.contains(operand); };
    return op.regions.empty() && !fn_.hasEffects(id) && std::none_of(op.operands.begin(), op.operands.end(), isTraced);
  }

  void extendLoad(Op& load, int axis, ValueId depthLeft, Builder& out) const {
    Access access = Access::of(load);
    ValueId& end = access.box[axis].end;
    end = isOpen(end) ? depthLeft : out.binary(OpKind::Min, end, depthLeft);
    access.value = out.constant(fn_.type(load.result()), 0);
    load.operands = access.operands();
  }

  Function& fn_;
  const analysis::Structure& structure_;
  analysis::Integers& integers_;
  const bool hasSmallTensors_;
  const OpId loop_;
  const BlockId body_;
  const ValueId counter_;
  int64_t depth_ = 0;
  std::vector<OpId> dots_;
  std::map<ValueId, int> depthAxes_;
};

}  // namespace

void deepenProducts(Function& fn, const Target& target) {
  const analysis::Structure structure(fn);
  analysis::Integers integers(fn, structure);
  const bool hasSmallTensors = analysis::hasSmallTensors(fn);
  // Every loop is judged before any is changed, while the analyses still hold.
  std::vector<std::tuple<OpId, Deepener, int64_t>> merges;
  fn.walk(Function::body(), [&](OpId id) {
    if (fn.op(id).kind != OpKind::For) return;
    Deepener deepener(fn, structure, integers, hasSmallTensors, id);
    if (const int64_t factor = deepener.findFactor(target); factor > 1)
      merges.emplace_back(id, std::move(deepener), factor);
  });
  for (auto& [loop, deepener, factor] : merges) {
    Builder out(fn, structure.blockOf(loop), fn.op(loop).location);
    for (const OpId id : std::exchange(fn.block(out.block).ops, {})) {
      if (id == loop) deepener.merge(factor, out);
      out.append(id);
    }
  }
}

}  // namespace despina::cpu

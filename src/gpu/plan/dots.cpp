#include "gpu/plan/dots.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

constexpr int kWgmmaRows = 64;
constexpr int kMmaRows = 16;
constexpr int kMmaColumns = 8;
/// Every tensor-core instruction goes this deep.
constexpr int kDepthBytes = 32;

bool suitsTensorCores(const Function& fn, const Op& dot) {
  const Type& a = fn.type(dot.operands[0]);
  const bool hasType = byteSize(a.dtype) == 1  ? a.dtype != DType::I1
                       : a.dtype == DType::F32 ? dot.attributes.precision == Precision::Tf32
                                               : a.dtype == DType::F16 || a.dtype == DType::BF16;
  const DType sum = isFloat(a.dtype) ? DType::F32 : DType::I32;
  return hasType && fn.dtype(dot.result()) == sum && a.shape.back() * byteSize(a.dtype) >= kDepthBytes;
}

bool fitsWgmmaRows(const Shape& shape, int rowAxis) { return shape[rowAxis] >= kWgmmaRows && shape[1 - rowAxis] >= 16; }

Bits slice(const Bits& bits, size_t first, size_t count) {
  return {bits.begin() + first, bits.begin() + first + count};
}

/// Takes the highest bit that lies above the first `kept`; 0 if there is none.
uint32_t takeTop(Bits& bits, size_t kept) {
  if (bits.size() <= kept) return 0;
  const uint32_t top = bits.back();
  bits.pop_back();
  return top;
}

/// Where the tiles that make up a value come from, looking through element-wise operations and branches.
struct Provenance {
  bool hasDot = false;
  bool hasStagedLoad = false;
  bool isRearranged = false;
};

class DotPlanner {
 public:
  DotPlanner(const Kernel& kernel, Plan& plan, OpId id, std::optional<bool>& isChained)
      : kernel_(kernel),
        fn_(kernel.fn),
        plan_(plan),
        op_(fn_.op(id)),
        shape_(fn_.shape(op_.result())),
        bytes_(byteSize(fn_.dtype(op_.operands[0]))),
        isChained_(isChained) {}

  DotPlan run() {
    const int rank = static_cast<int>(shape_.size());
    DotPlan dot{.left = side(0), .right = side(1), .depthStep = kDepthBytes / bytes_};
    if (fitsWgmma(fn_, op_, plan_.wishes.architecture)) {
      dot.unit = Unit::Wgmma;
      if (shouldSwap(dot)) std::swap(dot.left, dot.right);
      dot.accumulator = wgmmaAccumulator(dot);
    } else if (suitsTensorCores(fn_, op_) && shape_[rank - 2] >= kMmaRows && shape_[rank - 1] >= kMmaColumns) {
      dot.unit = Unit::Mma;
      dot.accumulator = mmaAccumulator(dot);
    } else {
      dot.depthStep = static_cast<int>(std::min<int64_t>(4, fn_.shape(op_.operands[0]).back()));
      dot.accumulator = fmaAccumulator();
    }
    dot.left.fragments = fragments(dot, dot.left);
    dot.right.fragments = fragments(dot, dot.right);
    place(dot, dot.left);
    place(dot, dot.right);
    return dot;
  }

 private:
  /// Operand 0 or 1, with the buffer that it is loaded into, if any.
  DotPlan::Side side(int operand) const {
    const int rank = static_cast<int>(shape_.size());
    DotPlan::Side found{op_.operands[operand], rank - 2 + operand, rank - 1 - operand};
    found.toBuffer = IndexMap::ofBroadcast(fn_.shape(found.value), fn_.shape(found.value));
    const Op* source = fn_.definer(found.value);
    ValueId root = found.value;
    for (; source && isAlias(fn_, *source); source = fn_.definer(root)) {
      root = source->operands[0];
      if (source->kind != OpKind::View) continue;
      const IndexMap step = IndexMap::ofView(fn_.shape(source->result()), fn_.shape(root), source->attributes.axes);
      found.toBuffer.bits = step(found.toBuffer.bits);
    }
    if (source) found.buffer = plan_.bufferOf(fn_.definerId(root));
    return found;
  }

  bool isReadable(const DotPlan::Side& side) const { return side.buffer >= 0 && majorAxis(fn_, plan_, side); }

  /// Only the left operand can come from registers, and only 16-bit operands can be transposed on the way in.
  bool shouldSwap(const DotPlan& dot) const {
    if (!fitsWgmmaRows(shape_, 0) || !fitsWgmmaRows(shape_, 1)) return fitsWgmmaRows(shape_, 1);
    const bool isStaged = dot.right.buffer >= 0 || provenance(dot.right.value).hasStagedLoad;
    return isReadable(dot.left) && !isReadable(dot.right) && isStaged && !isChained();
  }

  Provenance provenance(ValueId value) const {
    Provenance found;
    std::set<ValueId> seen;
    for (Values pending{value}; !pending.empty();) {
      const ValueId next = pending.back();
      pending.pop_back();
      const Op* op = fn_.definer(next);
      if (!op || !seen.insert(next).second || fn_.type(next).rank() < 2) continue;
      found.hasDot |= op->kind == OpKind::Dot;
      found.hasStagedLoad |= plan_.bufferOf(fn_.definerId(next)) >= 0;
      found.isRearranged |= isAlias(fn_, *op);
      if (isElementwise(op->kind) || info(op->kind).family == Family::Shape || op->kind == OpKind::InlineAsm) {
        pending.insert(pending.end(), op->operands.begin(), op->operands.end());
      }
      if (op->kind == OpKind::If) {
        for (const ValueId source : kernel_.structure.sources(next)) pending.push_back(source);
      }
    }
    return found;
  }

  /// Whether some dot's result is another's left operand, which is free only if each warp has whole rows.
  bool isChained() const {
    const auto followsDot = [&](OpId other) { return provenance(fn_.op(other).operands[0]).hasDot; };
    if (!isChained_) isChained_ = std::any_of(kernel_.dots.begin(), kernel_.dots.end(), followsDot);
    return *isChained_;
  }

  /// One 16 by 8 tile to a warp; `rows` and `columns` are the bits that are not the warps'.
  static Layout tensorCoreAccumulator(const Bits& rows, const Bits& columns, const Bits& others, const Bits& warps) {
    return {
        Bits{columns[0], rows[3]} + slice(columns, 3, columns.size() - 3) + slice(rows, 4, rows.size() - 4) + others,
        slice(columns, 1, 2) + slice(rows, 0, 3), warps};
  }

  Layout wgmmaAccumulator(const DotPlan& dot) const {
    Bits rows = axisBits(shape_, dot.left.ownAxis);
    Bits columns = axisBits(shape_, dot.right.ownAxis);
    if (bytes_ == 4 && dot.left.buffer >= 0 && !isReadable(dot.left)) {
      // Rows read into registers may come in any order. In this one each thread reads pairs, and no banks conflict.
      const Bits low{rows[1], rows[4], rows[2], rows[0]};
      const bool hasSpare = rows.size() > 6 + log2(plan_.warps / kWarpsPerGroup);
      rows = hasSpare ? low + slice(rows, 5, 2) + Bits{rows[3]} + slice(rows, 7, rows.size() - 7)
                      : low + Bits{rows[3]} + slice(rows, 5, rows.size() - 5);
    }
    Bits warps = slice(rows, 4, 2);
    rows.erase(rows.begin() + 4, rows.begin() + 6);
    while (warps.size() < log2(plan_.warps)) warps.push_back(rows.size() > 4 ? takeTop(rows, 4) : takeTop(columns, 4));
    return tensorCoreAccumulator(rows, columns, {}, warps);
  }

  Layout mmaAccumulator(const DotPlan& dot) const {
    Bits batch = shape_.size() == 3 ? axisBits(shape_, 0) : Bits();
    Bits rows = axisBits(shape_, dot.left.ownAxis);
    Bits columns = axisBits(shape_, dot.right.ownAxis);
    const bool keepsRowsWhole = isChained();
    Bits warps;
    while (warps.size() < log2(plan_.warps)) {
      const bool splitsRows = rows.size() > 4 && (keepsRowsWhole || rows.size() >= columns.size());
      warps.push_back(!batch.empty() ? takeTop(batch, 0) : splitsRows ? takeTop(rows, 4) : takeTop(columns, 3));
    }
    return tensorCoreAccumulator(rows, columns, batch, warps);
  }

  Layout fmaAccumulator() const {
    const Bits order = IndexMap::ofBroadcast(shape_, shape_).bits;
    const int64_t perThread = elementCount(shape_) / (int64_t{plan_.warps} * kWarpSize);
    return Layout::dealt(order, static_cast<int>(std::clamp<int64_t>(perThread, 1, 4)), plan_.warps);
  }

  /// The leading registers are one instruction's share.
  Layout fragments(const DotPlan& dot, const DotPlan::Side& side) const {
    const Shape& shape = fn_.shape(side.value);
    const Bits depth = axisBits(shape, side.depthAxis);
    Layout layout = dot.accumulator.through(resultToSide(shape_, shape, side));
    if (dot.unit == Unit::Fma) return {depth + layout.registers, layout.lanes, layout.warps};

    const bool isLeft = &side == &dot.left;
    const size_t packed = log2(4 / bytes_);
    const Bits own = isLeft ? slice(layout.lanes, 2, 3) : slice(axisBits(shape, side.ownAxis), 0, 3);
    layout.registers = slice(depth, 0, packed) + slice(layout.registers, 0, isLeft ? 1 : 0) +
                       slice(depth, packed + 2, 1) + slice(layout.registers, 1, layout.registers.size() - 1) +
                       slice(depth, packed + 3, depth.size() - packed - 3);
    layout.lanes = slice(depth, packed, 2) + own;
    return layout;
  }

  bool staysInRegisters(const DotPlan& dot, const DotPlan::Side& side) const {
    if (dot.unit == Unit::Fma) return false;
    const Provenance from = provenance(side.value);
    const bool isLocal = kernel_.structure.loopDepth(side.value) == kernel_.structure.loopDepth(op_.result());
    if (&side == &dot.right)
      return dot.unit == Unit::Mma && isLocal && from.hasStagedLoad && !from.hasDot && fitsRegisters(side);
    if (!isLocal) return dot.unit == Unit::Mma && fitsRegisters(side);
    return from.hasDot ? side.ownAxis < side.depthAxis && !from.isRearranged
                       : from.hasStagedLoad || isCarried(side.value);
  }

  bool isCarried(ValueId value) const { return !kernel_.structure.sources(value).empty(); }
  bool fitsRegisters(const DotPlan::Side& side) const { return side.fragments.registerCount() * bytes_ <= 64 * 4; }

  /// The axis along which the value was contiguous in global memory, which is the cheapest to keep contiguous.
  int naturalAxis(ValueId value) const {
    const Op* op = fn_.definer(value);
    const int last = fn_.type(value).rank() - 1;
    if (op && op->kind == OpKind::Load) {
      const int axis = AccessPattern::of(kernel_, fn_.definerId(value)).innerAxis;
      return axis >= 0 ? axis : last;
    }
    if (op && op->kind == OpKind::View && isAlias(fn_, *op) && !op->attributes.axes.empty()) {
      return op->attributes.axes[naturalAxis(op->operands[0])];
    }
    return op && isElementwise(op->kind) ? naturalAxis(op->operands[op->kind == OpKind::Select ? 1 : 0]) : last;
  }

  void place(const DotPlan& dot, DotPlan::Side& side) {
    if (side.buffer >= 0 && (dot.unit != Unit::Wgmma || isReadable(side))) return;
    side.buffer = -1;
    if (staysInRegisters(dot, side)) return;

    Panels panels{fn_.shape(side.value), naturalAxis(side.value), bytes_};
    const bool canTranspose = bytes_ == 2 && panels.rowBytes() >= kDepthBytes && panels.innerAxis == side.ownAxis;
    if (dot.unit != Unit::Fma && !canTranspose) panels.innerAxis = side.depthAxis;
    const auto same = std::find_if(plan_.buffers.begin(), plan_.buffers.end(), [&](const Buffer& other) {
      return other.feed == Feed::Stash && other.value == side.value && other.panels.innerAxis == panels.innerAxis;
    });
    side.buffer = static_cast<int>(same - plan_.buffers.begin());
    side.toBuffer = IndexMap::ofBroadcast(panels.shape, panels.shape);
    if (same == plan_.buffers.end()) plan_.buffers.push_back({side.value, std::move(panels)});
  }

  const Kernel& kernel_;
  const Function& fn_;
  Plan& plan_;
  const Op& op_;
  const Shape& shape_;
  int bytes_;
  /// Worked out once for all the dots.
  std::optional<bool>& isChained_;
};

bool needsRegisters(const Kernel& kernel, const Plan& plan, ValueId value, int buffer) {
  const std::vector<analysis::Use>& uses = kernel.structure.uses(value);
  return std::any_of(uses.begin(), uses.end(), [&](analysis::Use use) {
    const Op& user = kernel.fn.op(use.op);
    if (isAlias(kernel.fn, user)) return needsRegisters(kernel, plan, user.result(), buffer);
    if (user.kind != OpKind::Dot || use.operand == 2) return true;
    const DotPlan& dot = plan.dots.at(use.op);
    return (dot.left.value == value && dot.left.buffer != buffer) ||
           (dot.right.value == value && dot.right.buffer != buffer);
  });
}

}  // namespace

bool fitsWgmma(const Function& fn, const Op& dot, int architecture) {
  const Shape& shape = fn.shape(dot.result());
  return architecture == 90 && suitsTensorCores(fn, dot) && shape.size() == 2 &&
         (fitsWgmmaRows(shape, 0) || fitsWgmmaRows(shape, 1));
}

void planDots(const Kernel& kernel, Plan& plan) {
  std::optional<bool> isChained;
  for (const OpId dot : kernel.dots) plan.dots[dot] = DotPlanner(kernel, plan, dot, isChained).run();
  for (int i = 0; i < plan.buffers.size(); ++i) {
    Buffer& buffer = plan.buffers[i];
    buffer.isRead = buffer.feed != Feed::Stash && needsRegisters(kernel, plan, buffer.value, i);
  }
}

std::optional<int> majorAxis(const Function& fn, const Plan& plan, const DotPlan::Side& side) {
  const Panels& stored = plan.buffers[side.buffer].panels;
  for (const int axis : {side.depthAxis, side.ownAxis}) {
    const Panels wanted{fn.shape(side.value), axis, stored.elementBytes};
    if (wanted.rowBytes() < kDepthBytes || (axis == side.ownAxis && stored.elementBytes != 2)) continue;
    if (wanted.offsets().bits == stored.offsets()(side.toBuffer.bits)) return axis;
  }
  return std::nullopt;
}

IndexMap resultToSide(const Shape& result, const Shape& operand, const DotPlan::Side& side) {
  IndexMap map{Bits(log2(elementCount(result)))};
  for (int axis = 0; axis < result.size(); ++axis) {
    if (axis == side.depthAxis) continue;
    const Bits from = axisBits(result, axis);
    const Bits to = axisBits(operand, axis);
    for (size_t i = 0; i < from.size(); ++i) map.bits[log2(from[i])] = to[i];
  }
  return map;
}

}  // namespace despina::gpu

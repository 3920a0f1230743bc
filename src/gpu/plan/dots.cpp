#include "gpu/plan/dots.h"
#include "gpu/analysis/tensor_cores.h"
#include "ir/element.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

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

/// Where the tiles that make up a value come from, looking through element-wise operations, branches and loops.
struct Provenance {
  bool hasDot = false;
  bool hasStagedLoad = false;
  bool isRearranged = false;
};

class DotPlanner {
 public:
  DotPlanner(const AnalyzedKernel& kernel, Plan& plan, OpId id, std::optional<bool>& isChained)
      : kernel_(kernel),
        fn_(kernel.fn),
        plan_(plan),
        op_(fn_.op(id)),
        shape_(fn_.shape(op_.result())),
        bytes_(byteSize(fn_.dtype(op_.lhs()))),
        isChained_(isChained) {}

  DotPlan run() {
    DotPlan dot{.left = side(0), .right = side(1), .depthStep = kDepthBytes / bytes_};
    if (plan_.strategy.isAsynchronous(fn_, op_)) {
      dot.unit = plan_.strategy.allowsWgmma ? Unit::Wgmma : Unit::Tcgen05;
      if (shouldSwap(dot)) std::swap(dot.left, dot.right);
      dot.accumulator = wgmmaAccumulator(dot);
      if (op_.isScaledDot()) dot.scales = {tcgen05Scales(op_.lhsScales(), 0), tcgen05Scales(op_.rhsScales(), 1)};
    } else if (plan_.strategy.suitsMma(fn_, op_) && hasMfma()) {
      dot.unit = Unit::Mma;
      dot.mfma = chooseMfma();
      dot.depthStep = std::min<int>(kVectorBytes / bytes_ * dot.mfma.groups(), fn_.shape(op_.lhs()).back());
      const auto [rows, columns, batch, warps] = shareAmongWarps(dot, log2(dot.mfma.size), log2(dot.mfma.size));
      dot.accumulator = dot.mfma.accumulator(rows, columns, batch, warps);
    } else if (plan_.strategy.suitsMma(fn_, op_)) {
      dot.unit = Unit::Mma;
      const auto [rows, columns, batch, warps] = shareAmongWarps(dot, log2(kMmaRows), log2(kMmaColumns));
      dot.accumulator = tensorCoreAccumulator(rows, columns, batch, warps);
      if (op_.isScaledDot())
        dot.scales = {mmaScales(dot, dot.left, op_.lhsScales()), mmaScales(dot, dot.right, op_.rhsScales())};
    } else {
      dot.depthStep = static_cast<int>(std::min<int64_t>(4, fn_.shape(op_.lhs()).back()));
      dot.accumulator = fmaAccumulator();
    }
    dot.left.fragments = fragments(dot, dot.left);
    dot.right.fragments = fragments(dot, dot.right);
    if (dot.unit == Unit::Tcgen05) shareOutDepth(dot.left);
    place(dot, dot.left);
    place(dot, dot.right);
    return dot;
  }

 private:
  bool hasMfma() const { return plan_.strategy.target.hasMfma; }

  /// Operand 0 or 1, with the buffer that it is loaded into, if any.
  DotPlan::Side side(int operand) const {
    const int rank = static_cast<int>(shape_.size());
    DotPlan::Side found{op_.operands[operand], rank - 2 + operand, rank - 1 - operand};
    found.toBuffer = IndexMap::ofBroadcast(fn_.shape(found.value), fn_.shape(found.value));
    const Op* source = fn_.definer(found.value);
    ValueId root = found.value;
    for (; source && isAlias(fn_, *source); source = fn_.definer(root)) {
      root = source->source();
      if (source->kind != OpKind::View) continue;
      const IndexMap step = IndexMap::ofView(fn_.shape(source->result()), fn_.shape(root), source->axes());
      found.toBuffer.bits = step(found.toBuffer.bits);
    }
    if (source) found.buffer = plan_.bufferOf(fn_.definerId(root));
    return found;
  }

  bool isReadable(const DotPlan::Side& side) const { return side.buffer >= 0 && majorAxis(fn_, plan_, side); }

  /// Only the left operand can come from registers, and only narrow operands can be transposed on the way in.
  bool shouldSwap(const DotPlan& dot) const {
    if (op_.isScaledDot()) return !fitsScaledTcgen05(fn_, op_, 0);
    if (!fitsWgmma(fn_, op_, 0) || !fitsWgmma(fn_, op_, 1)) return fitsWgmma(fn_, op_, 1);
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
      if (op->kind == OpKind::If || op->kind == OpKind::For) {
        for (const ValueId source : kernel_.structure.sources(next)) pending.push_back(source);
      }
    }
    return found;
  }

  /// Whether some dot's result is another's left operand, which is free only if each warp has whole rows.
  bool isChained() const {
    const auto followsDot = [&](OpId other) { return provenance(fn_.op(other).lhs()).hasDot; };
    if (!isChained_) isChained_ = std::any_of(kernel_.dots.begin(), kernel_.dots.end(), followsDot);
    return *isChained_;
  }

  /// A warp holds the sums in tiles of 16 by 8, each lane two neighbours in two rows:
  ///
  ///                 columns 0 1   2 3   4 5   6 7
  ///     rows 0 and 8    lane 0     1     2     3
  ///     rows 1 and 9         4     5     6     7
  ///     ...
  ///     rows 7 and 15       28    29    30    31
  ///
  /// `rows` and `columns` are the bits that are not the warps'.
  static Layout tensorCoreAccumulator(const Bits& rows, const Bits& columns, const Bits& others, const Bits& warps) {
    return {
        Bits{columns[0], rows[3]} + slice(columns, 3, columns.size() - 3) + slice(rows, 4, rows.size() - 4) + others,
        slice(columns, 1, 2) + slice(rows, 0, 3), warps};
  }

  Layout wgmmaAccumulator(const DotPlan& dot) const {
    Bits rows = axisBits(shape_, dot.left.ownAxis);
    Bits columns = axisBits(shape_, dot.right.ownAxis);
    if (dot.unit == Unit::Wgmma && bytes_ == 4 && dot.left.buffer >= 0 && !isReadable(dot.left)) {
      // Rows read into registers may come in any order. In this one each thread reads pairs, and no banks conflict.
      const Bits low{rows[1], rows[4], rows[2], rows[0]};
      const bool hasSpare = rows.size() > 6 + log2(plan_.strategy.warps / kWarpsPerGroup);
      rows = hasSpare ? low + slice(rows, 5, 2) + Bits{rows[3]} + slice(rows, 7, rows.size() - 7)
                      : low + Bits{rows[3]} + slice(rows, 5, rows.size() - 5);
    }
    // A warp has 16 of `wgmma`'s 64 rows, and a quarter of those in tensor memory.
    const int own = dot.unit == Unit::Tcgen05 && rows.size() >= log2(kTensorMemoryLanes) ? 5 : 4;
    Bits warps = slice(rows, own, 2);
    rows.erase(rows.begin() + own, rows.begin() + own + 2);
    while (warps.size() < log2(plan_.strategy.warps))
      warps.push_back(rows.size() > 4 ? takeTop(rows, 4) : takeTop(columns, 4));
    return tensorCoreAccumulator(rows, columns, {}, warps);
  }

  /// The larger takes half the instructions, but only if that leaves work for every warp.
  MfmaShape chooseMfma() const {
    const int64_t rows = shape_[shape_.size() - 2];
    const int64_t pieces = elementCount(shape_) / 32 / (isChained() ? shape_.back() : 32);
    const bool isLarge = std::min(rows, shape_.back()) >= 32 && pieces >= plan_.strategy.warps && bytes_ < 8;
    return {.size = isLarge ? 32 : 16, .elements = mfmaElements(fn_, op_), .run = bytes_ < 8 ? 4 : 1};
  }

  /// The result's bits that each warp has all of, and those that tell warps apart.
  struct Shares {
    Bits rows, columns, batch, warps;
  };

  /// Each warp keeps so many bits of the rows and of the columns.
  Shares shareAmongWarps(const DotPlan& dot, size_t keptRows, size_t keptColumns) const {
    Bits batch = shape_.size() == 3 ? axisBits(shape_, 0) : Bits();
    Bits rows = axisBits(shape_, dot.left.ownAxis);
    Bits columns = axisBits(shape_, dot.right.ownAxis);
    const bool keepsRowsWhole = isChained();
    // Warps that share rows each need all of the left operand, and likewise for columns. An operand that the threads
    // compute costs some eight times as much to repeat as one that they only read.
    const auto weight = [&](const DotPlan::Side& side) {
      return side.buffer < 0 && provenance(side.value).hasStagedLoad ? 3 : 0;
    };
    Bits warps;
    while (warps.size() < log2(plan_.strategy.warps)) {
      const bool leftCostsMore =
          columns.size() <= keptColumns || rows.size() + weight(dot.left) >= columns.size() + weight(dot.right);
      const bool splitsRows = rows.size() > keptRows && (keepsRowsWhole || leftCostsMore);
      warps.push_back(!batch.empty() ? takeTop(batch, 0)
                      : splitsRows   ? takeTop(rows, keptRows)
                                     : takeTop(columns, keptColumns));
    }
    return {rows, columns, batch, warps};
  }

  Layout fmaAccumulator() const {
    constexpr int kManySums = 128;
    Bits order = IndexMap::ofBroadcast(shape_, shape_).bits;
    const int64_t perThread = elementCount(shape_) / plan_.strategy.threads().count();
    if (shape_.size() == 2 && perThread >= kManySums && shape_[0] >= 16 && shape_[1] >= 64) {
      // A thread holds operands for each of its rows and columns. Four columns would leave it so many rows that it
      // spilled, so it gets eight, and a warp's lanes stand in four rows.
      const Bits rows = axisBits(shape_, 0);
      const Bits columns = axisBits(shape_, 1);
      order = slice(columns, 0, 5) + slice(rows, 0, 2) + slice(columns, 5, columns.size() - 6) +
              slice(rows, 2, rows.size() - 2) + Bits{columns.back()};
    }
    return Layout::blocked(order, static_cast<int>(std::clamp<int64_t>(perThread, 1, 4)), plan_.strategy.threads());
  }

  /// An operand is held in words of 32 bits, which hold neighbours along the depth. One instruction takes eight words'
  /// depth, of 16 rows on the left and 8 columns on the right:
  ///
  ///                         words 0 and 4   1 and 5   2 and 6   3 and 7
  ///     rows 0 and 8; column 0   lane 0        1         2         3
  ///     rows 1 and 9; column 1        4        5         6         7
  ///     ...
  ///     rows 7 and 15; column 7      28       29        30        31
  ///
  /// The leading registers are one instruction's share.
  Layout fragments(const DotPlan& dot, const DotPlan::Side& side) const {
    const Shape& shape = fn_.shape(side.value);
    Bits depth = axisBits(shape, side.depthAxis);
    if (dot.unit == Unit::Mma && hasMfma()) {
      // If the left operand comes from sums, the depth is dealt out as they are already.
      const int inStep = dot.depthStep / dot.mfma.groups();
      return dot.mfma.operand(dot.accumulator.through(resultToSide(shape_, shape, side)), axisBits(shape, side.ownAxis),
                              depth, provenance(dot.left.value).hasDot ? std::min(dot.mfma.run, inStep) : inStep);
    }
    // Both operands may take the depth in any order. In this one, sums are already a left operand of 32 bits.
    if (dot.unit == Unit::Mma && bytes_ == 4 && provenance(dot.left.value).hasDot)
      std::rotate(depth.begin(), depth.begin() + 1, depth.begin() + 3);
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

  /// Each group of four lanes gives the block scales of its own row or column: on the left, its first lane those of the
  /// upper row and its second those of the lower; on the right, its first. The leading registers run along the depth.
  Layout mmaScales(const DotPlan& dot, const DotPlan::Side& side, ValueId scales) const {
    const Shape& shape = fn_.shape(scales);
    const Bits own = axisBits(shape, side.ownAxis);
    const Bits lanes = Bits{&side == &dot.left ? own[3] : 0, 0} + slice(own, 0, 3);
    const Layout sums = dot.accumulator.through(resultToSide(shape_, shape, side)).without(span(lanes));
    return {axisBits(shape, side.depthAxis) + sums.registers, lanes, sums.warps};
  }

  /// Each lane has the block scales of one line in 32, and every warp has them all, for its own lanes of tensor memory.
  Layout tcgen05Scales(ValueId scales, int ownAxis) const {
    Bits own = axisBits(fn_.shape(scales), ownAxis);
    own.resize(std::max<size_t>(own.size(), log2(plan_.strategy.target.warpSize)));
    return {axisBits(fn_.shape(scales), 1 - ownAxis) + slice(own, 5, own.size() - 5), slice(own, 0, 5),
            Bits(log2(plan_.strategy.warps))};
  }

  /// An operand in tensor memory serves all warps, so those that would hold copies of it each store a part.
  void shareOutDepth(DotPlan::Side& left) const {
    Bits depth = axisBits(fn_.shape(left.value), left.depthAxis);
    for (uint32_t& bit : left.fragments.warps) bit = bit != 0 ? bit : takeTop(depth, 4);
    left.fragments = left.fragments.without(span(left.fragments.warps));
  }

  bool fitsBesideSums(const DotPlan::Side& left) const {
    return tensorColumnsOf(fn_.type(op_.result()), left.ownAxis) +
               tensorColumnsOf(fn_.type(left.value), left.ownAxis) <=
           kTensorMemoryColumns;
  }

  bool staysInRegisters(const DotPlan& dot, const DotPlan::Side& side) const {
    if (dot.unit == Unit::Fma || (dot.unit == Unit::Tcgen05 && (op_.isScaledDot() || !fitsBesideSums(side))))
      return false;
    const Provenance from = provenance(side.value);
    const bool isLocal = kernel_.structure.loopDepth(side.value) == kernel_.structure.loopDepth(op_.result());
    // A small tile of words that one warp holds is transposed by shuffles, with no bank conflicts.
    const bool isTiny = plan_.strategy.warps == 1 && bytes_ == 4 && side.fragments.registerCount() <= 8;
    if (&side == &dot.right && isTiny) return true;
    if (&side == &dot.right)
      return dot.unit == Unit::Mma && isLocal && from.hasStagedLoad && !from.hasDot && fitsRegisters(side);
    if (!isLocal) return dot.unit == Unit::Mma && fitsRegisters(side);
    return from.hasDot ? side.ownAxis < side.depthAxis && !from.isRearranged
                       : from.hasStagedLoad || isCarried(side.value);
  }

  bool isCarried(ValueId value) const { return !kernel_.structure.sources(value).empty(); }
  bool fitsRegisters(const DotPlan::Side& side) const { return side.fragments.registerCount() * bytes_ <= 64 * 4; }

  /// How a value lay in global memory: its contiguous axis, which is the cheapest to keep contiguous, and how many
  /// elements were loaded at a time.
  struct Grain {
    int axis;
    int vector;
  };

  Grain grainOf(ValueId value) const {
    const Op* op = fn_.definer(value);
    const Grain unknown{fn_.type(value).rank() - 1, kVectorBytes / bytes_};
    if (op && op->kind == OpKind::Load) {
      const AccessPattern& pattern = kernel_.patternOf(fn_.definerId(value));
      return {pattern.innerAxis >= 0 ? pattern.innerAxis : unknown.axis, pattern.vector};
    }
    if (op && op->kind == OpKind::View && isAlias(fn_, *op) && !op->axes().empty()) {
      const Grain source = grainOf(op->source());
      return {op->axes()[source.axis], source.vector};
    }
    return op && isElementwise(op->kind) ? grainOf(op->operands[op->kind == OpKind::Select ? 1 : 0]) : unknown;
  }

  /// Without `ldmatrix`, a lane reads its fragments as vectors, and whoever writes the tile has to transpose it.
  Buffer bufferOfVectors(const DotPlan& dot, const DotPlan::Side& side) const {
    const Shape& shape = fn_.shape(side.value);
    const Grain grain = grainOf(side.value);
    const Bits vector = slice(side.fragments.registers, 0, log2(dot.depthStep / dot.mfma.groups()));
    Buffer buffer{side.value, {shape, side.depthAxis, bytes_, vector, grain.axis != side.depthAxis}};
    if (buffer.panels.isWrittenAcross)
      buffer.source =
          transposingLayout(shape, axisBits(shape, grain.axis), grain.vector, vector, plan_.strategy.threads());
    return buffer;
  }

  Buffer bufferFor(const DotPlan& dot, const DotPlan::Side& side) const {
    if (dot.unit == Unit::Mma && hasMfma()) return bufferOfVectors(dot, side);
    Panels panels{fn_.shape(side.value), grainOf(side.value).axis, bytes_};
    const bool isTransposable = bytes_ == 2 || (isFloat8(fn_.dtype(side.value)) && dot.unit == Unit::Tcgen05);
    const bool canTranspose = isTransposable && panels.rowBytes() >= kDepthBytes && panels.innerAxis == side.ownAxis;
    if (dot.unit != Unit::Fma && !canTranspose) panels.innerAxis = side.depthAxis;
    return {side.value, std::move(panels)};
  }

  void place(const DotPlan& dot, DotPlan::Side& side) {
    if (side.buffer >= 0 && (!dot.isAsynchronous() || isReadable(side))) return;
    side.buffer = -1;
    if (staysInRegisters(dot, side)) return;

    Buffer buffer = bufferFor(dot, side);
    const auto same = std::ranges::find_if(plan_.buffers, [&](const Buffer& other) {
      return other.feed == Feed::Registers && other.value == side.value && other.panels == buffer.panels;
    });
    side.buffer = static_cast<int>(same - plan_.buffers.begin());
    side.toBuffer = IndexMap::ofBroadcast(buffer.panels.shape, buffer.panels.shape);
    if (same == plan_.buffers.end()) plan_.buffers.push_back(std::move(buffer));
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  Plan& plan_;
  const Op& op_;
  const Shape& shape_;
  int bytes_;
  /// Worked out once for all the dots.
  std::optional<bool>& isChained_;
};

bool needsRegisters(const AnalyzedKernel& kernel, const Plan& plan, ValueId value, int buffer) {
  const std::vector<analysis::Use>& uses = kernel.structure.uses(value);
  return std::any_of(uses.begin(), uses.end(), [&](analysis::Use use) {
    const Op& user = kernel.fn.op(use.op);
    if (isAlias(kernel.fn, user)) return needsRegisters(kernel, plan, user.result(), buffer);
    if (user.kind != OpKind::Dot || use.operand >= 2) return true;
    const DotPlan& dot = plan.dots.at(use.op);
    return (dot.left.value == value && dot.left.buffer != buffer) ||
           (dot.right.value == value && dot.right.buffer != buffer);
  });
}

}  // namespace

void planDots(const AnalyzedKernel& kernel, Plan& plan) {
  std::optional<bool> isChained;
  for (const OpId dot : kernel.dots) plan.dots[dot] = DotPlanner(kernel, plan, dot, isChained).run();
  for (int i = 0; i < plan.buffers.size(); ++i) {
    Buffer& buffer = plan.buffers[i];
    buffer.isRead = buffer.feed != Feed::Registers && needsRegisters(kernel, plan, buffer.value, i);
  }
}

std::optional<int> majorAxis(const Function& fn, const Plan& plan, const DotPlan::Side& side) {
  const Panels& stored = plan.buffers[side.buffer].panels;
  const bool isTransposable =
      stored.elementBytes == 2 || (isFloat8(fn.dtype(side.value)) && plan.strategy.allowsTcgen05);
  for (const int axis : {side.depthAxis, side.ownAxis}) {
    const Panels wanted{fn.shape(side.value), axis, stored.elementBytes};
    if (wanted.rowBytes() < kDepthBytes || (axis == side.ownAxis && !isTransposable)) continue;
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

#include "gpu/plan/tensor_memory.h"

#include <algorithm>
#include <set>

#include "gpu/analysis/tensor_cores.h"
#include "gpu/plan/plan.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Coalesces resident values into webs, each of which gets one buffer.
class WebBuilder {
 public:
  WebBuilder(const AnalyzedKernel& kernel, const Plan& plan) : kernel_(kernel), fn_(kernel.fn), plan_(plan) {}

  TensorMemoryPlan run() {
    visit(Function::body());
    TensorMemoryPlan result;
    for (const Web& web : webs_) {
      for (const ValueId value : web.values) result.homes[value] = static_cast<int>(result.buffers.size());
      if (!web.values.empty()) result.buffers.push_back(web.buffer);
    }
    return result;
  }

 private:
  struct Web {
    TensorBuffer buffer;
    Values values;
    /// The loops that carry it. One buffer cannot serve two of a loop's values.
    std::set<OpId> loops;
  };

  void visit(BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      const Op& op = fn_.op(id);
      for (const BlockId region : op.regions) visit(region);
      if (plan_.isTcgen05(id)) {
        const DotPlan& dot = plan_.dots.at(id);
        add({TensorBuffer::of(TensorBuffer::Use::Sums, fn_.type(op.result()), dot.left.ownAxis, dot.accumulator),
             {op.result()}});
        continueFrom(op.accumulator(), id, op.result());
      }
      for (size_t i = 0; op.kind == OpKind::For && i < op.results.size(); ++i) carry(id, i);
    }
  }

  void add(Web web) {
    for (const ValueId value : web.values) numbers_[value] = webs_.size();
    webs_.push_back(std::move(web));
  }

  void carry(OpId loop, size_t channel) {
    const Op& op = fn_.op(loop);
    const BlockId body = op.regions[0];
    const ValueId argument = fn_.block(body).arguments[channel + 1];
    const ValueId yielded = fn_.yielded(body)[channel];
    const ValueId partner = isResidentIn(body, yielded) ? yielded : onlySuccessorOf(argument);
    if (!plan_.strategy.keepsSums || !isResidentIn(body, partner) || feedsLoad(argument)) return;
    add({webs_[numbers_.at(partner)].buffer, {argument, op.results[channel]}, {loop}});
    merge(argument, partner);
    for (const analysis::Use use : kernel_.structure.uses(argument)) continueFrom(argument, use.op, successorOf(use));
    continueFrom(op.operands[channel + 1], loop, op.results[channel]);
  }

  bool isResidentIn(BlockId block, ValueId value) const {
    return numbers_.contains(value) && kernel_.structure.blockOf(value) == block;
  }

  /// The result of a dot that adds to the value, or of a loop that starts from it; or kNoValue.
  ValueId successorOf(analysis::Use use) const {
    const Op& user = fn_.op(use.op);
    if (user.kind == OpKind::For) return user.results[use.operand - 1];
    return user.kind == OpKind::Dot && use.operand == 2 ? user.result() : kNoValue;
  }

  ValueId onlySuccessorOf(ValueId value) const {
    const std::vector<analysis::Use>& uses = kernel_.structure.uses(value);
    return uses.size() == 1 ? successorOf(uses[0]) : kNoValue;
  }

  /// Such a load may be moved to the top of the loop, where the threads would not hold the argument yet.
  bool feedsLoad(ValueId argument) const {
    const auto takesIt = [&](OpId id) { return std::ranges::count(fn_.op(id).operands, argument) > 0; };
    return std::ranges::any_of(kernel_.accesses, [&](OpId id) {
      return fn_.op(id).kind == OpKind::Load && kernel_.structure.blockOf(id) == kernel_.structure.blockOf(argument) &&
             std::ranges::any_of(kernel_.operationsBehind(fn_.op(id).result()), takesIt);
    });
  }

  /// Lets `next`, a result of `user`, take over the buffer of `value`, if nothing needs that afterwards.
  void continueFrom(ValueId value, OpId user, ValueId next) {
    const BlockId block = kernel_.structure.blockOf(user);
    if (!plan_.strategy.keepsSums || !isResidentIn(block, value) || !isResidentIn(block, next)) return;
    const bool isNeededLater = std::ranges::any_of(kernel_.structure.uses(value), [&](analysis::Use use) {
      return kernel_.ancestorIn(block, use.op) != user && !kernel_.comesBefore(use.op, user);
    });
    if (!isNeededLater) merge(value, next);
  }

  void merge(ValueId first, ValueId second) {
    const auto [kept, absorbed] = std::minmax({numbers_.at(first), numbers_.at(second)});
    Web& web = webs_[kept];
    Web& other = webs_[absorbed];
    const bool sharesLoop = std::ranges::any_of(other.loops, [&](OpId loop) { return web.loops.contains(loop); });
    if (kept == absorbed || sharesLoop || web.buffer != other.buffer) return;
    web.loops.merge(other.loops);
    for (const ValueId value : std::exchange(other.values, {})) {
      numbers_[value] = kept;
      web.values.push_back(value);
    }
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  std::vector<Web> webs_;
  std::map<ValueId, size_t> numbers_;
};

/// Places the moves of one block. A resident value is loaded before its first use in registers, or before its buffer is
/// overwritten if that comes sooner; so any coalescing is right.
class MovePlacer {
 public:
  MovePlacer(const AnalyzedKernel& kernel, Plan& plan, BlockId block)
      : kernel_(kernel), fn_(kernel.fn), plan_(plan), memory_(plan.tensorMemory), block_(block) {}

  void run() {
    const std::vector<OpId>& ops = fn_.block(block_).ops;
    for (const OpId id : ops) {
      for (const ValueId input : kernel_.inputsOf(id)) lastUsers_[input] = id;
    }
    define(fn_.block(block_).arguments);
    for (const OpId id : ops) {
      if (!plan_.strategy.keepsSums) {
        while (!unloaded_.empty()) load(*unloaded_.begin(), id);
      }
      moveOperands(id);
      for (const BlockId region : fn_.op(id).regions) MovePlacer(kernel_, plan_, region).run();
      define(fn_.op(id).results);
    }
  }

 private:
  void define(const Values& values) {
    for (const ValueId value : values) {
      if (memory_.homeOf(value) < 0) continue;
      holders_[memory_.homeOf(value)] = value;
      unloaded_.insert(value);
    }
  }

  void load(ValueId value, OpId before) {
    if (unloaded_.erase(value) > 0) memory_.loads.emplace(before, TensorMove{value, memory_.homeOf(value)});
  }

  /// The buffer in which the operation takes this operand, or -1.
  int bufferFor(OpId id, size_t operand) const {
    if (operand >= fn_.op(id).operands.size()) return -1;
    if (plan_.isTcgen05(id)) return plan_.dots.at(id).tensorBuffers[operand];
    const Values destinations = kernel_.structure.destinations({id, static_cast<int>(operand)});
    return destinations.empty() ? -1 : memory_.homeOf(destinations[0]);
  }

  void moveOperands(OpId id) {
    const Values inputs = kernel_.inputsOf(id);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int buffer = bufferFor(id, i);
      const ValueId held = holders_.contains(buffer) ? holders_.at(buffer) : kNoValue;
      // What is overwritten stays in `unloaded_` only if nothing is left to use it.
      if (lastUsers_.contains(held) && (held != inputs[i] || lastUsers_.at(held) != id)) load(held, id);
      if (held == inputs[i]) continue;
      load(inputs[i], id);
      const bool startsAtZero = plan_.isTcgen05(id) && i == 2 && fn_.constantBits(inputs[i]) == 0;
      if (buffer >= 0 && !startsAtZero) memory_.stores.emplace(id, TensorMove{inputs[i], buffer});
    }
    for (const ValueId input : inputs) {
      if (lastUsers_.contains(input) && lastUsers_.at(input) == id) lastUsers_.erase(input);
    }
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  Plan& plan_;
  TensorMemoryPlan& memory_;
  BlockId block_;
  /// Of the values that are still to be used.
  std::map<ValueId, OpId> lastUsers_;
  /// The block's resident values: which one each buffer holds, and those that the threads do not hold.
  std::map<int, ValueId> holders_;
  std::set<ValueId> unloaded_;
};

void addOperandBuffers(const Function& fn, OpId id, DotPlan& dot, TensorMemoryPlan& memory) {
  const Op& op = fn.op(id);
  const auto add = [&](int operand, TensorBuffer::Use use, int rowAxis, const Layout& layout) {
    dot.tensorBuffers[operand] = static_cast<int>(memory.buffers.size());
    memory.buffers.push_back(TensorBuffer::of(use, fn.type(op.operands[operand]), rowAxis, layout));
  };
  dot.tensorBuffers[2] = memory.homeOf(op.result());
  if (dot.left.buffer < 0)
    add(DotPlan::operandOf(dot.left), TensorBuffer::Use::LeftOperand, dot.left.ownAxis, dot.left.fragments);
  for (int side = 0; side < dot.scales.size(); ++side) add(3 + side, TensorBuffer::Use::Scales, side, dot.scales[side]);
}

/// That pays if the loop waits for nothing else: it has one dot, which only accumulates.
void doubleOperandBuffers(const AnalyzedKernel& kernel, OpId id, const DotPlan& dot, TensorMemoryPlan& memory) {
  const OpId loop = kernel.loopOf(id);
  if (loop == kNoOp) return;
  const auto isInLoop = [&](OpId other) { return kernel.structure.isWithin(other, loop); };
  const auto loadsInLoop = [&](const auto& load) { return isInLoop(load.first); };
  if (std::ranges::count_if(kernel.dots, isInLoop) > 1 || std::ranges::any_of(memory.loads, loadsInLoop)) return;
  std::vector<TensorBuffer*> operands;
  int columns = memory.buffers[dot.sumsBuffer()].columns();
  for (const int buffer : dot.tensorBuffers) {
    if (buffer >= 0 && buffer != dot.sumsBuffer())
      columns += 2 * operands.emplace_back(&memory.buffers[buffer])->columns();
  }
  for (TensorBuffer* buffer : operands) buffer->slots = columns <= kTensorMemoryColumns ? 2 : 1;
}

}  // namespace

TensorBuffer TensorBuffer::of(Use use, const Type& type, int rowAxis, Layout layout) {
  TensorBuffer buffer{use, std::move(layout), {Bits(log2(type.elementCount()))}};
  const Bits rows = axisBits(type.shape, rowAxis);
  const Bits across = axisBits(type.shape, 1 - rowAxis);
  const size_t inLanes = std::min<size_t>(
      rows.size(), log2(use == Use::Scales ? kTensorMemoryLanes / kWarpsPerGroup : kTensorMemoryLanes));
  for (size_t i = 0; i < inLanes; ++i) {
    const bool skipsHalf = inLanes == log2(kWgmmaRows) && i >= log2(kMmaRows);
    buffer.addresses.bits[log2(rows[i])] = 1U << (kLaneShift + i + (skipsHalf ? 1 : 0));
  }
  const Bits words(across.begin() + std::min<size_t>(across.size(), log2(4 / byteSize(type.dtype))), across.end());
  const Bits moreRows(rows.begin() + inLanes, rows.end());
  const Bits inColumns = use == Use::Scales ? moreRows + words : words + moreRows;
  // The scales for one instruction start at an even column.
  const int gap = use == Use::Scales && moreRows.empty() ? 1 : 0;
  for (size_t i = 0; i < inColumns.size(); ++i) buffer.addresses.bits[log2(inColumns[i])] = 1U << (i + gap);
  return buffer;
}

int TensorBuffer::slotColumns() const { return static_cast<int>(span(addresses.bits) % (1U << kLaneShift) | 1) + 1; }

void planTensorMemory(const AnalyzedKernel& kernel, Plan& plan) {
  if (!plan.usesTcgen05()) return;
  plan.tensorMemory = WebBuilder(kernel, plan).run();
  for (auto& [id, dot] : plan.dots) {
    if (dot.unit == Unit::Tcgen05) addOperandBuffers(kernel.fn, id, dot, plan.tensorMemory);
  }
  MovePlacer(kernel, plan, Function::body()).run();
  for (const auto& [id, dot] : plan.dots) {
    if (dot.unit == Unit::Tcgen05) doubleOperandBuffers(kernel, id, dot, plan.tensorMemory);
  }
}

}  // namespace despina::gpu

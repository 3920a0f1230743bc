#include "gpu/prepare/hoist_dots.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "gpu/analysis/slices.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// What a thread needs besides the carried tiles and the results of the dots that start together.
constexpr int kOtherRegisters = 56;

class DotHoister {
 public:
  DotHoister(const AnalyzedKernel& kernel, const Strategy& strategy, OpId loop)
      : kernel_(kernel), strategy_(strategy), fn_(kernel.fn), loop_(loop), body_(fn_.op(loop).regions[0]) {}

  /// Gives the body's operations in their new order.
  std::vector<OpId> run() {
    const std::vector<OpId>& ops = fn_.block(body_).ops;
    const auto first = std::ranges::find_if(ops, [&](OpId id) { return isWgmma(id); });
    if (first == ops.end()) return ops;
    const int64_t registers = strategy_.target.registersPerThread(strategy_.warps, 1) - kOtherRegisters;
    int64_t spareBytes = registers * 4 * strategy_.threads().count() - bytesOf(fn_, fn_.op(*first).result());
    for (const ValueId carried : fn_.op(loop_).results)
      spareBytes -= fn_.type(carried).rank() > 1 ? bytesOf(fn_, carried) : 0;
    std::set<OpId> moved;
    std::set<OpId> staying;
    for (auto id = first + 1; id != ops.end() && !isObstacle(*id); ++id) {
      staying.insert(*id);
      if (!isWgmma(*id) || !fn_.constantBits(fn_.op(*id).accumulator())) continue;
      const std::optional<std::set<OpId>> slice = sliceAmong(staying, *id);
      if (!slice || bytesOf(fn_, fn_.op(*id).result()) > spareBytes) continue;
      spareBytes -= bytesOf(fn_, fn_.op(*id).result());
      for (const OpId each : *slice) moved.insert(staying.extract(each));
    }
    std::vector<OpId> ordered(ops.begin(), first + 1);
    for (const bool isMoved : {true, false})
      std::copy_if(first + 1, ops.end(), std::back_inserter(ordered),
                   [&](OpId id) { return moved.contains(id) == isMoved; });
    return ordered;
  }

 private:
  bool isWgmma(OpId id) const { return fn_.op(id).kind == OpKind::Dot && strategy_.usesWgmma(fn_, fn_.op(id)); }

  /// No dot stays in flight across these, and no load may pass them.
  bool isObstacle(OpId id) const {
    return fn_.mustRun(id) || (info(fn_.op(id).kind).family == Family::Control && !kernel_.isPlainBranch(id));
  }

  /// The dot and those of `candidates` that it needs, unless it needs another dot or more than index arithmetic.
  std::optional<std::set<OpId>> sliceAmong(const std::set<OpId>& candidates, OpId dot) const {
    std::set<OpId> slice{dot};
    for (const ValueId operand : fn_.op(dot).operands) {
      for (const OpId id : kernel_.operationsBehind(operand)) {
        const Op& op = fn_.op(id);
        if (kernel_.structure.blockOf(id) != body_) continue;
        if (op.kind != OpKind::Load && !isRematerializable(op)) return {};
        if (candidates.contains(id)) slice.insert(id);
      }
    }
    return slice;
  }

  const AnalyzedKernel& kernel_;
  const Strategy& strategy_;
  const Function& fn_;
  OpId loop_;
  BlockId body_;
};

}  // namespace

void hoistDots(Function& fn, const Strategy& strategy) {
  std::map<OpId, std::vector<OpId>> bodies;
  {
    const AnalyzedKernel kernel(fn);
    for (const OpId dot : kernel.dots) {
      const OpId loop = kernel.loopOf(dot);
      if (loop != kNoOp && !bodies.contains(loop)) bodies[loop] = DotHoister(kernel, strategy, loop).run();
    }
  }
  for (auto& [loop, ops] : bodies) fn.block(fn.op(loop).regions[0]).ops = std::move(ops);
}

}  // namespace despina::gpu

#include "gpu/lower/steps.h"

#include <algorithm>
#include <set>

#include "gpu/lower/dots.h"
#include "gpu/lower/global.h"
#include "gpu/lower/lookahead.h"
#include "gpu/lower/operations.h"
#include "gpu/ptx/pack.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The registers in which a branch or a loop passes its values on. Narrow elements stay packed.
class Carried {
 public:
  Carried(Role& role, OpId id, bool isProducer)
      : role_(role), channels_(channelsOf(role.fn, id)), results_(role.fn.op(id).results) {
    for (size_t i = 0; i < results_.size(); ++i) {
      const ValueId leader = channels_.arguments.empty() ? results_[i] : channels_.arguments.back()[i];
      bool isNeeded = !isProducer || role.plan.producerValues.contains(results_[i]);
      for (const auto& list : channels_.arguments) isNeeded |= role.plan.producerValues.contains(list[i]);
      if (!isNeeded) continue;
      Channel channel{i, role.fn.dtype(leader),
                      isProducer ? Layout::scalar(role.threads.warps) : role.layouts.of(leader)};
      const int count = channel.layout.registerCount();
      channel.isPacked =
          channel.dtype != DType::I1 && byteSize(channel.dtype) < 4 && count * byteSize(channel.dtype) >= 4;
      channel.registers.resize(channel.isPacked ? count * byteSize(channel.dtype) / 4 : count);
      for (Operand& reg : channel.registers)
        reg = role.code.fresh(channel.isPacked ? Kind::B32 : kindOf(channel.dtype));
      used_.push_back(std::move(channel));
    }
  }

  /// Moves the values of source 0 or 1 in, all at once.
  void fill(int source) {
    Operands from;
    Operands to;
    for (const Channel& channel : used_) {
      Operands values = role_.get(channels_.sources[source][channel.index], channel.layout).elements;
      if (channel.isPacked) values = pack(role_.code, channel.dtype, values);
      from.insert(from.end(), values.begin(), values.end());
      to.insert(to.end(), channel.registers.begin(), channel.registers.end());
    }
    std::set<int64_t> targets;
    for (const Operand reg : to) targets.insert(reg.value);
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] != to[i] && !from[i].isImmediate && targets.contains(from[i].value))
        from[i] = role_.code.variable(from[i]);
    }
    for (size_t i = 0; i < from.size(); ++i) role_.code.assign(to[i], from[i]);
  }

  void bindArguments(size_t region) {
    for (const Channel& channel : used_) bind(channels_.arguments[region][channel.index], channel);
  }

  void bindResults() {
    for (const Channel& channel : used_) bind(results_[channel.index], channel);
  }

 private:
  struct Channel {
    size_t index;
    DType dtype;
    Layout layout;
    bool isPacked = false;
    Operands registers;
  };

  void bind(ValueId value, const Channel& channel) {
    const int count = channel.layout.registerCount();
    role_.bind(value, {channel.layout, channel.isPacked ? unpack(role_.code, channel.dtype, channel.registers, count)
                                                        : channel.registers});
  }

  Role& role_;
  Channels<const Values> channels_;
  const Values& results_;
  std::vector<Channel> used_;
};

class StepLowering {
 public:
  StepLowering(Role& role, Buffers& buffers, TmaStores* tmaStores)
      : role_(role), fn_(role.fn), code_(role.code), threads_(role.threads), buffers_(buffers), tmaStores_(tmaStores) {}

  void run(const Steps& steps) {
    for (const Step& step : steps) lower(step);
  }

 private:
  bool isProducer() const { return tmaStores_ == nullptr; }
  ValueId iterationOf(OpId loop) const { return role_.kernel.iterationOf(loop); }

  Operand isPositive(ValueId value) {
    const Operand number = role_.scalar(value);
    return code_.less(immediate(number.kind, 0), number);
  }

  void lower(const Step& step) {
    if (step.op != kNoOp) threads_.module.locate(fn_.op(step.op).location);
    switch (step.kind) {
      case Step::Kind::Run: return runOp(step);
      case Step::Kind::Issue: return issue(step);
      case Step::Kind::Await: return code_.emit("wgmma.wait_group.sync.aligned {}", step.pending);
      case Step::Kind::Fill: return buffers_.fill(step.buffer);
      case Step::Kind::Acquire: return buffers_.acquire(step.buffer);
      case Step::Kind::Release: return buffers_.release(step.buffer);
      case Step::Kind::ReleasePrevious: return buffers_.release(step.buffer, isPositive(iterationOf(step.op)));
      case Step::Kind::ReleaseLast: return buffers_.release(step.buffer, isPositive(fn_.op(step.op).operands[0]));
      case Step::Kind::Prime: return buffers_.prime(step.op);
      case Step::Kind::AwaitCopies: return buffers_.awaitCopies(step.op);
      case Step::Kind::Refill: return buffers_.refill(step.op);
      case Step::Kind::AwaitReaders: return threads_.barrier();
      case Step::Kind::LoadFirst: return loadFirst(step);
      case Step::Kind::TakeLoads: return lookaheads_.at(step.op).take();
      case Step::Kind::LoadNext: return loadNext(step);
      case Step::Kind::PrefetchToCache: return prefetch(step);
      case Step::Kind::Drain: return buffers_.drain(step.op);
      case Step::Kind::TakeTurn: return threads_.takeTurn();
      case Step::Kind::PassTurn: return threads_.passTurn();
    }
  }

  void runOp(const Step& step) {
    switch (fn_.op(step.op).kind) {
      case OpKind::If: return branch(step);
      case OpKind::For: return countedLoop(step);
      case OpKind::While: return conditionalLoop(step);
      default: return lowerOperation(role_, buffers_, tmaStores_, step.op);
    }
  }

  void issue(const Step& step) {
    std::optional<Tile> into;
    if (step.accumulator != kNoValue) into = role_.get(step.accumulator, role_.layouts.of(step.accumulator));
    role_.bind(fn_.op(step.op).result(), issueWgmma(role_, buffers_, step.op, into ? &*into : nullptr));
  }

  void loadFirst(const Step& step) {
    Lookahead& lookahead = lookaheads_.try_emplace(step.op, role_, step.op).first->second;
    for (const OpId load : step.loads) {
      if (const int buffer = role_.plan.bufferOf(load); buffer >= 0) {
        lookahead.addIndicesOf(role_.plan.buffers[buffer]);
      } else {
        orderAccess(role_, load, role_.layouts.accesses.at(load));
        lookahead.add(load, role_.layouts.accesses.at(load));
      }
    }
    lookahead.issue(role_.firstIteration(step.op), 0);
    noteLoads(step);
  }

  void loadNext(const Step& step) {
    lookaheads_.at(step.op).issue(role_.scalar(iterationOf(step.op)), 1);
    noteLoads(step);
  }

  /// So that later stores wait for them.
  void noteLoads(const Step& step) {
    for (const OpId load : step.loads) {
      if (role_.plan.bufferOf(load) < 0) threads_.hazards.global.push_back({load, role_.layouts.accesses.at(load)});
    }
  }

  void prefetch(const Step& step) {
    role_.atIteration(step.op, role_.scalar(iterationOf(step.op)), 1, [&] {
      for (const OpId load : step.loads) prefetchToCache(role_, load);
    });
  }

  void runRegion(const Step& step, size_t region) {
    role_.enter(fn_.op(step.op).regions[region]);
    run(step.regions[region]);
  }

  void branch(const Step& step) {
    const Operand condition = role_.scalar(fn_.op(step.op).operands[0]);
    Carried carried(role_, step.op, isProducer());
    const std::string otherwise = code_.label();
    const std::string end = code_.label();
    Threads::Hazards hazards = threads_.hazards;
    code_.nest([&] {
      code_.jump(otherwise, code_.invert(condition));
      code_.nest([&] {
        runRegion(step, 0);
        carried.fill(0);
        code_.jump(end);
      });
      std::swap(hazards, threads_.hazards);
      code_.nest([&] {
        code_.place(otherwise);
        runRegion(step, 1);
        carried.fill(1);
        code_.place(end);
      });
    });
    threads_.hazards.merge(hazards);
    carried.bindResults();
  }

  /// The top of the body was written for the hazards that hold on entry; this clears any that the body adds to those.
  void closeIteration(OpId loop, int allocationsBefore) {
    if (threads_.allocationCount() != allocationsBefore && !threads_.hazards.shared.empty()) threads_.barrier();
    orderIterations(role_, loop);
  }

  void countedLoop(const Step& step) {
    const Operand count = role_.scalar(fn_.op(step.op).operands[0]);
    Carried carried(role_, step.op, isProducer());
    carried.fill(0);
    const Operand iteration = code_.fresh(count.kind);
    code_.assign(iteration, immediate(count.kind, 0));
    const Threads::Hazards onEntry = threads_.hazards;
    const int allocations = threads_.allocationCount();
    const auto body = [&] {
      // Unrolling gains a loop of tensor-core work nothing, and costs the assembler time.
      if (isProducer() || role_.kernel.hasDotWithin(step.op)) code_.emit(".pragma \"nounroll\"");
      role_.bind(iterationOf(step.op), iteration);
      carried.bindArguments(0);
      runRegion(step, 0);
      carried.fill(1);
      const Steps& steps = step.regions[0];
      const bool startsWithBarrier = !steps.empty() && steps[0].kind == Step::Kind::AwaitCopies;
      if (!startsWithBarrier) closeIteration(step.op, allocations);
      const Operand next = code_.add(iteration, immediate(count.kind, 1));
      code_.assign(iteration, next);
      return code_.less(next, count);
    };
    code_.when(code_.less(immediate(count.kind, 0), count), [&] { code_.repeat(body); });
    threads_.hazards.merge(onEntry);
    carried.bindResults();
  }

  void conditionalLoop(const Step& step) {
    Carried carried(role_, step.op, isProducer());
    carried.fill(0);
    const std::string end = code_.label();
    const int allocations = threads_.allocationCount();
    Threads::Hazards onExit;
    code_.repeat([&] {
      carried.bindArguments(0);
      runRegion(step, 0);
      code_.jump(end, code_.invert(role_.scalar(fn_.yielded(fn_.op(step.op).regions[0])[0])));
      onExit = threads_.hazards;
      carried.bindArguments(1);
      runRegion(step, 1);
      carried.fill(1);
      closeIteration(step.op, allocations);
      return truth(true);
    });
    code_.place(end);
    threads_.hazards.merge(onExit);
    carried.bindResults();
  }

  Role& role_;
  const Function& fn_;
  Code& code_;
  Threads& threads_;
  Buffers& buffers_;
  TmaStores* tmaStores_;
  std::map<OpId, Lookahead> lookaheads_;
};

}  // namespace

void lowerSteps(Role& role, Buffers& buffers, TmaStores* tmaStores, const Steps& steps) {
  StepLowering(role, buffers, tmaStores).run(steps);
}

}  // namespace despina::gpu

#include "gpu/lower/blocks.h"

#include <set>

#include "gpu/lower/dots.h"
#include "gpu/lower/global.h"
#include "gpu/lower/lookahead.h"
#include "gpu/lower/operations.h"
#include "gpu/lower/tcgen05.h"
#include "gpu/plan/demands.h"
#include "gpu/plan/prefetch.h"
#include "gpu/ptx/pack.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The registers in which a branch or a loop passes its values on. Narrow elements stay packed.
class Carried {
 public:
  Carried(Role& role, OpId id) : role_(role), channels_(channelsOf(role.fn, id)), results_(role.fn.op(id).results) {
    for (size_t i = 0; i < results_.size(); ++i) {
      if (role.plan.tensorMemory.homeOf(results_[i]) >= 0) continue;
      const Type& type = role.fn.type(results_[i]);
      Channel channel{
          i, type.dtype,
          type.isScalar() ? Layout::scalar(role.threads.warps) : channelLayout(role.kernel, role.layouts, results_[i])};
      const int count = channel.layout.registerCount();
      channel.isPacked =
          channel.dtype != DType::I1 && byteSize(channel.dtype) < 4 && count * byteSize(channel.dtype) >= 4;
      channel.registers.resize(channel.isPacked ? count * byteSize(channel.dtype) / 4 : count);
      for (Operand& reg : channel.registers)
        reg = role.code.fresh(channel.isPacked ? Kind::B32 : kindOf(channel.dtype));
      all_.push_back(std::move(channel));
    }
  }

  /// Moves the values of source 0 or 1 in, all at once.
  void fill(int source) {
    Operands from;
    Operands to;
    for (const Channel& channel : all_) {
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
    for (const Channel& channel : all_) bind(channels_.arguments[region][channel.index], channel);
  }

  void bindResults() {
    for (const Channel& channel : all_) bind(results_[channel.index], channel);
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
  std::vector<Channel> all_;
};

class BlockLowering {
 public:
  BlockLowering(Role& role, Buffers& buffers)
      : role_(role),
        tile_(role.tileKernel),
        fn_(role.fn),
        code_(role.code),
        threads_(role.threads),
        buffers_(buffers),
        tensorMemory_(role, buffers) {}

  void run() {
    lower(Function::body());
    tensorMemory_.finish();
  }

 private:
  void lower(BlockId block) {
    role_.enter(block);
    std::vector<OpId> ops = fn_.block(block).ops;
    std::erase_if(ops, [&](OpId id) { return !role_.program.runsInPlace[id]; });
    for (size_t i = 0; i < ops.size(); ++i) {
      if (fn_.op(ops[i]).kind == OpKind::CopyNext && hidesCopies(ops[i + 1])) {
        interleave(tile_.groupOf(fn_.op(ops[i])).loop, ops[i + 1]);
        ++i;
      } else {
        lower(ops[i]);
      }
    }
  }

  /// A short loop would spend more on the addresses of iterations that it does not have.
  bool hidesCopies(OpId id) const {
    constexpr int kShortLoop = 4;
    return fn_.op(id).kind == OpKind::Dot && canHideCopies(role_, id) &&
           role_.kernel.mostIterations(role_.kernel.loopOf(id)) > kShortLoop;
  }

  void interleave(OpId loop, OpId dot) {
    const DeferredCopies copies = buffers_.deferCopies(loop);
    threads_.module.locate(fn_.op(dot).location);
    role_.bind(fn_.op(dot).result(), lowerDot(role_, buffers_, dot, copies));
  }

  void lower(OpId id) {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::Yield) return;
    threads_.module.locate(op.location);
    if (role_.plan.isTcgen05(id)) return tensorMemory_.issueDot(id);
    switch (op.kind) {
      case OpKind::If: return branch(id);
      case OpKind::For: return countedLoop(id);
      case OpKind::While: return conditionalLoop(id);
      case OpKind::AwaitDots: return awaitDots(op.attributes.pending.value_or(0));
      case OpKind::TmemLoad: return tensorMemory_.load(op.source(), TileKernel::tmemNumber(op));
      case OpKind::TmemStore: return tensorMemory_.store(op.source(), TileKernel::tmemNumber(op));
      case OpKind::Fill: return buffers_.fill(TileKernel::bufferNumber(op));
      case OpKind::Acquire: return buffers_.acquire(TileKernel::bufferNumber(op));
      case OpKind::Release: return release(op);
      case OpKind::StartCopies: return buffers_.startCopies(tile_.groupOf(op));
      case OpKind::AwaitCopies: return buffers_.awaitCopies(tile_.groupOf(op).loop);
      case OpKind::CopyNext: return buffers_.copyNext(tile_.groupOf(op).loop);
      case OpKind::EndCopies: return code_.emit("cp.async.wait_group 0");
      case OpKind::LoadFirst: return loadFirst(tile_.groupOf(op));
      case OpKind::TakeLoads: return lookaheads_.at(tile_.groupOf(op).loop).take();
      case OpKind::LoadNext: return loadNext(tile_.groupOf(op));
      case OpKind::LoadEarly: return loadEarly(tile_.groupOf(op));
      case OpKind::Prefetch: return prefetch(tile_.groupOf(op));
      case OpKind::TakeTurn: return threads_.takeTurn();
      case OpKind::PassTurn: return threads_.passTurn();
      default: return lowerOperation(role_, buffers_, id);
    }
  }

  Operand iterationOf(OpId loop) { return role_.scalar(role_.kernel.iterationOf(loop)); }

  void awaitDots(int pending) {
    role_.plan.usesTcgen05() ? tensorMemory_.awaitDots(pending)
                             : code_.emit("wgmma.wait_group.sync.aligned {}", pending);
  }

  void release(const Op& op) {
    const Operand count = op.operands.empty() ? imm(1) : role_.scalar(op.tripCount());
    buffers_.release(TileKernel::bufferNumber(op), code_.less(immediate(count.kind, 0), count));
  }

  void loadFirst(const LoadGroup& group) {
    Lookahead& lookahead = lookaheads_.try_emplace(group.loop, role_, group.loop).first->second;
    for (const OpId load : group.loads) {
      if (const int buffer = role_.plan.bufferOf(load); buffer >= 0) {
        lookahead.addIndicesOf(role_.plan.buffers[buffer]);
      } else {
        lookahead.add(load, role_.layouts.accesses.at(load));
      }
    }
    lookahead.issue(role_.firstIteration(group.loop), 0);
  }

  void loadNext(const LoadGroup& group) { lookaheads_.at(group.loop).issue(iterationOf(group.loop), 1, group.loads); }

  void loadEarly(const LoadGroup& group) {
    for (const OpId load : group.loads) lowerOperation(role_, buffers_, load);
  }

  void prefetch(const LoadGroup& group) {
    role_.atIteration(group.loop, iterationOf(group.loop), Prefetches::kCacheDistance, [&] {
      for (const OpId load : group.loads) prefetchToCache(role_, load);
    });
  }

  void branch(OpId id) {
    const Op& op = fn_.op(id);
    const Operand condition = role_.scalar(op.condition());
    Carried carried(role_, id);
    const std::string otherwise = code_.label();
    const std::string end = code_.label();
    code_.nest([&] {
      code_.jump(otherwise, code_.invert(condition));
      code_.nest([&] {
        lower(op.regions[0]);
        carried.fill(0);
        code_.jump(end);
      });
      code_.nest([&] {
        code_.place(otherwise);
        lower(op.regions[1]);
        carried.fill(1);
        code_.place(end);
      });
    });
    carried.bindResults();
  }

  void countedLoop(OpId id) {
    const Op& op = fn_.op(id);
    const Operand count = role_.scalar(op.tripCount());
    Carried carried(role_, id);
    carried.fill(0);
    const Operand iteration = code_.fresh(count.kind);
    code_.assign(iteration, immediate(count.kind, 0));
    const auto body = [&] {
      // Unrolling gains a loop of tensor-core work nothing, and costs the assembler time.
      const bool isProducer = &role_.program != &tile_.consumer;
      if (isProducer || role_.kernel.hasDotWithin(id)) code_.emit(".pragma \"nounroll\"");
      role_.bind(role_.kernel.iterationOf(id), iteration);
      carried.bindArguments(0);
      lower(op.regions[0]);
      carried.fill(1);
      const Operand next = code_.add(iteration, immediate(count.kind, 1));
      code_.assign(iteration, next);
      return code_.less(next, count);
    };
    code_.when(code_.less(immediate(count.kind, 0), count), [&] { code_.repeat(body); });
    carried.bindResults();
  }

  void conditionalLoop(OpId id) {
    const Op& op = fn_.op(id);
    Carried carried(role_, id);
    carried.fill(0);
    const std::string end = code_.label();
    code_.repeat([&] {
      carried.bindArguments(0);
      lower(op.regions[0]);
      code_.jump(end, code_.invert(role_.scalar(fn_.yielded(op.regions[0])[0])));
      carried.bindArguments(1);
      lower(op.regions[1]);
      carried.fill(1);
      return truth(true);
    });
    code_.place(end);
    carried.bindResults();
  }

  Role& role_;
  const TileKernel& tile_;
  const Function& fn_;
  Code& code_;
  Threads& threads_;
  Buffers& buffers_;
  TensorMemory tensorMemory_;
  std::map<OpId, Lookahead> lookaheads_;
};

}  // namespace

void lowerBlocks(Role& role, Buffers& buffers) { BlockLowering(role, buffers).run(); }

}  // namespace despina::gpu

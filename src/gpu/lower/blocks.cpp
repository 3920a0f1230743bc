#include "gpu/lower/blocks.h"

#include <set>

#include "gpu/lower/convert.h"
#include "gpu/lower/global.h"
#include "gpu/lower/lookahead.h"
#include "gpu/lower/operations.h"
#include "gpu/plan/demands.h"
#include "gpu/plan/prefetch.h"
#include "gpu/thread/pack.h"
#include "ir/cases.h"
#include "ir/control.h"
#include "support/check.h"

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
          type.isScalar() ? Layout::scalar(role.threads.shape) : channelLayout(role.kernel, role.layouts, results_[i])};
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
  BlockLowering(Role& role, Buffers& buffers, const VendorLowering& vendor)
      : role_(role),
        tile_(role.tileKernel),
        fn_(role.fn),
        code_(role.code),
        threads_(role.threads),
        buffers_(buffers),
        vendor_(vendor) {}

  void run() { lower(Function::body()); }

 private:
  void lower(BlockId block) {
    role_.enter(block);
    std::vector<OpId> ops = fn_.block(block).ops;
    std::erase_if(ops, [&](OpId id) { return !role_.program.runsInPlace[id] || fn_.op(id).kind == OpKind::Yield; });
    for (size_t next = 0; next < ops.size();) {
      threads_.module.locate(fn_.op(ops[next]).location);
      const size_t taken = vendor_(std::span(ops).subspan(next));
      if (taken == 0) lower(ops[next]);
      next += std::max<size_t>(taken, 1);
    }
  }

  void lower(OpId id) {
    const Op& op = fn_.op(id);
    switch (op.kind) {
      case DESPINA_FAMILIES(Source, Memory):
      case DESPINA_FAMILY(Statement): return lowerOperation(role_, buffers_, id);
      case OpKind::If: return branch(id);
      case OpKind::For: return countedLoop(id);
      case OpKind::While: return conditionalLoop(id);
      case OpKind::Yield: internalError("a yield is its owner's to lower");
      case OpKind::Convert: return convertTile(id);
      case OpKind::Acquire: return buffers_.stage(TileKernel::bufferNumber(op));
      case OpKind::Release: return;
      case OpKind::LoadFirst: return loadFirst(tile_.groupOf(op));
      case OpKind::TakeLoads: return lookaheads_.at(tile_.groupOf(op).loop).take();
      case OpKind::LoadNext: return loadNext(tile_.groupOf(op));
      case OpKind::LoadEarly: return loadEarly(tile_.groupOf(op));
      case OpKind::Prefetch: return prefetch(tile_.groupOf(op));
      case OpKind::AwaitDots:
      case OpKind::TmemStore:
      case OpKind::TmemLoad:
      case OpKind::Fill:
      case OpKind::StartCopies:
      case OpKind::AwaitCopies:
      case OpKind::CopyNext:
      case OpKind::EndCopies:
      case OpKind::TakeTurn:
      case OpKind::PassTurn: internalError("the vendor must lower this operation");
    }
  }

  void convertTile(OpId id) {
    const ValueId value = fn_.op(id).source();
    const Conversion& conversion = tile_.conversions.at(id);
    role_.supply(value,
                 convert(threads_, conversion, {role_.get(value, conversion.from)}, role_.scratchOf(id)).front());
  }

  Operand iterationOf(OpId loop) { return role_.scalar(role_.kernel.iterationOf(loop)); }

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
    const int otherwise = code_.label();
    const int end = code_.label();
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
      if (isProducer || role_.kernel.hasDotWithin(id)) code_.append({inst::KeepRolled{}});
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
    const int end = code_.label();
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
  const VendorLowering& vendor_;
  std::map<OpId, Lookahead> lookaheads_;
};

}  // namespace

void lowerBlocks(Role& role, Buffers& buffers, const VendorLowering& vendor) {
  BlockLowering(role, buffers, vendor).run();
}

}  // namespace despina::gpu

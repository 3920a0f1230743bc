#include "gpu/tile/producer.h"

#include <algorithm>
#include <utility>

#include "gpu/analysis/slices.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

class ProducerWriter {
 public:
  ProducerWriter(TileKernel& tile, RoleProgram& producer)
      : tile_(tile), plan_(tile.plan), producer_(producer), fn_(producer.fn) {}

  void write(BlockId block) {
    std::vector<OpId> out;
    for (const OpId id : std::exchange(fn_.block(block).ops, {})) {
      const Op& op = fn_.op(id);
      const int buffer = plan_.bufferOf(id);
      const bool isFilled = buffer >= 0 && plan_.buffers[buffer].isProduced();
      if (plan_.producerControl.contains(id)) {
        writeControl(id, out);
      } else if (op.kind == OpKind::Yield) {
        out.push_back(id);
      } else if (isFilled || std::ranges::any_of(op.results, [&](ValueId result) { return isNeeded(result); })) {
        producer_.runsInPlace[id] = false;
        out.push_back(id);
      }
      if (isFilled) out.push_back(producer_.add(OpKind::Fill, op.location, BufferAttributes{.buffer = buffer}));
    }
    fn_.block(block).ops = std::move(out);
  }

 private:
  bool isNeeded(ValueId value) const { return plan_.producerValues.contains(value); }

  void writeControl(OpId id, std::vector<OpId>& out) {
    const Op& op = fn_.op(id);
    for (size_t i = op.results.size(); i-- > 0;) {
      bool isCarried = isNeeded(op.results[i]);
      for (const auto& arguments : channelsOf(fn_, id).arguments) isCarried |= isNeeded(arguments[i]);
      if (!isCarried) eraseChannel(fn_, id, i);
    }
    for (const BlockId region : op.regions) write(region);
    if (const LoadGroup group = gatheredLoadsOf(id); !group.loads.empty()) {
      const auto add = [&](OpKind kind) {
        return producer_.add(kind, op.location, GroupAttributes{.group = tile_.numberOf(group)});
      };
      out.push_back(add(OpKind::LoadFirst));
      std::vector<OpId>& body = fn_.block(op.regions[0]).ops;
      body.insert(body.begin(), {add(OpKind::TakeLoads), add(OpKind::LoadNext)});
    }
    out.push_back(id);
  }

  /// The loads of a loop whose addresses can be looked up an iteration early.
  LoadGroup gatheredLoadsOf(OpId loop) const {
    const AnalyzedKernel& kernel = tile_.kernel;
    LoadGroup group{loop};
    for (const Buffer& buffer : plan_.buffers) {
      if (!buffer.isProduced() || kernel.loopOf(buffer.load) != loop || fn_.op(loop).isLoopOverPrograms()) continue;
      if (hasIndexLoads(kernel, buffer.load) && isAddressableAhead(kernel, buffer.load))
        group.loads.push_back(buffer.load);
    }
    return group;
  }

  TileKernel& tile_;
  const Plan& plan_;
  RoleProgram& producer_;
  Function& fn_;
};

}  // namespace

void splitProducer(TileKernel& tile) {
  if (!tile.plan.hasProducer()) return;
  const int warps = tile.plan.producerWarps();
  ProducerWriter(tile, tile.producer.emplace(RoleProgram{tile.kernel.fn, warps})).write(Function::body());
}

}  // namespace despina::gpu

#include "gpu/plan/staging.h"

#include <algorithm>

#include "gpu/plan/dots.h"
#include "ir/access.h"
#include "support/round_up.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Whether the operation can be computed again, in any layout, by threads that share nothing.
bool isRecomputable(const Op& op) {
  return isElementwise(op.kind) || info(op.kind).family == Family::Source || op.kind == OpKind::View ||
         op.kind == OpKind::Reshape;
}

/// All that the producer must compute to follow the kernel to some loads and find their addresses.
class ProducerSlice {
 public:
  explicit ProducerSlice(const Kernel& kernel) : kernel_(&kernel) {}

  std::set<ValueId> values;
  std::set<OpId> control;

  /// Fails if the load depends on what only the computing warps have.
  bool add(OpId load) {
    const Op& op = kernel_->fn.op(load);
    return kernel_->isStable(load) && addControl(kernel_->structure.parentOf(load)) && addAll(op.operands);
  }

 private:
  bool addAll(const Values& all) {
    return std::all_of(all.begin(), all.end(), [&](ValueId value) { return addValue(value); });
  }

  bool addControl(OpId id) {
    if (id == kNoOp || !control.insert(id).second) return true;
    const Op& op = kernel_->fn.op(id);
    const ValueId steering = op.kind == OpKind::While ? kernel_->fn.yielded(op.regions[0])[0] : op.operands[0];
    return addValue(steering) && addControl(kernel_->structure.parentOf(id));
  }

  bool addValue(ValueId value) {
    if (!values.insert(value).second) return true;
    const Function& fn = kernel_->fn;
    const Op* op = fn.definer(value);
    if (op && op->kind == OpKind::Load) return add(fn.definerId(value));
    if (op && info(op->kind).family != Family::Control) return isRecomputable(*op) && addAll(op->operands);
    const analysis::Structure& structure = kernel_->structure;
    return fn.type(value).isScalar() && addAll(structure.sources(value)) &&
           addControl(op ? fn.definerId(value) : structure.ownerOf(structure.blockOf(value)));
  }

  const Kernel* kernel_;
};

class Stager {
 public:
  Stager(const Kernel& kernel, Plan& plan) : kernel_(kernel), fn_(kernel.fn), plan_(plan), slice_(kernel) {}

  void run() {
    std::vector<OpId> candidates = kernel_.accesses;
    std::erase_if(candidates, [&](OpId id) { return !isWorthStaging(id); });
    const bool usesProducer =
        std::any_of(kernel_.dots.begin(), kernel_.dots.end(),
                    [&](OpId dot) { return fitsWgmma(fn_, fn_.op(dot), plan_.wishes.architecture); }) &&
        std::any_of(candidates.begin(), candidates.end(),
                    [&](OpId load) { return isBesideDot(load) && ProducerSlice(kernel_).add(load); });
    for (const OpId load : candidates) {
      if (ProducerSlice extended = slice_; usesProducer && extended.add(load)) {
        slice_ = std::move(extended);
        stage(load, Feed::Producer);
      } else if (std::set<ValueId> seen; isBesideDot(load) && canPrefetch(load, kernel_.loopOf(load), seen)) {
        stage(load, Feed::Prefetch);
      }
    }
    plan_.producerValues = std::move(slice_.values);
    plan_.producerControl = std::move(slice_.control);
  }

 private:
  /// Whether it is in the body of the innermost loop around some `dot`.
  bool isBesideDot(OpId load) const {
    const OpId loop = kernel_.loopOf(load);
    if (loop == kNoOp || fn_.op(loop).attributes.overPrograms) return false;
    return std::any_of(kernel_.dots.begin(), kernel_.dots.end(), [&](OpId dot) {
      return kernel_.structure.isWithin(dot, loop) &&
             kernel_.structure.loopDepth(fn_.op(dot).result()) == kernel_.structure.loopDepth(fn_.op(load).result());
    });
  }

  bool feedsDot(ValueId value) const {
    const std::vector<analysis::Use>& uses = kernel_.structure.uses(value);
    return std::any_of(uses.begin(), uses.end(), [&](analysis::Use use) {
      const Op& user = fn_.op(use.op);
      return user.kind == OpKind::Dot ? use.operand < 2 : isAlias(fn_, user) && feedsDot(user.result());
    });
  }

  Panels panelsOf(OpId load) const {
    const Type& type = fn_.type(fn_.op(load).result());
    const int innerAxis = AccessPattern::of(kernel_, load).innerAxis;
    return {type.shape, innerAxis >= 0 ? innerAxis : type.rank() - 1, byteSize(type.dtype)};
  }

  bool isWorthStaging(OpId id) const {
    const Op& op = fn_.op(id);
    if (op.kind != OpKind::Load || fn_.type(op.result()).isScalar()) return false;
    if (!feedsDot(op.result()) && !isBesideDot(id)) return false;
    const Panels panels = panelsOf(id);
    if (panels.rowBytes() < 32) return false;
    // A row of scales is not worth any threads' time, but as a box it costs next to nothing.
    return panels.rowCount() >= 8 || (isBesideDot(id) && panels.bytes() <= Panels::kAlignment &&
                                      BulkBox::of(kernel_, id, AccessPattern::of(kernel_, id)));
  }

  /// Whether the load can be run for a later iteration, given only that iteration's number.
  bool canPrefetch(OpId load, OpId loop, std::set<ValueId>& seen) const {
    const Op& op = fn_.op(load);
    if (op.kind == OpKind::Load ? !kernel_.isStable(load, loop) : !isRecomputable(op)) return false;
    return std::all_of(op.operands.begin(), op.operands.end(), [&](ValueId value) {
      if (!kernel_.structure.isWithin(value, loop) || !seen.insert(value).second) return true;
      if (!fn_.definer(value)) return value == fn_.block(fn_.op(loop).regions[0]).arguments[0];
      return canPrefetch(fn_.definerId(value), loop, seen);
    });
  }

  /// Whether each row is one run in memory that is live from its start, yet not aligned as `cp.async` needs it.
  bool needsShifting(OpId load) const {
    const AccessPattern pattern = AccessPattern::of(kernel_, load);
    const Access access = Access::of(fn_.op(load));
    if (pattern.innerAxis < 0 || access.box.empty() || pattern.vector * pattern.elementBytes >= kLeastCopyBytes)
      return false;
    const auto isEven = [&](ValueId value) {
      return fn_.type(value).isScalar() || fn_.shape(value)[pattern.innerAxis] == 1;
    };
    return isEven(access.pointer) && isEven(access.mask) && fn_.constantBits(access.value) == 0 &&
           kernel_.integers.range(access.box[pattern.innerAxis].begin).high <= 0;
  }

  void stage(OpId load, Feed feed) {
    Buffer buffer{.value = fn_.op(load).result(), .panels = panelsOf(load), .feed = feed, .load = load};
    if (feed == Feed::Producer) buffer.box = BulkBox::of(kernel_, load, AccessPattern::of(kernel_, load));
    if (buffer.box) buffer.feed = Feed::Bulk;
    buffer.isShifted = !buffer.box && needsShifting(load);

    const int slots = isBesideDot(load) ? plan_.wishes.stages : 1;
    const int bytes = buffer.panels.bytes() + (buffer.isShifted ? buffer.panels.totalRows() * kVectorBytes : 0);
    const int slotBytes = roundUp(bytes, Panels::kAlignment);
    buffer.ring = findRing(buffer, slotBytes);
    if (buffer.ring == plan_.rings.size()) plan_.rings.push_back({buffer.feed, slotBytes});
    plan_.rings[buffer.ring].slots = std::max(plan_.rings[buffer.ring].slots, slots);
    plan_.buffers.push_back(std::move(buffer));
  }

  /// Whether the earlier load's tile is done with before the later load: its block has been left, or a branch or a
  /// loop, at which all products finish, comes after its last use.
  bool precedes(OpId earlier, OpId later) const {
    const BlockId block = kernel_.structure.blockOf(earlier);
    const OpId ancestor = kernel_.ancestorIn(block, later);
    if (ancestor == kNoOp) return true;
    std::set<OpId> users;
    for (Values pending{fn_.op(earlier).result()}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      for (const analysis::Use use : kernel_.structure.uses(value)) {
        users.insert(kernel_.ancestorIn(block, use.op));
        if (isAlias(fn_, fn_.op(use.op))) pending.push_back(fn_.op(use.op).result());
      }
    }
    for (const OpId id : fn_.block(block).ops) {
      if (users.empty() && info(fn_.op(id).kind).family == Family::Control && !kernel_.isPlainBranch(id)) return true;
      if (id == ancestor) break;
      users.erase(id);
    }
    return false;
  }

  /// A ring that the buffer can share, or else the number of a new one. The newest is the likeliest to be deep.
  int findRing(const Buffer& buffer, int slotBytes) const {
    for (int ring = static_cast<int>(plan_.rings.size()) - 1; ring >= 0 && buffer.isProduced(); --ring) {
      if (plan_.rings[ring].feed != buffer.feed || plan_.rings[ring].slotBytes != slotBytes) continue;
      const auto conflicts = [&](const Buffer& other) {
        return other.ring == ring && !precedes(other.load, buffer.load);
      };
      if (std::none_of(plan_.buffers.begin(), plan_.buffers.end(), conflicts)) return ring;
    }
    return static_cast<int>(plan_.rings.size());
  }

  const Kernel& kernel_;
  const Function& fn_;
  Plan& plan_;
  ProducerSlice slice_;
};

}  // namespace

void stageLoads(const Kernel& kernel, Plan& plan) { Stager(kernel, plan).run(); }

}  // namespace despina::gpu

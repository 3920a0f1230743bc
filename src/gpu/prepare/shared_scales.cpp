#include "gpu/prepare/shared_scales.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "gpu/analysis/staged_loads.h"
#include "gpu/prepare/guard.h"
#include "ir/access.h"
#include "ir/rewrite.h"
#include "passes/dead_code.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Fewer scales cost no more than the branch.
constexpr int kLeastDistinct = 4;

/// A load whose elements differ only by way of one quotient.
struct GroupedLoad {
  OpId load = kNoOp;
  OpId quotient = kNoOp;
  /// The tiles between the two.
  std::set<OpId> address;
  /// The element-wise steps that follow, each the only user of the one before.
  std::vector<OpId> users;
};

/// Whether it divides by one number, which may be as large as the tile.
bool dividesIntoGroups(const Function& fn, const Op& op) {
  if (op.kind != OpKind::Div) return false;
  const Op* view = fn.definer(op.rhs(), OpKind::View);
  return view ? fn.type(view->source()).isScalar()
              : fn.constantInteger(op.rhs()) >= fn.type(op.result()).elementCount();
}

bool hasPlainBox(const Function& fn, const Access& access) {
  for (size_t axis = 0; axis < access.box.size(); ++axis) {
    const auto& [stride, begin, end] = access.box[axis];
    if (fn.constantInteger(stride) != 0 || fn.constantInteger(begin) != 0 ||
        fn.constantInteger(end) != fn.shape(access.value)[axis])
      return false;
  }
  return true;
}

std::vector<OpId> soleUsersOf(const AnalyzedKernel& kernel, OpId load) {
  std::vector<OpId> users;
  for (ValueId value = kernel.fn.op(load).result(); kernel.structure.uses(value).size() == 1;) {
    const OpId id = kernel.structure.uses(value)[0].op;
    const Op& user = kernel.fn.op(id);
    if (kernel.structure.blockOf(id) != kernel.structure.blockOf(load)) break;
    if (!isElementwise(user.kind) && user.kind != OpKind::View) break;
    users.push_back(id);
    value = user.result();
  }
  return users;
}

std::optional<GroupedLoad> analyzeGrouping(const AnalyzedKernel& kernel, OpId load) {
  const Function& fn = kernel.fn;
  if (!isColumnVector(kernel, load, kLeastDistinct) || !isBesideDot(kernel, load) || fn.mustRun(load)) return {};
  const Access access = Access::of(fn.op(load));
  if (!hasPlainBox(fn, access) || fn.constantBits(access.mask) != 1) return {};
  GroupedLoad grouped{.load = load, .users = soleUsersOf(kernel, load)};
  for (Values pending{access.pointer}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (fn.type(value).isScalar()) continue;
    const Op* op = fn.definer(value);
    if (!op) return {};
    const OpId id = fn.definerId(value);
    if (dividesIntoGroups(fn, *op)) {
      if (grouped.quotient != kNoOp && grouped.quotient != id) return {};
      grouped.quotient = id;
      pending.push_back(op->rhs());
    } else if (!isElementwise(op->kind) && op->kind != OpKind::View && op->kind != OpKind::Constant) {
      return {};
    } else if (grouped.address.insert(id).second) {
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
  }
  return grouped.quotient == kNoOp || grouped.users.empty() ? std::nullopt : std::optional(grouped);
}

/// Writes the scalar twin of each step of the address before that step, so that it is in no more loops.
class ScaleSharer {
 public:
  ScaleSharer(Function& fn, const GroupedLoad& grouped) : fn_(fn), grouped_(grouped) {}

  void visit(OpId id, Builder& out) {
    if (id == grouped_.quotient) divide(fn_.op(id), out);
    if (hasFailed_) return;
    if (grouped_.address.contains(id)) writeTwin(fn_.op(id), out);
    if (id == grouped_.load) load(fn_.op(id), out);
    if (id == grouped_.users.back()) branch(fn_.op(id), out);
  }

 private:
  ValueId twinOf(ValueId value) const { return fn_.type(value).isScalar() ? value : twins_.at(value); }

  /// Division is monotonic, so if the extremes have one quotient, all have.
  void divide(const Op& quotient, Builder& out) {
    Guard guard(out);
    const std::optional<Guard::Interval> range = guard.bounds(quotient.lhs());
    hasFailed_ = !range;
    if (!range) return;
    const ValueId divisor = twinOf(quotient.rhs());
    const auto divided = [&](ValueId bound) {
      return out.binary(OpKind::Div, out.cast(bound, fn_.dtype(divisor)), divisor);
    };
    const ValueId first = twins_[quotient.result()] = divided(range->low);
    guard.require(out.binary(OpKind::Lt, out.integer(fn_.type(divisor), 0), divisor));
    guard.require(out.binary(OpKind::Eq, first, divided(range->high)));
    isShared_ = guard.holds();
  }

  void writeTwin(const Op& op, Builder& out) {
    Values operands;
    for (const ValueId operand : op.operands) operands.push_back(twinOf(operand));
    twins_[op.result()] =
        op.kind == OpKind::View ? operands[0] : out.emit(op.kind, operands, {fn_.dtype(op.result())}, op.attributes);
  }

  /// Both loads stay outside the branch, where they can be issued early, and one of them is masked off.
  void load(Op& op, Builder& out) {
    Access access = Access::of(op);
    const Type type{fn_.dtype(op.result())};
    const Access single{twinOf(access.pointer), isShared_, out.constant(type, 0)};
    const ValueId scale = out.emit(OpKind::Load, single.operands(), type, op.attributes);
    shared_ = out.broadcast(scale, fn_.shape(op.result()));
    access.mask = out.binary(OpKind::Xor, isShared_, out.boolean(true));
    op.operands = access.operands();
  }

  void branch(Op& last, Builder& out) {
    const ValueId loaded = fn_.op(grouped_.load).result();
    const auto useInstead = [&](ValueId scales) {
      Builder inside = out.at(fn_.addBlock());
      Cloner cloner(inside);
      cloner.map(loaded, scales);
      cloner.clone(grouped_.users);
      inside.yield({cloner[last.result()]});
      return inside.block;
    };
    replace(last, OpKind::If, {isShared_}, {}, {useInstead(shared_), useInstead(loaded)});
  }

  Function& fn_;
  const GroupedLoad& grouped_;
  std::map<ValueId, ValueId> twins_;
  bool hasFailed_ = false;
  ValueId isShared_ = kNoValue;
  ValueId shared_ = kNoValue;
};

}  // namespace

void shareScales(Function& fn) {
  // One load to a loop, since another's users might be the same operations.
  std::map<OpId, GroupedLoad> byLoop;
  {
    const AnalyzedKernel kernel(fn);
    for (const OpId access : kernel.accesses) {
      if (const std::optional<GroupedLoad> grouped = analyzeGrouping(kernel, access))
        byLoop.emplace(kernel.loopOf(access), *grouped);
    }
  }
  for (const auto& [loop, grouped] : byLoop) {
    ScaleSharer sharer(fn, grouped);
    forEachOp(fn, [&](OpId id, Builder& out) { sharer.visit(id, out); });
  }
  // Else simplifying would merge the branch's steps with their originals, and so move them out of it.
  if (!byLoop.empty()) passes::removeDeadCode(fn);
}

}  // namespace despina::gpu

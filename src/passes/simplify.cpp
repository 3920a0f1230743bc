#include "passes/simplify.h"

#include <unordered_set>
#include <utility>

#include "ir/builder.h"
#include "ir/control.h"
#include "passes/fold.h"

namespace despina::passes {

using namespace ir;

namespace {

/// Hashes and compares operations by what they compute.
struct SameComputation {
  const Function* fn;

  size_t operator()(OpId id) const {
    const Op& op = fn->op(id);
    size_t hash = static_cast<size_t>(op.kind) + (op.kind == OpKind::Constant ? op.bits() * 31 : 0);
    for (const ValueId operand : op.operands) hash = hash * 1000003 + static_cast<size_t>(operand);
    return hash;
  }

  bool operator()(OpId first, OpId second) const {
    const Op& a = fn->op(first);
    const Op& b = fn->op(second);
    return a.kind == b.kind && a.operands == b.operands && a.attributes == b.attributes &&
           a.results.size() == b.results.size() && fn->type(a.result()) == fn->type(b.result());
  }
};

class Simplifier final : public Emitter {
 public:
  explicit Simplifier(Function& fn) : fn_(fn), available_(0, SameComputation{&fn}, SameComputation{&fn}) {}

  void run() {
    const std::vector<OpId> ops = std::exchange(fn_.block(block_).ops, {});
    for (size_t i = 0; i < fn_.parameters.size(); ++i) {
      const ValueId parameter = fn_.block(block_).arguments[i];
      if (!fn_.parameters[i].facts.isOne) continue;
      replacements_[parameter] = emit(OpKind::Constant, {}, fn_.type(parameter), ConstantAttributes{.bits = 1});
    }
    for (const OpId id : ops) place(id);
  }

  ValueId emit(OpKind kind, Values operands, Type type, Attributes attributes) override {
    const OpId id = fn_.addOp({kind, std::move(operands), {}, {}, std::move(attributes), location_});
    const ValueId result = fn_.addResult(id, std::move(type));
    place(id);
    return resolve(result);
  }

 private:
  using OpSet = std::unordered_set<OpId, SameComputation, SameComputation>;

  ValueId resolve(ValueId value) {
    while (replacements_[value] != kNoValue) value = replacements_[value];
    return value;
  }

  void replace(const Values& old, const Values& with) {
    for (size_t i = 0; i < old.size(); ++i) replacements_[old[i]] = with[i];
  }

  /// Appends the operation to the current block, or something simpler in its stead.
  void place(OpId id) {
    Op& op = fn_.op(id);
    for (ValueId& operand : op.operands) operand = resolve(operand);
    location_ = op.location;
    if (resolveControl(id)) return;
    if (op.regions.empty() && op.results.size() == 1) {
      if (const std::optional<ValueId> folded = fold(fn_, op, *this)) return replace(op.results, {*folded});
    }
    if (op.regions.empty() && !op.results.empty() && !fn_.hasEffects(id)) {
      const auto [twin, isNew] = available_.insert(id);
      if (!isNew) return replace(op.results, fn_.op(*twin).results);
      scope_.push_back(id);
    }
    const bool isControl = info(op.kind).family == Family::Control;
    for (const BlockId region : op.regions) isControl ? simplifyRegion(region) : simplifyIsolated(region);
    if (op.kind == OpKind::If) forwardCommonYields(id);
    fn_.block(block_).ops.push_back(id);
  }

  void simplifyRegion(BlockId region) {
    const BlockId outer = std::exchange(block_, region);
    const size_t mark = scope_.size();
    for (const OpId id : std::exchange(fn_.block(region).ops, {})) place(id);
    for (; scope_.size() > mark; scope_.pop_back()) available_.erase(scope_.back());
    block_ = outer;
  }

  /// A combining region may not use the values around it.
  void simplifyIsolated(BlockId region) {
    OpSet outer(0, SameComputation{&fn_}, SameComputation{&fn_});
    available_.swap(outer);
    simplifyRegion(region);
    available_.swap(outer);
  }

  /// Drops or inlines an operation whose course is known, and says whether it did.
  bool resolveControl(OpId id) {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::Assert || op.kind == OpKind::Assume) return fn_.constantBits(op.operands[0]) == 1;
    if (op.kind == OpKind::Store) return fn_.constantBits(op.operands[1]) == 0;
    if (isLoop(op.kind)) forwardUnchanged(id);
    if (op.kind != OpKind::If && op.kind != OpKind::For) return false;
    const std::optional<int64_t> known = fn_.constantInteger(op.operands[0]);
    if (!known || *known > 1) return false;
    if (op.kind == OpKind::If) {
      inlineRegion(op.regions[*known == 1 ? 0 : 1], op.results);
    } else if (*known == 1) {
      Values arguments = op.operands;
      arguments[0] = emit(OpKind::Constant, {}, fn_.type(op.operands[0]), {});
      replace(fn_.block(op.regions[0]).arguments, arguments);
      inlineRegion(op.regions[0], op.results);
    } else {
      replace(op.results, Values(op.operands.begin() + 1, op.operands.end()));
    }
    return true;
  }

  void inlineRegion(BlockId region, const Values& results) {
    const std::vector<OpId>& ops = fn_.block(region).ops;
    for (size_t i = 0; i + 1 < ops.size(); ++i) place(ops[i]);
    replace(results, fn_.yielded(region));
  }

  /// A carried value that the loop never changes is its initial value.
  void forwardUnchanged(OpId loop) {
    const auto channels = channelsOf(fn_, loop);
    for (size_t i = fn_.op(loop).results.size(); i-- > 0;) {
      const ValueId initial = channels.sources[0][i];
      const ValueId next = resolve(channels.sources[1][i]);
      if (next != channels.arguments.back()[i] && next != initial) continue;
      for (const auto& list : channels.arguments) replacements_[list[i]] = initial;
      replacements_[fn_.op(loop).results[i]] = initial;
      eraseChannel(fn_, loop, i);
    }
  }

  void forwardCommonYields(OpId branch) {
    const auto channels = channelsOf(fn_, branch);
    for (size_t i = fn_.op(branch).results.size(); i-- > 0;) {
      if (channels.sources[0][i] != channels.sources[1][i]) continue;
      replacements_[fn_.op(branch).results[i]] = channels.sources[0][i];
      eraseChannel(fn_, branch, i);
    }
  }

  Function& fn_;
  BlockId block_ = Function::body();
  LocationId location_ = kNowhere;
  IdMap<ValueId, ValueId> replacements_{kNoValue};
  /// The pure operations that dominate the current place, as a set and in order of entry.
  OpSet available_;
  std::vector<OpId> scope_;
};

}  // namespace

void simplify(Function& fn) { Simplifier(fn).run(); }

}  // namespace despina::passes

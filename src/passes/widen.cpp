#include <utility>

#include "analysis/structure.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "passes/passes.h"

namespace despina::passes {

using namespace ir;

namespace {

/// Each value on the way to an address or a mask gets a twin, computed beside it in 64 bits.
class Widener {
 public:
  explicit Widener(Function& fn) : fn_(fn), structure_(fn) {}

  std::map<ValueId, DType> run() {
    fn_.walk(Function::body(), [&](OpId id) {
      if (usesTwin(fn_.op(id))) want(fn_.op(id).operands[1]);
    });
    while (!pending_.empty()) {
      const ValueId value = pending_.back();
      pending_.pop_back();
      for (const ValueId source : structure_.sources(value)) want(source);
      if (const Op* op = fn_.definer(value); op && widensThrough(*op)) {
        for (size_t i = firstWidened(*op); i < op->operands.size(); ++i) want(op->operands[i]);
      }
    }
    rewrite(Function::body());
    return std::move(widened_);
  }

 private:
  /// An offset's index and an access's mask are both operand 1.
  static bool usesTwin(const Op& op) { return op.kind == OpKind::Offset || info(op.kind).family == Family::Memory; }

  /// The condition of a select between integers is data, and stays as it is.
  size_t firstWidened(const Op& op) const {
    return op.kind == OpKind::Select && fn_.dtype(op.result()) != DType::I1 ? 1 : 0;
  }

  bool widensThrough(const Op& op) const {
    const bool isMask = fn_.dtype(op.result()) == DType::I1;
    switch (op.kind) {
      case OpKind::Constant:
      case OpKind::Iota:
      case OpKind::Add:
      case OpKind::Sub:
      case OpKind::Mul:
      case OpKind::Neg: return !isMask;
      case OpKind::And:
      case OpKind::Or:
      case OpKind::Xor: return isMask;
      case OpKind::Eq:
      case OpKind::Ne:
      case OpKind::Lt:
      case OpKind::Le: return isSigned(fn_.dtype(op.operands[0]));
      case OpKind::Cast: return op.attributes.implicit && !isMask && isSigned(fn_.dtype(op.operands[0]));
      case OpKind::Select:
      case OpKind::Hint:
      case OpKind::View:
      case OpKind::Reshape: return true;
      default: return false;
    }
  }

  void want(ValueId value) {
    if (wanted_[value] || !(isSigned(fn_.dtype(value)) || fn_.dtype(value) == DType::I1)) return;
    wanted_[value] = true;
    pending_.push_back(value);
  }

  Type twinType(ValueId value) const {
    return fn_.dtype(value) == DType::I1 ? fn_.type(value) : fn_.type(value).with(DType::I64);
  }

  ValueId twin(ValueId value) const { return twins_[value] == kNoValue ? value : twins_[value]; }

  void extend(Builder& out, ValueId value) {
    if (wanted_[value] && twins_[value] == kNoValue) twins_[value] = out.cast(value, twinType(value).dtype);
  }

  void recompute(Builder& out, const Op& op) {
    Values operands = op.operands;
    for (size_t i = firstWidened(op); i < operands.size(); ++i) operands[i] = twin(operands[i]);
    const ValueId result = op.result();
    if (op.kind == OpKind::Cast) {
      twins_[result] = operands[0];
    } else if (const std::optional<int64_t> constant = fn_.constantInteger(result)) {
      twins_[result] = out.integer(twinType(result), *constant);
    } else if (operands != op.operands || twinType(result) != fn_.type(result)) {
      twins_[result] = out.emit(op.kind, std::move(operands), twinType(result), op.attributes);
      const bool mayWrap = info(op.kind).family == Family::Arithmetic && twinType(result) != fn_.type(result);
      if (mayWrap) widened_.emplace(twins_[result], fn_.dtype(result));
    }
  }

  /// Gives a control operation one more channel for each that is wanted wide.
  void rewriteControl(OpId id) {
    const auto channels = channelsOf(fn_, id);
    std::vector<size_t> widened;
    for (size_t i = 0, count = fn_.op(id).results.size(); i < count; ++i) {
      const ValueId result = fn_.op(id).results[i];
      bool isWanted = wanted_[result];
      for (const auto& list : channels.arguments) isWanted |= wanted_[list[i]];
      if (!isWanted) continue;
      widened.push_back(i);
      twins_[result] = fn_.addResult(id, twinType(result));
      for (size_t region = 0; region < channels.arguments.size(); ++region) {
        const ValueId argument = channels.arguments[region][i];
        twins_[argument] = fn_.addArgument(fn_.op(id).regions[region], twinType(result));
      }
    }
    for (const BlockId region : fn_.op(id).regions) rewrite(region);
    for (const auto& source : channels.sources) {
      for (const size_t i : widened) source.values->push_back(twin(source[i]));
    }
  }

  void rewrite(BlockId block) {
    const std::vector<OpId> ops = std::exchange(fn_.block(block).ops, {});
    Builder out(fn_, block);
    for (const ValueId argument : fn_.block(block).arguments) extend(out, argument);
    for (const OpId id : ops) {
      Op& op = fn_.op(id);
      out.location = op.location;
      if (usesTwin(op)) op.operands[1] = twin(op.operands[1]);
      if (info(op.kind).family == Family::Control && !op.regions.empty()) rewriteControl(id);
      out.append(id);
      if (op.results.size() == 1 && wanted_[op.result()] && widensThrough(op)) recompute(out, op);
      for (const ValueId result : op.results) extend(out, result);
    }
  }

  Function& fn_;
  analysis::Structure structure_;
  IdMap<ValueId, bool> wanted_;
  IdMap<ValueId, ValueId> twins_{kNoValue};
  Values pending_;
  std::map<ValueId, DType> widened_;
};

}  // namespace

std::map<ValueId, DType> widenOffsets(Function& fn) { return Widener(fn).run(); }

}  // namespace despina::passes

#include <algorithm>

#include "analysis/spans.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/wide_values.h"

namespace despina::passes {

using namespace ir;

namespace {

/// Makes the wide values int64, and puts a cast wherever one of them meets an int32.
class Widener {
 public:
  explicit Widener(Function& fn) : fn_(fn), structure_(fn), isWide_(findWideValues(fn, structure_)) {}

  std::map<ValueId, DType> run() {
    std::map<ValueId, DType> arithmetic;
    for (size_t i = 0; i < fn_.valueCount(); ++i) {
      const auto value = static_cast<ValueId>(i);
      if (!isWide_[value] || fn_.dtype(value) != DType::I32) continue;
      isWidened_[value] = true;
      fn_.setType(value, fn_.type(value).with(DType::I64));
      const Op* op = fn_.definer(value);
      if (op && info(op->kind).family == Family::Arithmetic) arithmetic.emplace(value, DType::I32);
    }
    forEachOp(fn_, [&](OpId id, Builder& out) {
      Values operands = fn_.op(id).operands;
      for (int i = 0; i < operands.size(); ++i) {
        if (!isWidened_[operands[i]] && fn_.dtype(operands[i]) != DType::I32) continue;
        operands[i] = out.cast(operands[i], typeWanted({id, i}));
      }
      fn_.op(id).operands = std::move(operands);
    });
    return arithmetic;
  }

 private:
  /// For an operand that was written as int32.
  DType typeWanted(analysis::Use use) const {
    const Op& op = fn_.op(use.op);
    const DType given = fn_.dtype(op.operands[use.operand]);
    const auto wideIfAny = [&](const Values& values) {
      return std::ranges::any_of(values, [&](ValueId value) { return isWidened_[value]; }) ? DType::I64 : DType::I32;
    };
    if (op.kind == OpKind::Cast || op.kind == OpKind::Offset || op.kind == OpKind::Print) return given;
    if (op.kind == OpKind::For && use.operand == 0) return given;
    if (op.kind == OpKind::Gather && use.operand == 1) return DType::I32;
    if (info(op.kind).family == Family::Comparison) return wideIfAny(op.operands);
    if (info(op.kind).family != Family::Control) return wideIfAny(op.results);
    const Values destinations = structure_.destinations(use);
    // Only the `yield` of a reduction or a scan has none.
    return wideIfAny(destinations.empty() ? fn_.op(structure_.parentOf(use.op)).results : destinations);
  }

  Function& fn_;
  analysis::Structure structure_;
  IdMap<ValueId, bool> isWide_;
  IdMap<ValueId, bool> isWidened_;
};

}  // namespace

std::map<ValueId, DType> widenOffsets(Function& fn) {
  if (analysis::hasSmallTensors(fn)) return {};
  return Widener(fn).run();
}

}  // namespace despina::passes

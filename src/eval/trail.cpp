#include "eval/trail.h"

#include <algorithm>

namespace despina::eval {

using namespace ir;

void Trail::blame(OpId culprit, int64_t position) {
  const ValueId value = fn_.op(culprit).result();
  Tile& marks = marks_[value];
  marks.resize(tiles_[value].size());
  if (marks[position] == 0) marks[position] = static_cast<uint64_t>(culprit) + 1;
  isStarted_ = true;
}

std::optional<OpId> Trail::culpritOf(ValueId value, int64_t position) const {
  if (!touches(value) || marks_[value][position] == 0) return std::nullopt;
  return static_cast<OpId>(marks_[value][position] - 1);
}

void Trail::carry(std::span<const ValueId> targets, std::span<const ValueId> sources) {
  if (!isStarted_) return;
  std::vector<Tile> copies;
  for (const ValueId source : sources) copies.push_back(marks_[source]);
  for (size_t i = 0; i < targets.size(); ++i) marks_[targets[i]] = std::move(copies[i]);
}

void Trail::follow(const Op& op) {
  if (!isStarted_) return;
  for (const ValueId result : op.results) marks_[result].clear();
  if (std::none_of(op.operands.begin(), op.operands.end(), [&](ValueId operand) { return touches(operand); })) return;
  if (op.kind == OpKind::View || op.kind == OpKind::Reshape || op.kind == OpKind::Split) rearrange(fn_, op, marks_);
  if (isElementwise(op.kind)) followElements(op);
}

void Trail::followElements(const Op& op) {
  Tile& marks = marks_[op.result()] = Tile(tiles_[op.result()].size());
  for (size_t i = 0; i < marks.size(); ++i) {
    const auto markOf = [&](size_t n) { return touches(op.operands[n]) ? marks_[op.operands[n]][i] : 0; };
    const auto isCleanZero = [&](size_t n) { return markOf(n) == 0 && tiles_[op.operands[n]][i] == 0; };
    if ((op.kind == OpKind::And || op.kind == OpKind::Mul) && (isCleanZero(0) || isCleanZero(1))) continue;
    const auto isCleanTruth = [&](size_t n) { return markOf(n) == 0 && tiles_[op.operands[n]][i] == 1; };
    if (op.kind == OpKind::Or && fn_.dtype(op.result()) == DType::I1 && (isCleanTruth(0) || isCleanTruth(1))) continue;
    for (size_t n = 0; n < op.operands.size(); ++n) {
      const bool isPassedOver = op.kind == OpKind::Select && n == (tiles_[op.operands[0]][i] != 0 ? 2 : 1);
      if (!isPassedOver) marks[i] = std::max(marks[i], markOf(n));
    }
  }
}

}  // namespace despina::eval

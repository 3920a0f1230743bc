#include "eval/trail.h"

#include <algorithm>
#include <array>
#include <utility>

namespace despina::eval {

using namespace ir;

namespace {

/// Either may be empty. An element that has a culprit keeps it.
void addMarks(Tile& marks, std::span<const uint64_t> more) {
  if (marks.empty()) return marks.assign(more.begin(), more.end());
  std::ranges::transform(more, marks, marks.begin(),
                         [](uint64_t added, uint64_t kept) { return kept != 0 ? kept : added; });
}

}  // namespace

void Trail::blame(OpId culprit, int64_t position) {
  const ValueId value = fn_.op(culprit).result();
  Tile& marks = marks_[value];
  marks.resize(tiles_[value].size());
  if (marks[position] == 0) marks[position] = static_cast<uint64_t>(culprit) + 1;
  isStarted_ = true;
}

void Trail::blameWhereZero(OpId culprit, const Tile& mask) {
  Tile& marks = marks_[fn_.op(culprit).result()];
  marks.resize(mask.size());
  std::ranges::transform(mask, marks.begin(),
                         [&](uint64_t bit) { return bit == 0 ? static_cast<uint64_t>(culprit) + 1 : 0; });
  isStarted_ = true;
}

void Trail::drop() {
  if (std::exchange(isStarted_, false)) marks_ = {};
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
  if (reach_ == Reach::Elements) return;
  if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) followCombination(op);
  if (op.kind == OpKind::Histogram)
    marks_[op.result()].assign(tiles_[op.result()].size(), std::ranges::max(marks_[op.source()]));
  if (op.kind == OpKind::Dot) followProduct(op);
}

void Trail::followElements(const Op& op) {
  Tile& marks = marks_[op.result()];
  if (op.kind == OpKind::Select) {
    const Tile& condition = tiles_[op.condition()];
    marks.assign(condition.size(), 0);
    for (const auto [side, truth] : {std::pair(op.ifTrue(), 1U), std::pair(op.ifFalse(), 0U)}) {
      const std::span<const uint64_t> more = marks_[side];
      for (size_t i = 0; i < more.size(); ++i) marks[i] |= condition[i] == truth ? more[i] : 0;
    }
    return addMarks(marks, marks_[op.condition()]);
  }
  for (const ValueId operand : op.operands) addMarks(marks, marks_[operand]);

  // A clean operand may settle the result by itself.
  const bool isEitherTrue = op.kind == OpKind::Or && fn_.dtype(op.result()) == DType::I1;
  if (op.kind != OpKind::And && op.kind != OpKind::Mul && !isEitherTrue) return;
  for (const auto [settler, other] : {std::pair(op.lhs(), op.rhs()), std::pair(op.rhs(), op.lhs())}) {
    if (!touches(other)) continue;
    const std::span<const uint64_t> values = tiles_[settler];
    const std::span<const uint64_t> own = marks_[settler];
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == (isEitherTrue ? 1 : 0) && (own.empty() || own[i] == 0)) marks[i] = 0;
    }
  }
}

void Trail::followCombination(const Op& op) {
  const AxisSplit split(fn_.shape(op.source()), op.axis());
  Tile marks(tiles_[op.result()].size());
  for (const ValueId operand : op.operands) {
    const Tile& more = marks_[operand];
    for (int64_t line = 0; !more.empty() && line < split.outer * split.inner; ++line) {
      uint64_t soFar = 0;
      for (int64_t step = 0; step < split.length; ++step) {
        const int64_t at =
            split.position(line / split.inner, op.isReversed() ? split.length - 1 - step : step, line % split.inner);
        soFar = std::max(soFar, more[at]);
        uint64_t& mark = marks[op.kind == OpKind::Scan ? at : line];
        mark = std::max(mark, soFar);
      }
    }
  }
  for (const ValueId result : op.results) marks_[result] = marks;
}

/// An element spoils its row or its column of the result, unless all that it is multiplied by are clean zeros.
void Trail::followProduct(const Op& op) {
  const Shape& shape = fn_.shape(op.result());
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = fn_.shape(op.lhs()).back();
  Tile& marks = marks_[op.result()] = marks_[op.accumulator()];
  marks.resize(tiles_[op.result()].size());
  struct Side {
    ValueId value;
    int64_t lines;       ///< the rows of the left operand, or the columns of the right
    int64_t lineStride;  ///< and the other two in the operand
    int64_t depthStride;
  };
  const std::array sides = {Side{op.lhs(), rows, depth, 1}, Side{op.rhs(), columns, 1, columns}};
  for (int64_t batch = 0; batch < std::ssize(marks) / (rows * columns); ++batch) {
    const auto at = [&](const Side& side, int64_t line, int64_t k) {
      return batch * side.lines * depth + line * side.lineStride + k * side.depthStride;
    };
    for (const int which : {0, 1}) {
      const Side& side = sides[which];
      const Side& other = sides[1 - which];
      const Tile& own = marks_[side.value];
      const Tile& othersMarks = marks_[other.value];
      const Tile& othersValues = tiles_[other.value];
      Tile spoilt(own.empty() ? 0 : side.lines);
      for (int64_t k = 0; !own.empty() && k < depth; ++k) {
        bool matters = false;
        for (int64_t line = 0; !matters && line < other.lines; ++line)
          matters =
              othersValues[at(other, line, k)] != 0 || (!othersMarks.empty() && othersMarks[at(other, line, k)] != 0);
        for (int64_t line = 0; matters && line < side.lines; ++line)
          spoilt[line] = std::max(spoilt[line], own[at(side, line, k)]);
      }
      for (int64_t row = 0; !own.empty() && row < rows; ++row) {
        uint64_t* result = &marks[(batch * rows + row) * columns];
        for (int64_t column = 0; column < columns; ++column)
          result[column] = std::max(result[column], spoilt[which == 0 ? row : column]);
      }
    }
  }
}

}  // namespace despina::eval

#include "gpu/analysis/conventional_map.h"

#include <algorithm>

#include "gpu/analysis/launch_reader.h"
#include "gpu/layout.h"
#include "ir/access.h"

namespace despina::gpu {

using namespace ir;
using analysis::Polynomial;

namespace {

std::optional<Polynomial> exactQuotient(const Polynomial::Term& term, const Polynomial& divisor) {
  if (divisor.terms().size() != 1) return {};
  const auto& [factors, coefficient] = divisor.terms()[0];
  if (coefficient <= 0 || term.coefficient % coefficient != 0 || !std::ranges::includes(term.factors, factors))
    return {};
  Polynomial::Term quotient{.coefficient = term.coefficient / coefficient};
  std::ranges::set_difference(term.factors, factors, std::back_inserter(quotient.factors));
  return Polynomial::sum({quotient});
}

LaunchExpression clamped(LaunchExpression value, int64_t least, LaunchExpression most) {
  using enum LaunchExpression::Kind;
  return {Maximum, 0, {fixed(least), {Minimum, 0, {std::move(value), std::move(most)}}}};
}

class MatrixFinder {
 public:
  MatrixFinder(const AnalyzedKernel& kernel, OpId access, std::array<int, 2> axes)
      : fn_(kernel.fn),
        integers_(kernel.integers),
        launch_(kernel),
        access_(Access::of(fn_.op(access))),
        axes_(axes),
        elementBytes_(byteSize(fn_.dtype(access_.value))) {}

  std::optional<ConventionalMap> run() {
    constexpr int64_t kStrideOfOneRow = 1 << 30;
    map_.strideBytes = axes_[1] < 0 ? kStrideOfOneRow : integers_.exact(access_.box[axes_[1]].stride) * elementBytes_;
    const std::optional<Polynomial> offset = takeBase(integers_.exact(access_.pointer));
    if (!offset) return {};
    split(integers_.lowBits(*offset));
    expectZero(*offset - (map_.row * map_.strideBytes + map_.columnBytes + map_.otherBytes));
    if (map_.otherBytes.isZero()) findBound(1, map_.row);

    const LaunchExpression most = fixed(ConventionalMap::kMostExtent);
    map_.stride = clamped(launch_.read(map_.strideBytes).value_or(fixed(0)), kVectorBytes,
                          fixed(ConventionalMap::kMostStrideBytes));
    const LaunchExpression pitch =
        clamped({LaunchExpression::Kind::Quotient, 0, {map_.stride, fixed(elementBytes_)}}, 1, most);
    for (const int i : {0, 1}) {
      const LaunchExpression& limit = i == 0 ? pitch : most;
      const std::optional<Polynomial>& bound = map_.bounds[i];
      map_.extents[i] = bound ? clamped(launch_.read(*bound).value_or(limit), 1, limit) : limit;
    }
    return std::move(map_);
  }

 private:
  std::optional<Polynomial> takeBase(const Polynomial& address) {
    for (const ValueId symbol : address.symbols()) {
      const std::optional<int> parameter = fn_.parameterIndex(symbol);
      if (!parameter || fn_.dtype(symbol) != DType::Pointer || integers_.divisor(symbol) < kVectorBytes) continue;
      map_.base = *parameter;
      return address - Polynomial::symbol(symbol);
    }
    return {};
  }

  void expectZero(const Polynomial& error) {
    if (!error.isZero()) map_.errors.push_back(error);
  }

  void split(const Polynomial& offset) {
    const Polynomial stride = integers_.lowBits(map_.strideBytes);
    for (const Polynomial::Term& term : offset.terms()) {
      if (const std::optional<Polynomial> rows = exactQuotient(term, stride)) {
        map_.row = map_.row + *rows;
      } else {
        Polynomial& part = looksLikeColumn(term) ? map_.columnBytes : map_.otherBytes;
        part = part + Polynomial::sum({term});
      }
    }
    const Polynomial rest = map_.columnBytes + map_.otherBytes;
    if (const std::optional<Polynomial> column = rest.dividedBy(elementBytes_)) findBound(0, *column);
    if (!map_.bounds[0]) return;
    map_.columnBytes = rest;
    map_.otherBytes = 0;
  }

  /// A step of whole tiles, and not by another stride or by an offset in elements, which may reach any row.
  bool looksLikeColumn(const Polynomial::Term& term) const {
    return term.coefficient >= kVectorBytes && term.coefficient < map_.strideBytes.constant().value_or(INT64_MAX) &&
           std::ranges::none_of(term.factors, [&](ValueId factor) { return launch_.read(factor).has_value(); });
  }

  void findBound(int which, const Polynomial& coordinate) {
    const int axis = axes_[which];
    if (axis < 0 || integers_.range(access_.box[axis].end).low >= fn_.shape(access_.value)[axis]) return;
    const Polynomial begin = integers_.exact(access_.box[axis].begin);
    const Polynomial end = integers_.exact(access_.box[axis].end);
    const Polynomial expanded = integers_.lowBits(end);
    const Polynomial bound = coordinate + expanded;
    const auto isOfEnd = [&](ValueId symbol) { return expanded.mentions(symbol); };
    if (!std::ranges::all_of(bound.symbols(), isOfEnd) || !launch_.read(bound)) return;
    map_.bounds[which] = bound;
    expectZero(end - expanded);
    map_.beginsAtEdge[which] = !begin.isZero() && (coordinate + integers_.lowBits(begin)).isZero();
    if (map_.beginsAtEdge[which]) expectZero(coordinate + begin);
  }

  const Function& fn_;
  analysis::Integers& integers_;
  LaunchReader launch_;
  Access access_;
  std::array<int, 2> axes_;
  int elementBytes_;
  ConventionalMap map_;
};

}  // namespace

std::optional<ConventionalMap> ConventionalMap::of(const AnalyzedKernel& kernel, OpId access, std::array<int, 2> axes) {
  return MatrixFinder(kernel, access, axes).run();
}

}  // namespace despina::gpu

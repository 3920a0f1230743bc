#include "gpu/analysis/dependence.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/access.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Strides, distances and counts are kept below this, so that sums of a few products cannot overflow.
constexpr int64_t kLargest = int64_t{1} << 29;
/// Past this many values of one unknown, the answer is "may".
constexpr int64_t kMostTries = 4;

/// distance + sum(stride * x) = 0, where each unknown x lies in a range of its own.
class Equation {
 public:
  explicit Equation(int64_t distance) : distance_(distance) {}

  void addUnknown(int64_t stride, int64_t low, int64_t high) {
    if (stride < 0) return addUnknown(-stride, -high, -low);
    if (stride == 0) return;
    unknowns_[stride].low += low;
    unknowns_[stride].high += high;
  }

  bool mayHaveSolution() const { return maySolve(unknowns_.begin(), distance_); }

 private:
  struct Bounds {
    int64_t low = 0;
    int64_t high = 0;
  };
  using Unknowns = std::map<int64_t, Bounds, std::greater<>>;

  /// The largest stride leaves few values that the smaller ones can make up for.
  bool maySolve(Unknowns::const_iterator next, int64_t distance) const {
    if (next == unknowns_.end()) return distance == 0;
    const auto& [stride, bounds] = *next++;
    Bounds rest;
    for (auto later = next; later != unknowns_.end(); ++later) {
      rest.low += later->first * later->second.low;
      rest.high += later->first * later->second.high;
    }
    const auto floorOf = [&](int64_t value) { return value / stride - (value % stride < 0 ? 1 : 0); };
    const int64_t first = std::max(bounds.low, -floorOf(distance + rest.high));
    const int64_t last = std::min(bounds.high, floorOf(-distance - rest.low));
    if (last - first >= kMostTries) return true;
    for (int64_t x = first; x <= last; ++x) {
      if (maySolve(next, distance + stride * x)) return true;
    }
    return false;
  }

  int64_t distance_;
  Unknowns unknowns_;
};

std::optional<int64_t> modestConstant(const analysis::Polynomial& polynomial) {
  const std::optional<int64_t> value = polynomial.constant();
  return value && *value > -kLargest && *value < kLargest ? value : std::nullopt;
}

/// Says that a byte of `second` is a byte of `first`; nothing if that is not linear with constant coefficients.
std::optional<Equation> equationOf(const AnalyzedKernel& kernel, OpId first, OpId second) {
  const Function& fn = kernel.fn;
  const Access a = Access::of(fn.op(first));
  const Access b = Access::of(fn.op(second));
  if (!fn.type(a.pointer).isScalar() || !fn.type(b.pointer).isScalar()) return {};
  const std::optional<int64_t> distance =
      modestConstant(kernel.integers.exact(b.pointer) - kernel.integers.exact(a.pointer));
  if (!distance) return {};
  Equation equation(*distance);
  for (const auto& [access, sign] : {std::pair(&a, -1), std::pair(&b, 1)}) {
    const Type& type = fn.type(access->value);
    equation.addUnknown(sign, 0, byteSize(type.dtype) - 1);
    for (size_t axis = 0; axis < access->box.size(); ++axis) {
      if (type.shape[axis] == 1) continue;
      const auto stride = modestConstant(kernel.integers.exact(access->box[axis].stride) * byteSize(type.dtype));
      if (!stride) return {};
      equation.addUnknown(sign * *stride, 0, type.shape[axis] - 1);
    }
  }
  return equation;
}

}  // namespace

bool mayIntersect(const AnalyzedKernel& kernel, OpId first, OpId second) {
  if (!kernel.mayOverlap(first, second)) return false;
  const std::optional<Equation> equation = equationOf(kernel, first, second);
  return !equation || equation->mayHaveSolution();
}

bool mayIntersectAcross(const AnalyzedKernel& kernel, OpId loop, OpId first, OpId second) {
  if (!kernel.mayOverlap(first, second)) return false;
  const std::optional<Equation> equation = equationOf(kernel, first, second);
  if (!equation || kernel.fn.op(loop).kind != OpKind::For) return true;
  const ValueId iteration = kernel.iterationOf(loop);
  const analysis::Polynomial address = kernel.integers.exact(Access::of(kernel.fn.op(first)).pointer);
  for (const ValueId symbol : address.symbols()) {
    if (symbol != iteration && kernel.structure.isWithin(symbol, loop)) return true;
  }
  const std::optional<analysis::Polynomial> slope = address.slopeIn(iteration);
  const std::optional<int64_t> step = slope ? modestConstant(*slope) : std::nullopt;
  if (!step) return true;
  // No loop runs for longer than this in one program.
  const int64_t farthest = std::clamp<int64_t>(kernel.mostIterations(loop), 2, int64_t{1} << 32) - 1;
  return std::ranges::any_of(std::array{*step, -*step}, [&](int64_t stride) {
    Equation shifted = *equation;
    shifted.addUnknown(stride, 1, farthest);
    return shifted.mayHaveSolution();
  });
}

}  // namespace despina::gpu

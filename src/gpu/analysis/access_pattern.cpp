#include "gpu/analysis/access_pattern.h"

#include <algorithm>

#include "analysis/runs.h"
#include "gpu/analysis/kernel.h"
#include "ir/access.h"
#include "support/round_up.h"

namespace despina::gpu {

using namespace ir;

namespace {

class PatternFinder {
 public:
  PatternFinder(const AnalyzedKernel& kernel, const Op& op)
      : kernel_(kernel), access_(Access::of(op)), bytes_(byteSize(kernel.fn.dtype(access_.value))) {}

  /// If groups of `length` along the axis are contiguous: a power of two that divides each group's address.
  std::optional<int64_t> alignment(int axis, int length) const {
    const std::optional<int64_t> stride =
        access_.box.empty() ? 0 : kernel_.fn.constantInteger(access_.box[axis].stride);
    const std::optional<analysis::Run> run = runs(length).along(access_.pointer, axis);
    if (!stride || !run || run->step + *stride * bytes_ != bytes_) return std::nullopt;
    int64_t aligned = run->divisor;
    for (size_t other = 0; other < access_.box.size(); ++other) {
      if (kernel_.fn.shape(access_.value)[other] == 1) continue;
      const int64_t step = kernel_.integers.divisor(access_.box[other].stride) * bytes_;
      aligned = std::min(aligned, other == axis ? step * length : step);
    }
    return aligned;
  }

  bool allowsVector(int axis, int length) const {
    const std::optional<analysis::Run> mask = runs(length).along(access_.mask, axis);
    return mask && mask->step == 0 && alignment(axis, length) >= length * bytes_;
  }

  /// Whether the elements of each group of `length` along the axis have one address, mask and fill.
  bool isUniform(int axis, int length) const {
    if (!access_.box.empty()) {
      const auto& [stride, begin, end] = access_.box[axis];
      const int64_t bounds = std::min(kernel_.integers.divisor(begin), kernel_.integers.divisor(end));
      if (kernel_.fn.constantInteger(stride) != 0 || bounds < length) return false;
    }
    return std::ranges::all_of(Values{access_.pointer, access_.mask, access_.value}, [&](ValueId operand) {
      const std::optional<analysis::Run> run = runs(length).along(operand, axis);
      return run && run->step == 0;
    });
  }

 private:
  analysis::Runs runs(int length) const { return {kernel_.fn, kernel_.integers, length}; }

  const AnalyzedKernel& kernel_;
  Access access_;
  int bytes_;
};

}  // namespace

AccessPattern AccessPattern::of(const AnalyzedKernel& kernel, OpId access) {
  const Op& op = kernel.fn.op(access);
  const Type& type = kernel.fn.type(op.value());
  const PatternFinder finder(kernel, op);
  const bool isPlainLoad = op.kind == OpKind::Load && !op.isVolatile();
  AccessPattern pattern{.elementBytes = byteSize(type.dtype), .isStore = op.kind == OpKind::Store};
  for (int axis = type.rank() - 1; axis >= 0; --axis) {
    const Bits bits = axisBits(type.shape, axis);
    for (size_t i = 0; i < bits.size() && isPlainLoad && finder.isUniform(axis, 2 << i); ++i)
      pattern.uniformBits |= bits[i];
    if (pattern.innerAxis >= 0 || bits.empty() || !finder.alignment(axis, 2)) {
      pattern.order = pattern.order + bits;
      continue;
    }
    pattern.innerAxis = axis;
    pattern.innerBits = static_cast<int>(bits.size());
    pattern.order = bits + pattern.order;
    pattern.vector = static_cast<int>(std::min<int64_t>(kVectorBytes / pattern.elementBytes, type.shape[axis]));
    while (pattern.vector > 1 && !finder.allowsVector(axis, pattern.vector)) pattern.vector /= 2;
  }
  return pattern;
}

Layout AccessPattern::coalesced(ThreadShape threads) const {
  const int perThread = std::max((1 << order.size()) / threads.count(), 1);
  return Layout::blocked(order, std::min(vector, perThread), threads);
}

Layout AccessPattern::coalescedNear(const Layout& other) const {
  Layout layout = coalesced(other.threads());
  if (layout.hasCopies() || other.hasCopies()) return layout;
  const int vectorBits = log2(vectorIn(layout));
  const int lineBits =
      std::clamp(log2(kCacheLineBytes / elementBytes), vectorBits, vectorBits + log2(other.threads().lanes));
  const Bits line(order.begin(), order.begin() + std::max(std::min(lineBits, innerBits), vectorBits));

  uint32_t taken = span(line) | span(other.warps);
  const auto take = [&](const Bits& preferred) {
    for (const uint32_t bit : preferred + order) {
      if ((taken & bit) == 0) return taken |= bit, bit;
    }
    return 0U;
  };
  layout = {Bits(line.begin(), line.begin() + vectorBits), Bits(line.begin() + vectorBits, line.end()), other.warps};
  while (layout.lanes.size() < other.lanes.size()) layout.lanes.push_back(take(other.lanes));
  for (uint32_t& bit : layout.warps) bit = position(line, bit) >= 0 ? take(other.lanes) : bit;
  while (const uint32_t bit = take({})) layout.registers.push_back(bit);
  return layout;
}

int AccessPattern::vectorIn(const Layout& layout) const {
  int length = 1;
  while (length < vector && position(layout.registers, order[log2(length)]) >= 0) length *= 2;
  return length;
}

int AccessPattern::instructionsIn(const Layout& layout) const {
  return layout.without(uniformBits).registerCount() / vectorIn(layout);
}

int AccessPattern::registersIn(const Layout& layout) const {
  return instructionsIn(layout) * roundUp(vectorIn(layout) * elementBytes, 4) / 4;
}

bool AccessPattern::suits(const Layout& layout) const {
  // A tile with copies is small, or the operand of a broadcast.
  if (innerAxis < 0 || layout.hasCopies()) return true;
  const auto runBytes = [&](int bit, const Bits& holders) {
    while (bit < innerBits && position(holders, order[bit]) >= 0) ++bit;
    return elementBytes << bit;
  };
  const int bytes = vectorIn(layout) * elementBytes;
  const int byInstruction = runBytes(log2(vectorIn(layout)), layout.lanes);
  const int byWarp = runBytes(0, layout.lanes + layout.registers);
  const int bestBytes = vectorIn(coalesced(layout.threads())) * elementBytes;
  if (byInstruction >= kCacheLineBytes) return true;
  if (bytes == kVectorBytes && !isStore && byWarp >= kCacheLineBytes) return true;
  // Each store goes through to the L2 cache, which is slow to take long rows a sector at a time.
  if (isStore && byInstruction == kSectorBytes && byWarp >= 2 * kCacheLineBytes) return false;
  return byInstruction >= std::min(kSectorBytes, elementBytes << innerBits) && bytes >= std::min(8, bestBytes);
}

}  // namespace despina::gpu

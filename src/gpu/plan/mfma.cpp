#include "gpu/plan/mfma.h"

#include <algorithm>

namespace despina::gpu {
namespace {

/// Removes `count` bits from `first` on, and gives them, with 0 for those that are not there.
Bits takeOut(Bits& bits, size_t first, size_t count) {
  const auto begin = bits.begin() + std::min(first, bits.size());
  const auto end = bits.begin() + std::min(first + count, bits.size());
  Bits taken(begin, end);
  bits.erase(begin, end);
  taken.resize(count);
  return taken;
}

}  // namespace

Layout MfmaShape::accumulator(const Bits& rows, const Bits& columns, const Bits& others, const Bits& warps) const {
  Bits otherRows = rows;
  Bits otherColumns = columns;
  const Bits lanes = takeOut(otherRows, 0, log2(size)) + takeOut(otherColumns, log2(run), log2(groups()));
  return {otherColumns + otherRows + others, lanes, warps};
}

Layout MfmaShape::operand(const Layout& sums, Bits own, const Bits& depth, int neighbours) const {
  Bits inRegisters = depth;
  const Bits lanes = takeOut(own, 0, log2(size)) + takeOut(inRegisters, log2(neighbours), log2(groups()));
  return {inRegisters + sums.without(span(lanes)).registers, lanes, sums.warps};
}

Layout transposingLayout(const ir::Shape& shape, const Bits& inner, int mostLoaded, const Bits& vector,
                         ThreadShape threads) {
  const int perThread = log2(std::max<int64_t>(ir::elementCount(shape) / threads.count(), 1));
  const int wanted = std::max((perThread + 1) / 2, perThread - static_cast<int>(vector.size()));
  const int along = std::min({wanted, log2(mostLoaded), static_cast<int>(inner.size())});
  const int across = std::min(perThread - along, static_cast<int>(vector.size()));
  Bits order = Bits(inner.begin(), inner.begin() + along) + Bits(vector.begin(), vector.begin() + across);
  for (const uint32_t bit : inner + vector + IndexMap::ofBroadcast(shape, shape).bits) {
    if (position(order, bit) < 0) order.push_back(bit);
  }
  return Layout::blocked(order, 1 << (along + across), threads);
}

}  // namespace despina::gpu

#include "eval/product.h"

#include <algorithm>
#include <array>

#include "ir/element.h"

#ifdef __x86_64__
#define DESPINA_WIDE_VECTORS [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define DESPINA_WIDE_VECTORS
#endif

namespace despina::eval {
namespace {

/// Rows of a, b and c, which lie `depth`, `columns` and `columns` apart.
template <typename Wide>
struct Matrices {
  const Wide* a;
  const Wide* b;
  Wide* c;
  int64_t rows;
  int64_t columns;
  int64_t depth;

  /// A block of sums small enough to stay in registers.
  template <int Height, int Width>
  [[gnu::always_inline]] void addBlock(int64_t top, int64_t left) const {
    std::array<std::array<Wide, Width>, Height> sums{};
    for (int64_t k = 0; k < depth; ++k) {
      for (int i = 0; i < Height; ++i) {
        for (int j = 0; j < Width; ++j) sums[i][j] += a[(top + i) * depth + k] * b[k * columns + left + j];
      }
    }
    for (int i = 0; i < Height; ++i) {
      for (int j = 0; j < Width; ++j) c[(top + i) * columns + left + j] += sums[i][j];
    }
  }

  template <int Height, int Width>
  [[gnu::always_inline]] void addInBlocks() const {
    if constexpr (Width > 1) {
      if (rows % Height != 0 || columns % Width != 0) return addInBlocks<1, 1>();
    }
    for (int64_t left = 0; left < columns; left += Width) {
      for (int64_t top = 0; top < rows; top += Height) addBlock<Height, Width>(top, left);
    }
  }
};

DESPINA_WIDE_VECTORS void addProduct(const Matrices<double> matrices) { matrices.addInBlocks<4, 16>(); }
void addProduct(const Matrices<uint64_t> matrices) { matrices.addInBlocks<1, 4>(); }

template <typename Wide, typename Decode, typename Encode>
void multiplyAs(const ir::Function& fn, const ir::Op& dot, Tiles& tiles, Decode decode, Encode encode) {
  thread_local std::array<std::vector<Wide>, 3> wide;
  for (size_t n = 0; n < wide.size(); ++n) {
    const Tile& tile = tiles[dot.operands[n]];
    const DType type = fn.dtype(dot.operands[n]);
    wide[n].resize(tile.size());
    std::transform(tile.begin(), tile.end(), wide[n].begin(), [&](uint64_t bits) { return decode(type, bits); });
  }
  auto& [a, b, c] = wide;
  const ir::Type& type = fn.type(dot.result());
  const int64_t rows = type.shape[type.rank() - 2];
  const int64_t columns = type.shape.back();
  const int64_t depth = fn.shape(dot.operands[0]).back();
  for (int64_t batch = 0; batch * rows * columns < c.size(); ++batch) {
    addProduct(
        {&a[batch * rows * depth], &b[batch * depth * columns], &c[batch * rows * columns], rows, columns, depth});
  }
  Tile& result = tiles[dot.result()];
  result.resize(c.size());
  std::transform(c.begin(), c.end(), result.begin(), [&, dtype = type.dtype](Wide sum) { return encode(dtype, sum); });
}

}  // namespace

void multiply(const ir::Function& fn, const ir::Op& dot, Tiles& tiles) {
  if (isInteger(fn.dtype(dot.result())))
    return multiplyAs<uint64_t>(fn, dot, tiles, ir::decodeInteger, ir::encodeInteger);
  multiplyAs<double>(
      fn, dot, tiles, [](DType type, uint64_t bits) { return ir::decodeFloat(type, bits); },
      [](DType type, double sum) { return ir::encodeFloat(type, sum); });
}

}  // namespace despina::eval

#include "eval/product.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/element.h"
#include "support/wide_vectors.h"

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

  void addPlainly() const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        Wide& sum = c[row * columns + column];
        for (int64_t k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * columns + column];
      }
    }
  }
};

constexpr int kHeight = 4;
constexpr int kLanes = 4;
constexpr int kWidth = 2 * kLanes;

/// The same sums in the same order, a block at a time that stays in registers.
DESPINA_WIDE_VECTORS void addInBlocks(const Matrices<double> m) {
  using Vector [[gnu::vector_size(kLanes * sizeof(double))]] = double;
  struct Row {
    Vector left, right;
  };
  std::vector<Row> panel(m.depth);
  for (int64_t left = 0; left < m.columns; left += kWidth) {
    for (int64_t k = 0; k < m.depth; ++k) std::memcpy(&panel[k], &m.b[k * m.columns + left], sizeof(Row));
    for (int64_t top = 0; top < m.rows; top += kHeight) {
      std::array<Row, kHeight> sums;
      for (int i = 0; i < kHeight; ++i) std::memcpy(&sums[i], &m.c[(top + i) * m.columns + left], sizeof(Row));
      for (int64_t k = 0; k < m.depth; ++k) {
        for (int i = 0; i < kHeight; ++i) {
          sums[i].left += m.a[(top + i) * m.depth + k] * panel[k].left;
          sums[i].right += m.a[(top + i) * m.depth + k] * panel[k].right;
        }
      }
      for (int i = 0; i < kHeight; ++i) std::memcpy(&m.c[(top + i) * m.columns + left], &sums[i], sizeof(Row));
    }
  }
}

void addProduct(const Matrices<double>& matrices) {
  const bool fitsBlocks = matrices.rows % kHeight == 0 && matrices.columns % kWidth == 0;
  if (fitsBlocks && hasWideVectors()) return addInBlocks(matrices);
  matrices.addPlainly();
}

void addProduct(const Matrices<uint64_t>& matrices) { matrices.addPlainly(); }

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

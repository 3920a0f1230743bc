#include "eval/product.h"

#include <algorithm>
#include <array>
#include <cmath>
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

/// The same sums in the same order, in blocks of two vectors across that stay in registers.
template <int Lanes>
[[gnu::always_inline]] inline void addInBlocks(const Matrices<double>& m) {
  struct Row {
    [[gnu::vector_size(Lanes * sizeof(double))]] double left, right;
  };
  std::vector<double> panel(m.depth * 2 * Lanes);
  for (int64_t left = 0; left < m.columns; left += 2 * Lanes) {
    for (int64_t k = 0; k < m.depth; ++k) std::memcpy(&panel[k * 2 * Lanes], &m.b[k * m.columns + left], sizeof(Row));
    for (int64_t top = 0; top < m.rows; top += kHeight) {
      std::array<Row, kHeight> sums;
      for (int i = 0; i < kHeight; ++i) std::memcpy(&sums[i], &m.c[(top + i) * m.columns + left], sizeof(Row));
      for (int64_t k = 0; k < m.depth; ++k) {
        Row factors;
        std::memcpy(&factors.left, &panel[k * 2 * Lanes], sizeof factors.left);
        std::memcpy(&factors.right, &panel[(k * 2 + 1) * Lanes], sizeof factors.right);
        for (int i = 0; i < kHeight; ++i) {
          sums[i].left += m.a[(top + i) * m.depth + k] * factors.left;
          sums[i].right += m.a[(top + i) * m.depth + k] * factors.right;
        }
      }
      for (int i = 0; i < kHeight; ++i) std::memcpy(&m.c[(top + i) * m.columns + left], &sums[i], sizeof(Row));
    }
  }
}

DESPINA_WIDE_VECTORS void addInWideBlocks(const Matrices<double> m) { addInBlocks<4>(m); }
DESPINA_WIDEST_VECTORS void addInWidestBlocks(const Matrices<double> m) { addInBlocks<8>(m); }

void addProduct(const Matrices<double>& matrices) {
  const auto fits = [&](int width) { return matrices.rows % kHeight == 0 && matrices.columns % width == 0; };
  if (fits(16) && hasWidestVectors()) return addInWidestBlocks(matrices);
  if (fits(8) && hasWideVectors()) return addInWideBlocks(matrices);
  matrices.addPlainly();
}

void addProduct(const Matrices<uint64_t>& matrices) { matrices.addPlainly(); }

template <DType Type>
DESPINA_WIDE_VECTORS bool widenAs(DType type, const Tile& tile, std::vector<double>& wide) {
  if (type != Type) return false;
  std::ranges::transform(tile, wide.begin(), [](uint64_t bits) { return ir::decodeFloat(Type, bits); });
  return true;
}

void widen(DType type, const Tile& tile, std::vector<double>& wide) {
  using enum DType;
  if (hasWideVectors() &&
      (widenAs<F32>(type, tile, wide) || widenAs<F16>(type, tile, wide) || widenAs<BF16>(type, tile, wide)))
    return;
  std::ranges::transform(tile, wide.begin(), [&](uint64_t bits) { return ir::decodeFloat(type, bits); });
}

void widen(DType type, const Tile& tile, std::vector<uint64_t>& wide) {
  std::ranges::transform(tile, wide.begin(), [&](uint64_t bits) { return ir::decodeInteger(type, bits); });
}

void narrow(DType type, const std::vector<double>& wide, Tile& tile) {
  if (type == DType::F32) {
    std::ranges::transform(wide, tile.begin(), [](double sum) { return ir::encodeFloat(DType::F32, sum); });
  } else {
    std::ranges::transform(wide, tile.begin(), [&](double sum) { return ir::encodeFloat(type, sum); });
  }
}

void narrow(DType type, const std::vector<uint64_t>& wide, Tile& tile) {
  std::ranges::transform(wide, tile.begin(),
                         [&](uint64_t sum) { return ir::encodeInteger(type, static_cast<int64_t>(sum)); });
}

template <typename Wide>
void multiplyAs(const ir::Function& fn, const ir::Op& dot, Tiles& tiles) {
  thread_local std::array<std::vector<Wide>, 3> wide;
  for (size_t n = 0; n < wide.size(); ++n) {
    wide[n].resize(tiles[dot.operands[n]].size());
    widen(fn.dtype(dot.operands[n]), tiles[dot.operands[n]], wide[n]);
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
  narrow(type.dtype, c, result);
}

double decodeE2m1(uint64_t code) {
  constexpr std::array<double, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return (code & 8) != 0 ? -kMagnitudes[code & 7] : kMagnitudes[code & 7];
}

double decodeScale(DType type, uint64_t bits) {
  if (isFloat(type)) return ir::decodeFloat(type, bits);
  return bits == 255 ? NAN : std::ldexp(1, static_cast<int>(bits) - 127);
}

/// The numbers that an operand and its scales stand for, in row-major order.
std::vector<double> applyScales(const ir::Function& fn, const Tiles& tiles, ir::ValueId operand, ir::ValueId scales,
                                int depthAxis) {
  const ir::Type& type = fn.type(operand);
  std::array<int64_t, 2> perByte{1, 1};
  perByte[depthAxis] = isFloat(type.dtype) ? 1 : 2;
  const int64_t rows = type.shape[0] * perByte[0];
  const int64_t columns = type.shape[1] * perByte[1];
  const ir::Shape& runs = fn.shape(scales);
  std::vector<double> numbers;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const uint64_t bits = tiles[operand][row / perByte[0] * type.shape[1] + column / perByte[1]];
      const uint64_t scale = tiles[scales][row * runs[0] / rows * runs[1] + column * runs[1] / columns];
      const int64_t half = row % perByte[0] + column % perByte[1];
      numbers.push_back(decodeScale(fn.dtype(scales), scale) *
                        (isFloat(type.dtype) ? ir::decodeFloat(type.dtype, bits) : decodeE2m1(bits >> (4 * half))));
    }
  }
  return numbers;
}

void multiplyScaled(const ir::Function& fn, const ir::Op& dot, Tiles& tiles) {
  const std::vector<double> a = applyScales(fn, tiles, dot.lhs(), dot.lhsScales(), 1);
  const std::vector<double> b = applyScales(fn, tiles, dot.rhs(), dot.rhsScales(), 0);
  std::vector<double> c(tiles[dot.accumulator()].size());
  widen(DType::F32, tiles[dot.accumulator()], c);
  const ir::Shape& shape = fn.shape(dot.result());
  addProduct({a.data(), b.data(), c.data(), shape[0], shape[1], std::ssize(a) / shape[0]});
  tiles[dot.result()].resize(c.size());
  narrow(DType::F32, c, tiles[dot.result()]);
}

}  // namespace

void multiply(const ir::Function& fn, const ir::Op& dot, Tiles& tiles) {
  if (dot.isScaledDot()) return multiplyScaled(fn, dot, tiles);
  isInteger(fn.dtype(dot.result())) ? multiplyAs<uint64_t>(fn, dot, tiles) : multiplyAs<double>(fn, dot, tiles);
}

}  // namespace despina::eval

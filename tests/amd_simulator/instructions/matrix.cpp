// MFMA. One instruction multiplies `blocks` pairs of matrices, each `size` by `depth` and `depth` by `size`.
//
// Each lane has a few consecutive values of k for one row of A, or one column of B:
//
//     lane = row or column + size * (block + blocks * (k / values in a lane))
//
// A lane of the result has one column. Its rows go in groups of four registers, which take turns among the sets of
// lanes. In f64 the groups are single rows.

#include <cstdio>

#include "fault.h"
#include "wave.h"

namespace amdsim {
namespace {

struct Element {
  int bits;
  double (*decode)(u64 bits);
};

template <Float8 kKind>
double widenFloat8(u64 bits) {
  return decodeFloat8(bits, kKind);
}

Element elementNamed(std::string_view name) {
  if (name == "f16") return {16, [](u64 bits) { return fromBits<f16>(bits); }};
  if (name == "bf16") return {16, [](u64 bits) -> double { return fromBits<f32>(bits << 16); }};
  if (name == "xf32") return {32, [](u64 bits) -> double { return fromBits<f32>(bits >> 13 << 13); }};
  if (name == "f32") return {32, [](u64 bits) -> double { return fromBits<f32>(bits); }};
  if (name == "f64") return {64, [](u64 bits) { return fromBits<f64>(bits); }};
  if (name == "i8") return {8, [](u64 bits) -> double { return static_cast<int8_t>(bits); }};
  return {8, name == "fp8" ? widenFloat8<Float8::E4M3> : widenFloat8<Float8::E5M2>};
}

struct Product {
  int size, depth, blocks;
  Element a, b;
  bool isFusedChain;  ///< f32 and f64 round after each term; the others, here, only after the last
  std::vector<Operand> operands;
};

u64 elementBits(const Wave& wave, const Operand& operand, int bits, int lane, int index) {
  const Lanes* words = &wave.vectors[operand.first + (index * bits / 32)];
  return bits == 64 ? words[0][lane] | u64{words[1][lane]} << 32 : words[0][lane] >> (index * bits % 32);
}

/// By block, then k, then row or column.
using Factor = std::array<double, 8 * kLanes>;

void unpack(const Wave& wave, const Product& product, const Operand& operand, Element element, Factor& factor) {
  const int size = product.size, perLane = size * product.depth * product.blocks / kLanes;
  for (int group = 0; group < kLanes / size; ++group) {
    for (int index = 0; index < perLane; ++index) {
      const int k = (group / product.blocks * perLane) + index;
      double* line = &factor[((group % product.blocks * product.depth) + k) * size];
      for (int position = 0; position < size; ++position) {
        line[position] = element.decode(elementBits(wave, operand, element.bits, (group * size) + position, index));
      }
    }
  }
}

struct Place {
  int lane, index;
};

/// Of a row's first column in the result.
Place placeOfRow(int size, int block, int row, bool isDouble) {
  if (isDouble) return {(16 * (row % 4)) + (4 * block), row / 4};
  const int group = ((block * size) + row) / 4, sets = kLanes / size;
  return {group % sets * size, (group / sets * 4) + (row % 4)};
}

/// MFMA ignores EXEC.
template <typename Sum, int kSize>
void multiply(const Product& product, Wave& wave) {
  constexpr bool kIsDouble = sizeof(Sum) == 8;
  Factor a, b;
  unpack(wave, product, product.operands[1], product.a, a);
  unpack(wave, product, product.operands[2], product.b, b);
  const Operand &result = product.operands[0], &addend = product.operands[3];
  const u64 uniform = addend.isVector() ? 0 : wave.read(addend, kFormat<Sum>);
  std::array<Lanes, 32> words;
  for (int block = 0; block < product.blocks; ++block) {
    for (int row = 0; row < kSize; ++row) {
      const auto [lane, index] = placeOfRow(kSize, block, row, kIsDouble);
      double sums[kSize];
      for (int column = 0; column < kSize; ++column) {
        sums[column] = fromBits<Sum>(
            addend.isVector() ? elementBits(wave, addend, 8 * sizeof(Sum), lane + column, index) : uniform);
      }
      for (int k = block * product.depth; k < (block + 1) * product.depth; ++k) {
        const double left = a[(k * kSize) + row], *right = &b[k * kSize];
        if (product.isFusedChain) {
          for (int column = 0; column < kSize; ++column)
            sums[column] = std::fma(Sum(left), Sum(right[column]), Sum(sums[column]));
        } else {
          for (int column = 0; column < kSize; ++column) sums[column] += left * right[column];
        }
      }
      for (int column = 0; column < kSize; ++column) {
        const u64 bits = std::is_integral_v<Sum> ? static_cast<i64>(sums[column]) : toBits<Sum>(sums[column]);
        words[kIsDouble ? 2 * index : index][lane + column] = bits;
        if (kIsDouble) words[(2 * index) + 1][lane + column] = bits >> 32;
      }
    }
  }
  std::copy_n(words.begin(), result.count, &wave.vectors[result.first]);
}

template <typename Sum>
Action multiplication(Product product) {
  const auto perform = product.size == 32   ? multiply<Sum, 32>
                       : product.size == 16 ? multiply<Sum, 16>
                                            : multiply<Sum, 4>;
  return std::bind_front(perform, std::move(product));
}

/// A shape is written as in the mnemonic: "32x32x4_2b".
void addShapes(Opcodes& opcodes, const std::string& sum, const std::string& a, const std::string& b,
               std::initializer_list<const char*> shapes) {
  for (const char* shape : shapes) {
    Product product{.blocks = 1, .a = elementNamed(a), .b = elementNamed(b), .isFusedChain = a == sum};
    std::sscanf(shape, "%dx%*dx%d_%db", &product.size, &product.depth, &product.blocks);
    const auto actionFor = sum == "f32"   ? multiplication<f32>
                           : sum == "f64" ? multiplication<f64>
                                          : multiplication<i32>;
    const std::string name = "v_mfma_" + sum + "_" + shape + "_" + a + (a.ends_with("8") && a != "i8" ? "_" + b : "");
    opcodes[name] = [product, actionFor](Syntax& syntax) {
      Product bound = product;
      bound.operands = syntax.operands;
      return actionFor(std::move(bound));
    };
  }
}

}  // namespace

void addMatrixOpcodes(Opcodes& opcodes) {
  for (const char* half : {"f16", "bf16"}) {
    addShapes(opcodes, "f32", half, half, {"32x32x8", "16x16x16", "32x32x4_2b", "16x16x4_4b", "4x4x4_16b"});
  }
  addShapes(opcodes, "f32", "f32", "f32", {"32x32x2", "16x16x4", "32x32x1_2b", "16x16x1_4b", "4x4x1_16b"});
  addShapes(opcodes, "f32", "xf32", "xf32", {"32x32x4", "16x16x8"});
  addShapes(opcodes, "f64", "f64", "f64", {"16x16x4", "4x4x4_4b"});
  addShapes(opcodes, "i32", "i8", "i8", {"32x32x16", "16x16x32", "32x32x4_2b", "16x16x4_4b", "4x4x4_16b"});
  for (const char* a : {"fp8", "bf8"}) {
    for (const char* b : {"fp8", "bf8"}) addShapes(opcodes, "f32", a, b, {"32x32x16", "16x16x32"});
  }
}

}  // namespace amdsim

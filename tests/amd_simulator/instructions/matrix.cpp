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

/// A factor's values, by their position in a lane's registers, and then by lane.
using Factor = std::array<std::array<double, kLanes>, 8>;
using Unpack = void (*)(const Wave& wave, const Operand& operand, Factor& factor);

template <int kBits>
u64 elementBits(const Wave& wave, const Operand& operand, int lane, int index) {
  const Lanes* words = &wave.vectors[operand.first + (index * kBits / 32)];
  return kBits == 64 ? words[0][lane] | u64{words[1][lane]} << 32 : words[0][lane] >> (index * kBits % 32);
}

template <int kBits, typename Decode>
Unpack unpacking(Decode) {
  return [](const Wave& wave, const Operand& operand, Factor& factor) {
    for (int index = 0; index < 32 * operand.count / kBits; ++index) {
      for (int lane = 0; lane < kLanes; ++lane)
        factor[index][lane] = Decode()(elementBits<kBits>(wave, operand, lane, index));
    }
  };
}

Unpack unpackingOf(std::string_view type) {
  if (type == "f16") return unpacking<16>([](u32 bits) { return decodeHalf(bits); });
  if (type == "bf16") return unpacking<16>([](u32 bits) { return fromBits<f32>(bits << 16); });
  if (type == "xf32") return unpacking<32>([](u32 bits) { return fromBits<f32>(bits >> 13 << 13); });
  if (type == "f32") return unpacking<32>([](u32 bits) { return fromBits<f32>(bits); });
  if (type == "f64") return unpacking<64>([](u64 bits) { return fromBits<f64>(bits); });
  if (type == "i8") return unpacking<8>([](u32 bits) { return static_cast<int8_t>(bits); });
  if (type == "fp8") return unpacking<8>([](u32 bits) { return decodeFloat8(bits, Float8::E4M3); });
  return unpacking<8>([](u32 bits) { return decodeFloat8(bits, Float8::E5M2); });
}

struct Product {
  int size, depth, blocks;
  Unpack unpackA, unpackB;
  bool isFusedChain;  ///< f32 and f64 round after each term; the others, here, only after the last
  std::vector<Operand> operands;
  /// `cbsz` and `abid`: each group of this many blocks shares the A of one of them.
  int groupSize, sharedBlock;
};

struct Place {
  int lane, index;
};

/// Of a row's first column in the result.
Place placeOfRow(int size, int block, int row, bool isDouble) {
  if (isDouble) return {(16 * (row % 4)) + (4 * block), row / 4};
  const int group = ((block * size) + row) / 4, sets = kLanes / size;
  return {group % sets * size, (group / sets * 4) + (row % 4)};
}

template <typename Sum, int kSize>
void accumulateRow(const Product& product, const Factor& a, const Factor& b, int block, int row,
                   double (&sums)[kSize]) {
  const int perLane = kSize * product.depth * product.blocks / kLanes;
  const int rowLane = row + ((product.sharedBlock - (block % product.groupSize)) * kSize);
  for (int firstLane = block * kSize; firstLane < kLanes; firstLane += product.blocks * kSize) {
    for (int index = 0; index < perLane; ++index) {
      const double left = a[index][firstLane + rowLane], *right = &b[index][firstLane];
      if (product.isFusedChain) {
        for (int column = 0; column < kSize; ++column)
          sums[column] = std::fma(Sum(left), Sum(right[column]), Sum(sums[column]));
      } else {
        for (int column = 0; column < kSize; ++column) sums[column] += left * right[column];
      }
    }
  }
}

/// MFMA ignores EXEC.
template <typename Sum, int kSize>
void multiply(const Product& product, Wave& wave) {
  constexpr bool kIsDouble = sizeof(Sum) == 8;
  Factor a, b;
  product.unpackA(wave, product.operands[1], a);
  product.unpackB(wave, product.operands[2], b);
  const Operand &result = product.operands[0], &addend = product.operands[3];
  const u64 uniform = addend.isVector() ? 0 : wave.read(addend, kFormat<Sum>);
  std::array<Lanes, 32> words;
  for (int block = 0; block < product.blocks; ++block) {
    for (int row = 0; row < kSize; ++row) {
      const auto [lane, index] = placeOfRow(kSize, block, row, kIsDouble);
      double sums[kSize];
      for (int column = 0; column < kSize; ++column) {
        sums[column] = fromBits<Sum>(
            addend.isVector() ? elementBits<8 * sizeof(Sum)>(wave, addend, lane + column, index) : uniform);
      }
      accumulateRow<Sum>(product, a, b, block, row, sums);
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
    Product product{.blocks = 1, .unpackA = unpackingOf(a), .unpackB = unpackingOf(b), .isFusedChain = a == sum};
    std::sscanf(shape, "%dx%*dx%d_%db", &product.size, &product.depth, &product.blocks);
    const auto actionFor = sum == "f32"   ? multiplication<f32>
                           : sum == "f64" ? multiplication<f64>
                                          : multiplication<i32>;
    const std::string name = "v_mfma_" + sum + "_" + shape + "_" + a + (a.ends_with("8") && a != "i8" ? "_" + b : "");
    opcodes[name] = [product, actionFor](Syntax& syntax) {
      if (!syntax.operands[1].isVector() || !syntax.operands[2].isVector()) sim::fail("unknown form of operands");
      Product bound = product;
      bound.operands = syntax.operands;
      bound.groupSize = 1 << syntax.takeNumber("cbsz");
      bound.sharedBlock = syntax.takeNumber("abid");
      if (bound.groupSize > bound.blocks || bound.sharedBlock >= bound.groupSize)
        sim::fail("cbsz or abid is too large");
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

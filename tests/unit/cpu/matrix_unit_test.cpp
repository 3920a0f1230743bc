// Products on a matrix unit. Where the processor has none, each of its instructions traps and is carried out here, from
// Intel's description, so the very machine code is tested either way.

#ifdef __x86_64__

#include <gtest/gtest.h>
#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstring>
#include <random>

#include "harness.h"
#include "ir/element.h"
#include "ir/reader.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

class MatrixUnitEmulator {
 public:
  MatrixUnitEmulator() {
    struct sigaction action{};
    action.sa_sigaction = trap;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, &before_);
  }
  ~MatrixUnitEmulator() { sigaction(SIGILL, &before_, nullptr); }

 private:
  using Tile = std::array<std::array<uint32_t, 16>, 16>;

  static void require(bool holds) {
    if (!holds) std::abort();
  }

  static uint32_t addProducts(uint8_t opcode, bool areSigned, uint32_t sum, uint32_t a, uint32_t b) {
    if (opcode == kIntegerProduct) {
      const auto byteOf = [&](uint32_t bits) { return areSigned ? int{static_cast<int8_t>(bits)} : int(bits & 255); };
      for (int shift = 0; shift < 32; shift += 8) sum += byteOf(a >> shift) * byteOf(b >> shift);
      return sum;
    }
    const auto real = [](uint32_t bits) { return std::bit_cast<float>(bits); };
    return std::bit_cast<uint32_t>(real(sum) + real(a << 16) * real(b << 16) +
                                   real(a >> 16 << 16) * real(b >> 16 << 16));
  }

  /// Decodes the memory operand that starts at `next`, and moves past it. Gives the base and the scaled index.
  static std::pair<char*, int64_t> decodeAddress(const uint8_t*& next, uint8_t extensions, const greg_t* registers) {
    constexpr std::array kNames = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const int mode = *next >> 6;
    const int scaled = (*next & 7) == 4 ? *++next : 0x20 | (*next & 7);
    ++next;
    const int index = (scaled >> 3 & 7) | (~extensions >> 3 & 8);
    int32_t displacement = mode == 1 ? int{static_cast<int8_t>(*next)} : 0;
    if (mode == 2) std::memcpy(&displacement, next, 4);
    next += mode == 2 ? 4 : mode;
    return {std::bit_cast<char*>(registers[kNames[(scaled & 7) | (~extensions >> 2 & 8)]] + displacement),
            index == 4 ? 0 : registers[kNames[index]] << (scaled >> 6)};
  }

  static void trap(int /*signal*/, siginfo_t* /*details*/, void* context) {
    thread_local std::array<Tile, 8> tiles;
    thread_local bool isConfigured = false;
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const auto* start = std::bit_cast<const uint8_t*>(registers[REG_RIP]);
    const uint8_t opcode = start[3];
    const int prefix = start[2] & 3;
    const uint8_t* next = start + 4;
    Tile& tile = tiles[*next >> 3 & 7];
    require(start[0] == 0xC4 && (isConfigured || (opcode == kControl && prefix == 0)));
    if (*next < 0xC0) {
      const auto [base, pitch] = decodeAddress(next, start[1], registers);
      for (int row = 0; opcode == kMove && row < 16; ++row) {
        if (prefix == 3) std::memcpy(tile[row].data(), base + row * pitch, 64);
        if (prefix == 2) std::memcpy(base + row * pitch, tile[row].data(), 64);
      }
      if (opcode == kControl) {
        std::array<char, 64> shapes{1};
        for (size_t i = 0; i < tiles.size(); ++i) shapes[16 + 2 * i] = 64, shapes[48 + i] = 16;
        isConfigured = std::memcmp(base, shapes.data(), shapes.size()) == 0;
      }
    } else if (const int a = *next++ & 7; opcode == kControl) {
      tile = {};
      isConfigured = prefix != 0;
    } else {
      const Tile& b = tiles[~start[2] >> 3 & 7];
      for (int n = 0; n < 16 * 16 * 16; ++n) {
        uint32_t& sum = tile[n / 256][n / 16 % 16];
        sum = addProducts(opcode, prefix == 3, sum, tiles[a][n / 256][n % 16], b[n % 16][n / 16 % 16]);
      }
    }
    registers[REG_RIP] = std::bit_cast<greg_t>(next);
  }

  static constexpr uint8_t kControl = 0x49;  // ldtilecfg, tilezero and tilerelease
  static constexpr uint8_t kMove = 0x4B;     // tileloadd and tilestored
  static constexpr uint8_t kIntegerProduct = 0x5E;

  struct sigaction before_{};
};

/// C[m, n] += A[m, k] @ B, in a loop over k that takes `step` at a time.
ir::Function product(DType operands, int rows, int columns, int step, bool isTurned) {
  constexpr const char* kText = R"(kernel k(%a: ptr, %b: ptr, %c: ptr, %m: i64, %n: i64, %k: i64, %steps: i64) {{
    %yes = constant true : i1
    %zero = constant 0 : i64
    %one = constant 1 : i64
    %step = constant {4} : i64
    %no_a = constant 0x0 : {0}[{2}, {4}]
    %no_b = constant 0x0 : {0}[{4}, {3}]
    %no_c = constant 0x0 : {1}[{2}, {3}]
    %sums = for %steps, %no_c : {1}[{2}, {3}] (%i: i64, %so_far: {1}[{2}, {3}]) {{
      %done = mul %i, %step : i64
      %left = sub %k, %done : i64
      %down = mul %done, {5} : i64
      %at_a = offset %a, %done scale={7} : ptr
      %at_b = offset %b, %down scale={7} : ptr
      %x = load %at_a, %yes, %no_a, %k, %zero, %m, %one, %zero, %left : {0}[{2}, {4}]
      %y = load %at_b, %yes, %no_b, {5}, %zero, %left, {6}, %zero, %n : {0}[{4}, {3}]
      %more = dot %x, %y, %so_far : {1}[{2}, {3}]
      yield %more
    }}
    store %c, %yes, %sums, %n, %zero, %m, %one, %zero, %n
  }})";
  return ir::read(format(kText, toString(operands), isFloat(operands) ? "fp32" : "i32", rows, columns, step,
                         isTurned ? "%one" : "%n", isTurned ? "%k" : "%one", byteSize(operands)));
}

void expectRightProduct(const Kernel& kernel, DType operands, int64_t m, int64_t n, int64_t k, int step,
                        bool isTurned) {
  std::mt19937 random(k);
  const auto matrix = [&](int64_t count) {
    std::pair<std::vector<int>, std::string> valuesAndBytes;
    for (int64_t i = 0; i < count; ++i) {
      const int value = static_cast<int>(random() % 256) - (operands == DType::U8 ? 0 : 128);
      const uint64_t bits = isFloat(operands) ? ir::encodeFloat(operands, value) : value;
      valuesAndBytes.first.push_back(value);
      valuesAndBytes.second.append(std::bit_cast<std::array<char, 8>>(bits).data(), byteSize(operands));
    }
    return valuesAndBytes;
  };
  const auto [a, bytesOfA] = matrix(m * k);
  const auto [b, bytesOfB] = matrix(k * n);
  std::vector<int32_t> expected;
  for (int64_t i = 0; i < m * n; ++i) {
    int sum = 0;
    for (int64_t d = 0; d < k; ++d) sum += a[i / n * k + d] * b[isTurned ? i % n * k + d : d * n + i % n];
    expected.push_back(isFloat(operands) ? std::bit_cast<int32_t>(static_cast<float>(sum)) : sum);
  }
  std::vector<int32_t> found(m * n, -1);
  std::vector<uint64_t> arguments{addressOf(bytesOfA.data()), addressOf(bytesOfB.data()), addressOf(found.data())};
  for (const int64_t size : {m, n, k, (k + step - 1) / step}) arguments.push_back(size);
  kernel.run(arguments, {});
  EXPECT_TRUE(found == expected) << toString(operands) << " " << m << " x " << n << " x " << k << " " << isTurned;
}

TEST(MatrixUnit, MultipliesEachTypeWithRaggedEdges) {
  const MatrixUnitEmulator emulator;
  describeTarget();  // asks for the real one, if there is one
  const Options options{.matrixUnit = MatrixUnit::Assumed};
  for (const DType operands : {DType::BF16, DType::I8, DType::U8}) {
    for (const auto [rows, columns, isTurned] : {std::tuple{48, 72, false}, {48, 72, true}, {16, 16, true}}) {
      std::string assembly;
      const auto keep = [&](std::string_view form, const std::string& text) {
        if (form == "asm") assembly = text;
      };
      const Kernel kernel(compile(product(operands, rows, columns, 32, isTurned), options, keep));
      ASSERT_NE(assembly.find("\ttdpb"), std::string::npos);
      expectRightProduct(kernel, operands, rows, columns, 64, 32, isTurned);
      expectRightProduct(kernel, operands, rows - 11, columns - 5, 601, 32, isTurned);
      expectRightProduct(kernel, operands, 1, 1, 3, 32, isTurned);
    }
  }
}

TEST(MatrixUnit, IsNotNeededForNarrowTypes) {
  for (const DType operands : {DType::BF16, DType::I8, DType::U8}) {
    for (const auto [rows, columns, step, isTurned] :
         {std::tuple{48, 72, 32, false}, {48, 72, 32, true}, {13, 8, 6, false}, {13, 8, 7, true}}) {
      const Kernel kernel(
          compile(product(operands, rows, columns, step, isTurned), {.matrixUnit = MatrixUnit::Unused}));
      expectRightProduct(kernel, operands, rows, columns, 64, step, isTurned);
      expectRightProduct(kernel, operands, rows - 11, columns - 5, 601, step, isTurned);
      expectRightProduct(kernel, operands, 1, 1, 3, step, isTurned);
    }
  }
}

}  // namespace
}  // namespace despina::cpu

#endif

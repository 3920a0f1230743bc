#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "despina/dtype.h"
#include "support/format.h"

namespace despina::gpu {

enum class Kind : uint8_t { Pred, B16, B32, B64 };

/// Where an element of this type is kept. Narrow integers and fp8 are extended to 32 bits by their signedness.
constexpr Kind kindOf(DType type) {
  if (type == DType::I1) return Kind::Pred;
  if (type == DType::F16 || type == DType::BF16) return Kind::B16;
  return bitWidth(type) == 64 ? Kind::B64 : Kind::B32;
}

/// A virtual register, or an integer or boolean immediate. Floats are always in registers.
struct Operand {
  Kind kind = Kind::B32;
  bool isImmediate = true;
  int64_t value = 0;  ///< the immediate, sign-extended, or the register's number

  bool is(int64_t immediate) const { return isImmediate && value == immediate; }
  bool operator==(const Operand&) const = default;
};

using Operands = std::vector<Operand>;

constexpr Operand immediate(Kind kind, int64_t value) {
  return {kind, true, kind == Kind::B32 ? static_cast<int32_t>(value) : value};
}
constexpr Operand imm(int64_t value) { return immediate(Kind::B32, value); }
constexpr Operand imm64(int64_t value) { return immediate(Kind::B64, value); }
constexpr Operand truth(bool value) { return immediate(Kind::Pred, value); }

std::string toString(Operand operand);
/// "pred", "b32"
std::string_view toString(Kind kind);

}  // namespace despina::gpu

template <>
struct fmt::formatter<despina::gpu::Operand> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }

  static auto format(despina::gpu::Operand operand, format_context& context) {
    auto out = context.out();
    for (const char character : toString(operand)) *out++ = character;
    return out;
  }
};

#pragma once

#include <cstdint>
#include <vector>

#include "despina/dtype.h"

namespace despina::gpu {

enum class Kind : uint8_t { Pred, B16, B32, B64 };

/// Where an element of this type is kept. Narrow integers and fp8 are extended to 32 bits by their signedness.
constexpr Kind kindOf(DType type) {
  if (type == DType::I1) return Kind::Pred;
  if (type == DType::F16 || type == DType::BF16) return Kind::B16;
  return bitWidth(type) == 64 ? Kind::B64 : Kind::B32;
}

constexpr int bitsIn(Kind kind) {
  return kind == Kind::Pred ? 1 : kind == Kind::B16 ? 16 : kind == Kind::B32 ? 32 : 64;
}

/// The type as instructions see it: narrow integers are computed on as 32-bit ones.
constexpr DType registerType(DType type) {
  if (type == DType::Pointer) return DType::U64;
  if (!isInteger(type) || type == DType::I1 || bitWidth(type) == 64) return type;
  return isSigned(type) ? DType::I32 : DType::U32;
}

/// The integer type that fills a register of 32 or 64 bits, or a predicate.
constexpr DType integerType(Kind kind, bool isSigned) {
  if (kind == Kind::Pred) return DType::I1;
  return kind == Kind::B64 ? (isSigned ? DType::I64 : DType::U64) : (isSigned ? DType::I32 : DType::U32);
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

/// A register plus a constant number of bytes.
struct Address {
  Operand base;
  int64_t offset = 0;
};

}  // namespace despina::gpu

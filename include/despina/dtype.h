#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "despina/export.h"

namespace despina {

/// The type of one element. Integers carry their signedness.
// clang-format off
enum class DType : uint8_t {
  I1, I8, I16, I32, I64, U8, U16, U32, U64,
  F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz, F16, BF16, F32, F64,
  Pointer
};
// clang-format on

constexpr bool isInteger(DType type) { return type <= DType::U64; }
constexpr bool isSigned(DType type) { return type >= DType::I8 && type <= DType::I64; }
constexpr bool isFloat(DType type) { return type >= DType::F8E4M3 && type <= DType::F64; }
/// AMD's 8-bit floats, which have no infinity and one zero. What would be a negative zero is their only NaN.
constexpr bool isFnuz(DType type) { return type == DType::F8E4M3Fnuz || type == DType::F8E5M2Fnuz; }

constexpr int bitWidth(DType type) {
  switch (type) {
    case DType::I1: return 1;
    case DType::I8:
    case DType::U8:
    case DType::F8E4M3:
    case DType::F8E5M2:
    case DType::F8E4M3Fnuz:
    case DType::F8E5M2Fnuz: return 8;
    case DType::I16:
    case DType::U16:
    case DType::F16:
    case DType::BF16: return 16;
    case DType::I32:
    case DType::U32:
    case DType::F32: return 32;
    case DType::I64:
    case DType::U64:
    case DType::F64:
    case DType::Pointer: break;
  }
  return 64;
}

/// The size in memory, where a boolean takes one byte.
constexpr int byteSize(DType type) { return (bitWidth(type) + 7) / 8; }

/// The spelling in kernel signatures and in the IR: "i32", "fp16", "fp8e4nv", "ptr".
DESPINA_API std::string_view toString(DType type);
DESPINA_API std::optional<DType> parseDType(std::string_view name);

}  // namespace despina

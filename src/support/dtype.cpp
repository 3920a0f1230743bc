#include "despina/dtype.h"

#include <array>

namespace despina {
namespace {

constexpr std::array<std::string_view, 18> kNames = {"i1",       "i8",   "i16",  "i32",     "i64",   "u8",
                                                     "u16",      "u32",  "u64",  "fp8e4nv", "fp8e5", "fp8e4b8",
                                                     "fp8e5b16", "fp16", "bf16", "fp32",    "fp64",  "ptr"};

}  // namespace

std::string_view toString(DType type) { return kNames[static_cast<size_t>(type)]; }

std::optional<DType> parseDType(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace despina

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace despina::runtime {

/// A 128-bit hash, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

uint64_t hashWords(std::span<const uint64_t> words);

/// Identifies this very build of the compiler.
const std::string& buildId();

}  // namespace despina::runtime

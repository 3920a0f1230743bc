#pragma once

#include <concepts>
#include <type_traits>

namespace despina {

/// The least multiple of `unit` that is not below `value`, which must not be negative.
template <std::integral T>
constexpr T roundUp(T value, std::type_identity_t<T> unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace despina

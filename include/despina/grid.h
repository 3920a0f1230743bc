#pragma once

#include <cstdint>

namespace despina {

/// How many program instances a launch runs along each axis.
struct Grid {
  int32_t x = 1;
  int32_t y = 1;
  int32_t z = 1;
};

}  // namespace despina

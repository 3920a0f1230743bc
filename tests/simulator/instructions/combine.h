#pragma once

#include "decoder.h"

namespace sim {

/// The operations of atomics, warp reductions and reducing bulk stores.
enum class Combine : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, Increment, Decrement };

Combine takeCombine(Decoder& d);
uint64_t combine(Combine operation, uint64_t old, uint64_t value, Type type);

}  // namespace sim

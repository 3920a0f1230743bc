#pragma once

#include <cstddef>
#include <cstdint>

// What one kernel may ask of the front end. Each is far above real use, and keeps any text from exhausting the stack,
// the memory or the author's patience. docs/language.md lists them.

namespace despina::frontend {

inline constexpr int kMaxDepth = 1000;                   ///< expressions, blocks and calls, one inside another
inline constexpr int64_t kMaxSteps = 3'000'000;          ///< expressions and statements evaluated, unrolling included
inline constexpr int64_t kMaxFileSteps = 4 * kMaxSteps;  ///< the same, outside the kernels of a file and its imports
inline constexpr int64_t kMaxValues = 100'000;           ///< in the IR
inline constexpr size_t kMaxVariables = 4096;            ///< in one function
inline constexpr int64_t kMaxTileElements = 1 << 20;
inline constexpr int kMaxRank = 24;
inline constexpr int kMaxIntegerBits = 250;
inline constexpr int64_t kMaxItems = 1 << 16;  ///< in a tuple, with those of the tuples inside it; or in a string
inline constexpr int kMaxTupleDepth = 100;

}  // namespace despina::frontend

#pragma once

#include <string_view>

namespace despina {

/// Throws InternalError.
[[noreturn]] void internalError(std::string_view what, const char* file = __builtin_FILE(),
                                int line = __builtin_LINE());

}  // namespace despina

/// States an invariant of the compiler. It is checked in every build, since a wrong result is worse than a stop.
#define DESPINA_CHECK(...) ((__VA_ARGS__) ? void() : ::despina::internalError("expected " #__VA_ARGS__))

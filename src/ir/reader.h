#pragma once

#include <string_view>

#include "ir/function.h"

namespace despina::ir {

/// Parses the text form (see printer.h), and throws the Error "bad-ir" where it cannot. It does not verify.
/// Values may have any name, `#` starts a comment, and a `yield` of nothing may be left out. A constant in hexadecimal
/// is a bit pattern. Operations get their places in the text as locations.
Function read(std::string_view text);

}  // namespace despina::ir

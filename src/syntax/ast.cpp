#include "syntax/ast.h"

#include <array>

namespace despina::syntax {

std::string_view toString(Operator op) {
  static constexpr std::array<std::string_view, 29> kSpellings = {
      "+", "-",  "*", "@",  "/",  "//",     "%",  "**",     "<<",  ">>", "&",   "|", "^", "==", "!=",
      "<", "<=", ">", ">=", "is", "is not", "in", "not in", "and", "or", "not", "-", "+", "~"};
  return kSpellings[static_cast<size_t>(op)];
}

}  // namespace despina::syntax

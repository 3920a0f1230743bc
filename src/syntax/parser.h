#pragma once

#include <memory>

#include "support/source.h"
#include "syntax/ast.h"

namespace despina::syntax {

inline constexpr size_t kMaxSourceBytes = size_t{8} << 20;
inline constexpr int kMaxNesting = 200;

/// Parses Python 3.12, and throws Error at the first mistake. The whole text may be indented, as a function cut out of
/// a class is, so that columns stay true. Only the grammar is checked: `return` outside a function parses.
std::shared_ptr<const Module> parse(std::shared_ptr<const SourceFile> source);

}  // namespace despina::syntax

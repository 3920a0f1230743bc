#pragma once

#include <string_view>
#include <vector>

#include "despina/c_source.h"
#include "runtime/export/variant.h"

namespace despina::runtime {

enum class DriverAccess : uint8_t { Opened, Linked };

/// Compiles the variants, and writes them in tables after the runtime in c/. Of those with the same target and
/// assumptions, a table keeps the first.
CSource writeTables(std::string_view name, const std::vector<std::vector<const CVariant*>>& tables,
                    DriverAccess driver);

}  // namespace despina::runtime

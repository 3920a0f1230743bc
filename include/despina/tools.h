#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "despina/export.h"

namespace despina {

/// The path of one of NVIDIA's programs, such as "ptxas". A setting such as TRITON_PTXAS_PATH decides, and it is an
/// Error if that names no program. Otherwise it is the first of NVIDIA's wheel, PyTorch, Triton, the toolkit and the
/// PATH, if any has one.
DESPINA_API std::optional<std::string> findTool(std::string_view name);

}  // namespace despina

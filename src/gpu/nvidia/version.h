#pragma once

#include <string_view>

#include "gpu/target.h"

namespace despina::gpu::nvidia {

/// The first PTX version, times ten, that has all the instructions in `code`; a driver refuses any later than its own.
/// The text is what is searched, since inline PTX is part of it.
int ptxVersionFor(std::string_view code, const TargetInfo& target);

}  // namespace despina::gpu::nvidia

#pragma once

#include <string>

#include "gpu/gpu.h"

namespace despina::runtime {

/// The program's PTX, with a definition for each function of libdevice that it declares. They come from NVRTC, which is
/// opened only if there are any, and are kept in the disk cache.
std::string withLibdevice(const gpu::Program& program);

}  // namespace despina::runtime

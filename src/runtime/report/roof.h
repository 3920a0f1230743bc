#pragma once

#include "despina/device.h"
#include "explain/explanation.h"

namespace despina::runtime {

/// A GPU's roof is worked out from its clocks, for the unit on which `fn` multiplies. A CPU's is measured, once, with a
/// copy and a product.
explain::Roof roofOf(Device device, const ir::Function& fn);

}  // namespace despina::runtime

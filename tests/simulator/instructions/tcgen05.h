#pragma once

#include "decoder.h"

namespace sim {

// The instructions that one thread hands to the tensor cores: `tcgen05.mma` and `tcgen05.cp`.
Action multiplyIntoTensorMemory(Decoder& d);
Action copyIntoTensorMemory(Decoder& d);

}  // namespace sim

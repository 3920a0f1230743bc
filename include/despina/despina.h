#pragma once

// Despina's C++ interface.
//
//     const auto add = despina::Kernel::fromFile("kernels.py", "add");
//     add.launch({(n + 1023) / 1024}, {x, y, out, n, {"BLOCK", 1024}});

// IWYU pragma: begin_exports
#include "despina/argument.h"
#include "despina/autotuner.h"
#include "despina/c_source.h"
#include "despina/cache.h"
#include "despina/device.h"
#include "despina/emulation.h"
#include "despina/error.h"
#include "despina/grid.h"
#include "despina/kernel.h"
#include "despina/report.h"
#include "despina/selftest.h"
#include "despina/specialization.h"
#include "despina/stream.h"
#include "despina/tools.h"
#include "despina/tuning.h"
// IWYU pragma: end_exports

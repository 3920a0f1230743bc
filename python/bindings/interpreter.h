#pragma once

#include "despina/kernel.h"
#include "helpers.h"

namespace despina::python {

/// Python, as the caller of launches: it releases the GIL, delivers signals, and can exit while daemon threads launch.
Caller& interpreter();

/// Registers what must happen at exit and at a fork.
void watchInterpreter();

}  // namespace despina::python

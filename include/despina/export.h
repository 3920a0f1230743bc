#pragma once

/// Marks what libdespina exports. Everything else, its copy of LLVM included, stays hidden.
#define DESPINA_API __attribute__((visibility("default")))

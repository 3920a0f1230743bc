#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "despina/device.h"
#include "despina/export.h"

/// Runs a seeded set of kernels on a device, and compares their results with the reference evaluator's.
namespace despina::selftest {

struct Row {
  std::string kernel;
  /// Empty if the results agree.
  std::string problem;
  /// On a GPU, the instruction that multiplies its matrices, if it has any.
  std::string instruction;
  /// Such as "812 GB/s", if it was timed.
  std::string rate;
};

struct Options {
  uint64_t seed = 0;
  /// Whether each kernel also runs at a size that fills the device, and is timed there.
  bool measuresRates = true;
};

/// Tells of each kernel as it ends, and gives whether all agreed. They are compiled as any others would be.
DESPINA_API bool run(Device device, const Options& options, const std::function<void(const Row&)>& report);

/// The device, and a GPU's driver.
DESPINA_API std::string describe(Device device);

/// Some GPUs have instructions that Despina has only simulated. A launch uses them once a short form of this test has
/// passed in a child process. This runs that afresh, and says in a sentence what came of it; nothing for any other GPU.
DESPINA_API std::string renewVerdict(Device gpu);

/// That child's side, as `despina selftest --probe` runs it. It may crash or hang. For AMD, `hipRuntime` is the file
/// that the parent has loaded.
DESPINA_API void probe(Device gpu, const std::string& hipRuntime = {});

}  // namespace despina::selftest

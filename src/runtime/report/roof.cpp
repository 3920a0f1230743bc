#include "runtime/report/roof.h"

#include <algorithm>

#include "despina/kernel.h"
#include "runtime/tuning/timing.h"

namespace despina::runtime {
namespace {

constexpr const char* kProbes = R"(
import triton
import triton.language as tl

@triton.jit
def copy(X, Y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + i, tl.load(X + i))

@triton.jit
def multiply(X, Y, rounds, SIDE: tl.constexpr):
    i = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for _ in range(rounds):
        total = tl.dot(tl.load(X + i), tl.load(X + i), total)
    tl.store(Y + tl.program_id(0) * SIDE * SIDE + i, total)
)";

double fastestOf(const char* probe, int32_t programs, std::initializer_list<Argument> arguments) {
  const Kernel kernel = Kernel::fromSource(kProbes, probe);
  return shortestTime(Device::cpu(), nullptr, 5, [&] { kernel.launch({programs}, arguments); });
}

explain::Roof measureCpu() {
  constexpr int32_t kElements = 1 << 25;  // beyond most caches
  constexpr int32_t kBlock = 1 << 14;
  constexpr int32_t kSide = 128;
  constexpr int32_t kRounds = 16;
  std::vector<float> x(kElements, 1);
  std::vector<float> y(kElements);
  const int32_t programs = std::min(8 * propertiesOf(Device::cpu()).multiprocessors, kElements / kSide / kSide);
  return {2.0 * kElements * sizeof(float) / fastestOf("copy", kElements / kBlock, {x, y, kBlock}),
          2.0 * kSide * kSide * kSide * kRounds * programs / fastestOf("multiply", programs, {x, y, kRounds, kSide})};
}

/// For one multiprocessor in one cycle, on 16-bit floats.
double matrixOperationsPerCycle(Device device, int architecture) {
  if (device.isHip() || architecture == 80) return 2048;
  if (architecture == 75) return 1024;
  if (architecture == 90) return 4096;
  return architecture / 10 == 10 ? 8192 : 512;
}

/// The same on the fastest unit that `fn` uses.
double operationsPerCycle(Device device, int architecture, const ir::Function& fn) {
  const double halves = matrixOperationsPerCycle(device, architecture);
  double most = architecture == 80 ? 128 : 256;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    if (op.kind != ir::OpKind::Dot) return;
    const int bytes = byteSize(fn.dtype(op.operands[0]));
    if (bytes <= 2 || op.precision() == ir::Precision::Tf32) most = std::max(most, halves * 2 / bytes);
  });
  return most;
}

}  // namespace

explain::Roof roofOf(Device device, const ir::Function& fn) {
  if (!device.isGpu()) {
    static const explain::Roof kMeasured = measureCpu();
    return kMeasured;
  }
  const DeviceProperties gpu = propertiesOf(device);
  // An MI300X reports 1.3 GHz for memory whose pins carry 5.2 Gbit/s.
  const double transfersPerCycle = device.isHip() ? 4 : 2;
  return {1e3 * transfersPerCycle * gpu.memoryClockKilohertz * gpu.memoryBusBits / 8,
          1e3 * gpu.clockKilohertz * gpu.multiprocessors * operationsPerCycle(device, gpu.architecture, fn)};
}

}  // namespace despina::runtime

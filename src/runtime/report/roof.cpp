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

/// For one multiprocessor in one cycle.
double operationsPerCycle(int architecture, const ir::Function& fn) {
  const double halves = architecture == 75        ? 1024
                        : architecture == 80      ? 2048
                        : architecture == 90      ? 4096
                        : architecture / 10 == 10 ? 8192
                                                  : 512;
  double most = architecture == 80 ? 128 : 256;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    if (op.kind != ir::OpKind::Dot) return;
    const int bytes = byteSize(fn.dtype(op.operands[0]));
    if (bytes <= 2 || op.attributes.precision == ir::Precision::Tf32) most = std::max(most, halves * 2 / bytes);
  });
  return most;
}

}  // namespace

explain::Roof roofOf(Device device, const ir::Function& fn) {
  if (!device.isCuda()) {
    static const explain::Roof kMeasured = measureCpu();
    return kMeasured;
  }
  const DeviceProperties gpu = propertiesOf(device);
  return {2e3 * gpu.memoryClockKilohertz * gpu.memoryBusBits / 8,
          1e3 * gpu.clockKilohertz * gpu.multiprocessors * operationsPerCycle(gpu.architecture, fn)};
}

}  // namespace despina::runtime

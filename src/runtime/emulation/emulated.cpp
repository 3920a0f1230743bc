#include "runtime/emulation/emulated.h"

#include <bit>

#include "despina/emulation.h"
#include "gpu/analysis/tensor_cores.h"
#include "gpu/target.h"
#include "ir/rewrite.h"
#include "runtime/compile/artifact.h"
#include "runtime/launch/gpu_limits.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

GpuModel modelOf(const CompileOptions& options) { return gpuModel(format("sm_{}", options.emulates)); }

GpuBinary binaryFor(const Job& job) {
  GpuBinary binary = deserialize(codeOf(job));
  // PTX that `ptxas` refuses is otherwise left to the driver, and there is none to report it.
  if (binary.image.empty() && job.target.assembler) job.target.assembler->assemble(binary.program);
  return binary;
}

class Emulated final : public Executable {
 public:
  Emulated(Job source, const std::function<std::unique_ptr<Executable>()>& makeOnHost)
      : Executable(std::move(source), Device::cpu()), binary_(binaryFor(job())) {
    const DeviceProperties gpu = modelOf(job().options).properties;
    const gpu::Program& program = binary_.program;
    const gpu::TargetInfo chip = gpu::TargetInfo::of(gpu.architecture);
    const int blocks = chip.residentBlocks(program.threads / chip.warpSize, binary_.registers, program.sharedBytes);
    requireRoomForABlock(job().function.name, program.threads, blocks, gpu);
    residentPrograms_ = blocks * gpu.multiprocessors;
    onHost_ = makeOnHost();
  }

  Resources resources() const override {
    return {binary_.program.threads, binary_.program.sharedBytes, binary_.registers, binary_.spilledBytes};
  }

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    requireGridForGpu(job().function.name, grid);
    const int64_t programs = int64_t{grid.x} * grid.y * grid.z;
    if (options.compile.cooperative) requireAllResident(job().function.name, programs, residentPrograms_);
    // Programs that the GPU would hold all at once may wait for each other there, whether or not they asked.
    LaunchOptions onHost = options;
    onHost.compile.cooperative = programs <= residentPrograms_;
    try {
      onHost_->run(call, grid, onHost);
    } catch (const Error& error) {
      // There are too few threads, and no program has run. Most that wait only take a lock, which needs no others.
      if (error.diagnostic().name != "out-of-resources" || options.compile.cooperative) throw;
      onHost_->run(call, grid, options);
    }
  }

 private:
  void showForms(const Observer& observe) const override {
    job().compileForGpu(observe);
    if (!binary_.image.empty()) observe("cubin", binary_.image);
  }

  GpuBinary binary_;
  int residentPrograms_ = 0;
  std::unique_ptr<Executable> onHost_;
};

/// Smaller products take ordinary instructions, in full precision. The GPU pads each size to a power of two.
bool usesTensorCores(const ir::Function& fn, const ir::Op& dot) {
  const auto padded = [](int64_t size) { return std::bit_ceil(static_cast<uint64_t>(size)); };
  const ir::Shape& shape = fn.shape(dot.result());
  return padded(shape[shape.size() - 2]) >= gpu::kMmaRows && padded(shape.back()) >= gpu::kMmaColumns &&
         padded(fn.shape(dot.lhs()).back()) * sizeof(float) >= gpu::kDepthBytes;
}

/// Tensor cores ignore the low bits of a float32.
void truncateTf32Operands(ir::Function& fn) {
  ir::forEachOp(fn, [&](ir::OpId id, ir::Builder& out) {
    const ir::Op& dot = fn.op(id);
    if (dot.kind != ir::OpKind::Dot || dot.precision() != ir::Precision::Tf32) return;
    if (fn.dtype(dot.lhs()) != DType::F32 || !usesTensorCores(fn, dot)) return;
    for (ir::ValueId& operand : std::span(fn.op(id).operands).first(2)) {
      const ir::ValueId bits = out.bitcast(operand, DType::U32);
      operand = out.bitcast(out.binary(ir::OpKind::And, bits, out.constant(fn.type(bits), gpu::kTf32Mask)), DType::F32);
    }
  });
}

}  // namespace

Target emulatedTarget(const CompileOptions& options) {
  Target target = Target::named(format("sm_{}", options.emulates));
  if (options.architecture != 0) target.architecture = options.architecture;
  target.avoidsUnprovenInstructions = options.avoidsUnprovenInstructions;
  return target;
}

void prepareToStandIn(Job& job) {
  for (auto& parameter : job.function.parameters)
    parameter.facts = usableFacts(parameter.facts, Device::cpu(), job.options);
  if (emulatedTarget(job.options).info().hasDeepMma) truncateTf32Operands(job.function);
}

std::unique_ptr<Executable> makeEmulated(Job gpuJob, const std::function<std::unique_ptr<Executable>()>& makeOnHost) {
  return std::make_unique<Emulated>(std::move(gpuJob), makeOnHost);
}

}  // namespace despina::runtime

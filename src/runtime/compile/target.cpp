#include "runtime/compile/target.h"

#include "amdgpu/amdgpu.h"
#include "cpu/cpu.h"
#include "despina/error.h"
#include "runtime/compile/guard.h"
#include "runtime/environment.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// `what` is what has that name.
Target amdTarget(std::string_view name, std::string_view what) {
  const auto chip = gpu::TargetInfo::gfx942();
  const Target target{.vendor = chip.vendor,
                      .architecture = chip.architecture,
                      .chip = chip.architecture,
                      .sharedMemoryLimit = chip.sharedBytes};
  if (name == target.gpuName()) return target;
  throw Error("bad-target", format("{} is '{}', but of AMD's GPUs Despina supports only {}, the MI300 series", what,
                                   name, target.gpuName()));
}

}  // namespace

std::string Target::gpuName() const { return format("{}{}", isAmd() ? "gfx" : "sm_", architecture); }

Device Target::typicalDevice() const {
  if (!isGpu()) return Device::cpu();
  return isAmd() ? Device::hip() : Device::cuda();
}

void Target::requireExportable() const {
  if (!isAmd()) return;
  throw Error("bad-target", format("kernels cannot be exported to C for {}, but only for CPUs and NVIDIA's GPUs; "
                                   "`despina compile --emit hsaco` gives a code object",
                                   gpuName()));
}

std::optional<Assembly> Target::assemble(const gpu::Program& program) const {
  if (isAmd()) return amdgpu::assemble(program);
  return assembler ? std::optional(assembler->assemble(program)) : std::nullopt;
}

std::optional<Assembly> Target::tryAssembling(const gpu::Program& program) const {
  if (isAmd()) return amdgpu::assemble(program);
  return assembler ? assembler->tryAssembling(program) : std::nullopt;
}

gpu::TargetInfo Target::info() const {
  if (isAmd()) return gpu::TargetInfo::gfx942();
  gpu::TargetInfo info = gpu::TargetInfo::of(chip);
  info.sharedBytes = sharedMemoryLimit;
  if (architecture != chip) info = gpu::TargetInfo::of(architecture).forcedOn(info);
  return avoidsUnprovenInstructions ? info.withoutUnprovenInstructions() : info;
}

Target Target::of(Device device, const CompileOptions& options) {
  if (!device.isGpu()) {
    const std::string processor = setting("DESPINA_CPU");
    if (processor.empty() || cpu::isNative({processor})) return {.processor = processor};
    throw Error("bad-setting", format("DESPINA_CPU is '{}', whose code this machine cannot run", processor));
  }
  const DeviceProperties gpu = propertiesOf(device);
  if (device.isHip()) {
    if (options.architecture == 0) return amdTarget(gpu.target(), "the architecture of " + toString(device));
    throw Error("bad-target",
                format("code for sm_{} is asked for, but {} is AMD's", options.architecture, toString(device)));
  }
  if (gpu.architecture < gpu::TargetInfo::kEarliestArchitecture) {
    throw Error("bad-target", format("{} is an sm_{}, and Despina needs sm_75 or later", gpu.name, gpu.architecture));
  }
  return {.architecture = options.architecture != 0 ? options.architecture : gpu.architecture,
          .chip = gpu.architecture,
          .sharedMemoryLimit = gpu.sharedBytesPerBlock,
          .avoidsUnprovenInstructions = options.avoidsUnprovenInstructions || !trustsUnprovenInstructions(device),
          .multiprocessors = gpu.multiprocessors,
          .assembler = Assembler::find(gpu.architecture)};
}

Target Target::named(std::string_view name) {
  if (name == "cpu") return {.runsElsewhere = true};
  if (name.starts_with("cpu:")) return {.processor = std::string(name.substr(4))};
  if (name.starts_with("gfx")) return amdTarget(name, "the target");
  const int architecture = parseArchitecture(name, "the target");
  return {.architecture = architecture,
          .chip = architecture,
          .sharedMemoryLimit = gpu::TargetInfo::of(architecture).sharedBytes,
          .assembler = Assembler::find(architecture)};
}

Target Target::named(std::string_view name, const CompileOptions& options, Audience audience) {
  Target target = named(name);
  if (audience == Audience::Program) target.requireExportable();
  if (!target.isGpu() || target.isAmd()) return target;
  target.avoidsUnprovenInstructions =
      options.avoidsUnprovenInstructions ||
      !trustsUnprovenInstructions(target.architecture).value_or(audience == Audience::Reader);
  return target;
}

}  // namespace despina::runtime

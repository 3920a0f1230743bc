#include "runtime/compile/pipeline.h"

#include <algorithm>
#include <bit>

#include "cpu/cpu.h"
#include "cpu/fusion_target.h"
#include "despina/error.h"
#include "gpu/fusion_target.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/passes.h"
#include "runtime/cache/digest.h"
#include "runtime/compile/libdevice.h"
#include "runtime/compile/limits.h"
#include "runtime/environment.h"
#include "runtime/files.h"
#include "support/check.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

std::optional<ir::Precision> toIr(DotPrecision precision) {
  switch (precision) {
    case DotPrecision::Ieee: return ir::Precision::Ieee;
    case DotPrecision::Tf32: return ir::Precision::Tf32;
    case DotPrecision::Tf32x3: return ir::Precision::Tf32x3;
    case DotPrecision::Default: break;
  }
  return std::nullopt;
}

void validate(const CompileOptions& options) {
  if (options.numWarps > 32 || !std::has_single_bit(static_cast<unsigned>(std::max(options.numWarps, 0)))) {
    throw Error("bad-launch", format("num_warps must be a power of 2 from 1 to 32, not {}", options.numWarps));
  }
  if (options.numStages < 0) throw Error("bad-launch", format("num_stages cannot be {}", options.numStages));
  if (options.maxRegisters < 0) throw Error("bad-launch", format("maxnreg cannot be {}", options.maxRegisters));
}

/// Offsets from a pointer that was loaded are wide in any launch, though nothing suggests that they overflow.
bool isLarge(const ir::Function& fn) {
  return std::ranges::any_of(fn.block(ir::Function::body()).arguments, [&](ir::ValueId value) {
    return fn.dtype(value) == DType::Pointer && fn.parameters[fn.parameterIndex(value).value_or(0)].facts.spanUnit == 0;
  });
}

Diagnostic wideningWarning(const ir::Function& fn, ir::ValueId offset) {
  Diagnostic warning =
      fn.diagnose(fn.definer(offset) ? fn.definer(offset)->location : ir::kNowhere, "differs-from-triton",
                  "warning: in so large a launch this 32-bit offset may overflow, and under Triton it would wrap");
  warning.notes.push_back({"convert the program's id first, with `.to(tl.int64)`"});
  return warning;
}

gpu::Options gpuOptionsFor(const Target& target, const CompileOptions& options) {
  const auto assemble = [target](gpu::Program program) -> std::optional<Assembly> {
    if (target.assembler) program.text = withLibdevice(program);
    return target.tryAssembling(program);
  };
  return {.target = target.info(),
          .warps = options.numWarps,
          .stages = options.numStages,
          .maxRegisters = options.maxRegisters,
          .cooperative = options.cooperative,
          .standalone = options.standalone,
          .assemble = assemble};
}

std::optional<passes::FusionTarget> fusionTargetOf(const Job& job) {
  if (job.target.isGpu())
    return gpu::fusionTargetFor(gpuOptionsFor(job.target, job.options), job.target.multiprocessors);
  if (job.options.cooperative || job.options.emulates != 0) return std::nullopt;
  return cpu::fusionTargetFor(job.cpuOptions(), cpu::threadCount());
}

Optimized optimizeFor(const Job& job, const std::optional<passes::FusionTarget>& wanted, const Observer& observe) {
  Optimized optimized{job.function};
  ir::Function& fn = optimized.function;
  passes::Observer afterPass;
  if (observe) {
    observe("ir", ir::print(fn, {.locations = true}));
    afterPass = [&](std::string_view pass, const ir::Function& after) {
      observe(pass, ir::print(after));
      ir::verify(after);
    };
  }
  withRoomFor(job.function, [&] {
    if (!wanted) return passes::optimize(fn, afterPass);
    optimized.fusion = passes::optimizeAndFuse(fn, *wanted, job.isForLargeGrids, afterPass);
  });
  ir::verify(fn);
  if (observe) observe("optimized", ir::print(fn, {.locations = true}));
  return optimized;
}

std::string extensionOf(std::string_view form) {
  if (form == "ptx" || form == "cubin" || form == "hsaco") return std::string(form);
  if (form == "llvm") return "ll";
  return form == "asm" ? "s" : "ir";
}

}  // namespace

Translation translate(const std::shared_ptr<const Host>& kernel, const std::vector<Constant>& signature,
                      std::span<const ir::Facts> facts, const Target& target, const CompileOptions& options) {
  validate(options);
  const bool isEmulated = !target.isGpu() && options.emulates != 0;
  // The GPU's code of an emulated launch is that of a launch with no checks.
  const bool checks = options.checks && (isEmulated || options.emulates == 0);
  const bool keepsBlockScales = target.isGpu() && target.info().hasBlockScales() && !options.interprets && !checks;
  frontend::Translation translation =
      frontend::translate(kernel, signature,
                          {.vendor = target.isAmd() ? frontend::Vendor::Amd : frontend::Vendor::Nvidia,
                           .capability = isEmulated ? options.emulates : target.architecture,
                           .isEmulated = isEmulated,
                           .keepsBlockScales = keepsBlockScales,
                           .numWarps = options.numWarps,
                           .debug = options.debug || checks,
                           .allowsContraction = options.allowsContraction,
                           .isInterpreted = options.interprets || options.checks,
                           .dotPrecision = toIr(options.dotPrecision),
                           .returnsConstants = options.followsTriton37,
                           .strict = options.strict,
                           .facts = facts});
  ir::verify(translation.function);
  DESPINA_CHECK(facts.size() == translation.function.parameters.size());
  for (size_t i = 0; i < facts.size(); ++i) translation.function.parameters[i].facts = facts[i];
  DebugInfo debugInfo{std::move(translation.breakpoints), passes::widenOffsets(translation.function),
                      std::move(translation.loadsWithoutOther)};
  // The checker warns of the overflows that really happen.
  if (options.strict && !options.checks && !debugInfo.widened.empty() && isLarge(translation.function))
    translation.warnings.push_back(wideningWarning(translation.function, debugInfo.widened.rbegin()->first));
  return {std::move(translation.function), std::move(translation.reads), std::move(debugInfo),
          std::move(translation.warnings)};
}

std::string Job::cacheKey() const {
  const ForkDelay delay;
  const std::string machine =
      target.isGpu()
          ? format("{} {} {} {} {} {} {} {} {} {}", target.gpuName(), target.chip, target.sharedMemoryLimit,
                   target.avoidsUnprovenInstructions, options.numWarps, options.numStages, options.maxRegisters,
                   options.cooperative, options.standalone, target.assembler ? target.assembler->identity() : "")
          : cpu::describeTarget(cpuOptions());
  // With its locations, since the code's messages name them.
  return format("{}\n{} {}\n{}", machine, function.allowsContraction, isForLargeGrids,
                ir::print(function, {.locations = true}));
}

int64_t Job::leastProgramsToFuse() const {
  const std::optional<passes::FusionTarget> wanted = fusionTargetOf(*this);
  int64_t least = 0;
  if (wanted && options.fusesLargeGrids)
    withRoomFor(function, [&] { least = passes::leastProgramsToFuse(function, *wanted); });
  return least;
}

Optimized Job::optimize(const Observer& observe) const {
  // A CPU fuses nothing on small grids.
  return optimizeFor(*this, target.isGpu() || isForLargeGrids ? fusionTargetOf(*this) : std::nullopt, observe);
}

cpu::Options Job::cpuOptions() const {
  return {target.processor, target.runsElsewhere ? cpu::MatrixUnit::Unused : cpu::MatrixUnit::IfGranted};
}

std::string Job::compileForCpu(const Observer& observe) const {
  const ForkDelay delay;
  std::string object;
  withRoomFor(function, [&] {
    Optimized input = optimize(observe);
    object = cpu::compile(std::move(input.function), cpuOptions(), observe, input.fusion.programsPerBlock);
  });
  return object;
}

void Job::withGpuInput(const Observer& observe,
                       const std::function<void(Optimized, const gpu::Options&)>& compile) const {
  const gpu::Options asked = gpuOptionsFor(target, options);
  Optimized input = optimize(observe);
  const bool isFused = input.fusion.isFused();
  const gpu::Options hints = gpu::withHintsFor(input.fusion, asked);
  try {
    return withRoomFor(function, [&] { compile(std::move(input), hints); });
  } catch (const Error& error) {
    if (!isFused || error.diagnostic().name != "out-of-resources") throw;
  }
  input = optimizeFor(*this, std::nullopt, observe);
  input.fusion.remark = "larger tiles would not fit in shared memory or in registers";
  withRoomFor(function, [&] { compile(std::move(input), asked); });
}

gpu::Program Job::compileForGpu(const Observer& observe) const {
  const auto skipText = [&](std::string_view form, const std::string& text) {
    if (form != "ptx" && form != "llvm") observe(form, text);
  };
  gpu::Program program;
  bool isFused = false;
  withGpuInput(observe, [&](Optimized input, const gpu::Options& hints) {
    program = gpu::compile(std::move(input.function), hints, observe ? Observer(skipText) : Observer());
    isFused = input.fusion.isFused();
    program.programsPerBlock = input.fusion.programsPerBlock;
  });
  DESPINA_CHECK(!options.standalone ||
                (!isFused && program.tensorMaps.empty() && !program.scheduler.isPersistent && !program.usesMulticast));
  program.text = withLibdevice(program);
  if (observe) observe(target.textForm(), program.text);
  return program;
}

Observer dumper(const Job& job) {
  const std::string root = setting("DESPINA_DUMP");
  if (root.empty()) return {};
  const std::string folder = format("{}/{}-{}", root, job.function.name, digest(job.cacheKey()).substr(0, 8));
  return [folder, step = 0](std::string_view form, const std::string& contents) mutable {
    writeFile(format("{}/{:02}-{}.{}", folder, step++, form, extensionOf(form)), contents);
  };
}

}  // namespace despina::runtime

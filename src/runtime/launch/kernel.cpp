#include <algorithm>
#include <cctype>
#include <cstdio>

#include "analysis/structure.h"
#include "despina/error.h"
#include "frontend/file_host.h"
#include "runtime/emulation/emulated.h"
#include "runtime/gpu.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/report/report_state.h"
#include "runtime/tuning/trials_state.h"
#include "support/format.h"

namespace despina {
namespace {

Kernel fromKernelFile(const frontend::KernelFile& file, std::string_view name) {
  const std::vector<std::string>& names = file.kernelNames();
  if (name.empty() && names.size() != 1) {
    throw Error("no-kernel", names.empty() ? "the file has no jit function"
                                           : format("name one of the file's kernels: {}", join(names, ", ")));
  }
  if (name.empty()) name = names[0];
  std::shared_ptr<const Host> function = file.kernel(name);
  std::vector<Parameter> parameters;
  for (frontend::Parameter& declared : frontend::parametersOf(function)) {
    parameters.push_back({.name = std::move(declared.name),
                          .isConstexpr = declared.isConstexpr,
                          .defaultValue = std::move(declared.defaultValue),
                          .annotation = declared.annotation,
                          .readOnly = declared.readOnly,
                          .promotesBool = declared.promotesBool});
  }
  return {std::string(name), std::move(function), std::move(parameters)};
}

/// Launches that differ only in a number that the kernel ignores then share their code. PyTorch's kernels take their
/// sizes as arguments, and overwrite those that are fixed.
void forgetUnusedNumbers(ir::Function& fn) {
  const analysis::Structure structure(fn);
  const ir::Values& values = fn.block(ir::Function::body()).arguments;
  for (size_t i = 0; i < values.size(); ++i) {
    if (fn.dtype(values[i]) != DType::Pointer && structure.uses(values[i]).empty()) fn.parameters[i].facts = {};
  }
}

std::string asIdentifier(std::string_view text) {
  std::string identifier(text);
  std::ranges::replace_if(identifier, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return identifier;
}

template <typename Work>
void block(Caller* caller, const Work& work) {
  if (caller == nullptr) return work();
  caller->block(std::cref(work));
}

template <typename Work>
void followingOtherStreams(Device device, const LaunchOptions& options, const Work& work) {
  // What a graph captures does not run now, and cannot be ordered against work that does.
  if (options.otherStreams.empty() || !device.isGpu() || runtime::isBeingCaptured(device, options.stream))
    return work();
  const auto gpu = runtime::Gpu::enter(device);
  gpu->orderStreams(options.otherStreams, {&options.stream, 1});
  work();
  gpu->orderStreams({&options.stream, 1}, options.otherStreams);
}

}  // namespace

Caller::~Caller() = default;

void Caller::warn(const Diagnostic& warning) { std::fprintf(stderr, "%s\n", toString(warning).c_str()); }

CompiledKernel::~CompiledKernel() = default;

const runtime::Executable* Kernel::State::Variant::find() const {
  for (const Version* version = newest.load(std::memory_order_acquire); version != nullptr;
       version = version->older.get()) {
    const auto holds = [](const frontend::Read& read) { return read.stillHolds(); };
    if (std::all_of(version->reads.begin(), version->reads.end(), holds)) return version->executable.get();
  }
  return nullptr;
}

Kernel::State::Variant& Kernel::State::variantFor(const runtime::Call& call) {
  const uint64_t hash = call.hash();
  const std::lock_guard lock(mutex);
  for (auto [candidate, end] = variants.equal_range(hash); candidate != end; ++candidate) {
    if (call.matches(candidate->second->key)) return *candidate->second;
  }
  auto variant = std::make_unique<Variant>();
  variant->key = call.key();
  const ForkDelay delay;
  return *variants.emplace(hash, std::move(variant))->second;
}

runtime::Translation Kernel::State::translate(const std::vector<Constant>& signature, std::span<const ir::Facts> facts,
                                              const runtime::Target& target, const CompileOptions& options,
                                              std::string_view codeName) const {
  runtime::Translation translation = runtime::translate(function, signature, facts, target, options);
  forgetUnusedNumbers(translation.function);
  if (!codeName.empty() && codeName != name) translation.function.name = asIdentifier(codeName);
  return translation;
}

const runtime::Executable& Kernel::State::compile(Variant& variant, const runtime::Call& call, Grid grid,
                                                  const LaunchOptions& launch) const {
  const std::lock_guard lock(variant.compiling);
  if (const runtime::Executable* made = variant.find()) return *made;

  // With a caller, the front end may need the caller's lock, which a thread that forks holds.
  std::optional<ForkDelay> delay;
  if (launch.caller == nullptr) delay.emplace();
  const CompileOptions& options = launch.compile;
  const Device device = call.device();
  const bool isEmulated = runtime::isEmulated(device, options);
  auto version = std::make_unique<Version>();
  const auto translateFor = [&](const runtime::Target& target) {
    runtime::Translation translation =
        translate(call.signature(), call.facts(), target, options, launch.codeName ? launch.codeName() : "");
    std::ranges::move(translation.reads, std::back_inserter(version->reads));
    return translation;
  };
  const auto makeRunnable = [&] {
    const auto target = runtime::Target::of(device, options);
    runtime::Translation translation = translateFor(target);
    Caller nobody;
    for (const Diagnostic& warning : translation.warnings)
      (launch.caller != nullptr ? *launch.caller : nobody).warn(warning);
    runtime::Job job{std::move(translation.function), target, options};
    if (isEmulated) runtime::prepareToStandIn(job);
    if (options.interprets || options.checks)
      return makeInterpreted(std::move(job), device, std::move(translation.debugInfo));
    const auto firstGrid = [&] { return launch.expectedGrid ? launch.expectedGrid() : grid; };
    return makeCompiled(std::move(job), device, firstGrid);
  };
  if (isEmulated) {
    const runtime::Target gpu = runtime::emulatedTarget(options);
    version->executable = runtime::makeEmulated({translateFor(gpu).function, gpu, options}, makeRunnable);
  } else {
    version->executable = makeRunnable();
  }
  const ForkDelay publishing;
  version->older = std::move(variant.versions);
  variant.versions = std::move(version);
  variant.newest.store(variant.versions.get(), std::memory_order_release);
  return *variant.versions->executable;
}

Kernel Kernel::fromFile(const std::string& path, std::string_view name) {
  return fromKernelFile(frontend::KernelFile::open(path), name);
}

Kernel Kernel::fromSource(std::string text, std::string_view name, std::string path) {
  return fromKernelFile(frontend::KernelFile({std::move(path), std::move(text)}), name);
}

Kernel::Kernel(std::string name, std::shared_ptr<const Host> function, std::vector<Parameter> parameters)
    : state_(new State{std::move(name), std::move(function), std::move(parameters)}) {}

const std::string& Kernel::name() const { return state_->name; }

std::string Kernel::sourceText() const { return state_->function->source().value_or(FunctionSource{}).text; }

const std::vector<Parameter>& Kernel::parameters() const { return state_->parameters; }

const CompiledKernel& Kernel::launch(Grid grid, std::span<const Argument> arguments,
                                     const LaunchOptions& options) const {
  if (grid.x < 0 || grid.y < 0 || grid.z < 0) {
    throw Error("bad-launch", format("the grid of {}() is ({}, {}, {}), but sizes cannot be negative", name(), grid.x,
                                     grid.y, grid.z));
  }
  runtime::Call call(state_->name, state_->parameters, arguments, options);
  State::Variant& variant = state_->variantFor(call);
  const runtime::Executable* executable = variant.find();
  block(options.caller, [&] {
    if (executable == nullptr) executable = &state_->compile(variant, call, grid, options);
    if (executable->overflowsIn(grid)) {
      call.forgetSpans(options.compile);
      executable = &state_->compile(state_->variantFor(call), call, grid, options);
    }
    executable = &executable->suitedTo(grid);
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
    followingOtherStreams(call.device(), options, [&] {
      if (options.trials != nullptr) return options.trials->state_->launch(*executable, call, grid, options);
      if (options.report != nullptr) return options.report->state_->launch(*this, *executable, call, grid, options);
      executable->run(call, grid, options);
    });
  });
  return *executable;
}

}  // namespace despina

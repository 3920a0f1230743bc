#include <algorithm>

#include "explain/footprints.h"
#include "explain/remarks.h"
#include "passes/passes.h"
#include "runtime/compile/limits.h"
#include "runtime/launch/host_view.h"
#include "runtime/report/report_state.h"
#include "runtime/report/roof.h"
#include "runtime/tuning/timing.h"
#include "support/format.h"

namespace despina {
namespace {

/// A program that launches in a loop, or with ever new grids, soon runs at its own pace again.
constexpr int kMostTimedLaunches = 20;
constexpr int kMostGrids = 3;

/// An explanation on its way.
struct Draft {
  explicit Draft(const runtime::Job& job) {
    if (job.target.isGpu()) {
      job.withGpuInput({}, [&](const runtime::Optimized& input, const gpu::Options& options) {
        remarks = explain::remarkOnGpu(input.function, options);
        if (!input.fusion.remark.empty()) remarks.insert(remarks.begin(), explain::remarkOnFusion(input.fusion));
      });
    }
    // Launches are traced program by program, as the author wrote them.
    fn = job.function;
    runtime::withRoomFor(job.function, [&] {
      passes::optimize(fn);
      if (!job.target.isGpu()) remarks = explain::remarkOnCpu(fn, job.target.processor);
    });
  }

  void addRegisters(int registers, int spilledBytes) {
    remarks.push_back(explain::remarkOnRegisters(registers, spilledBytes));
  }

  explain::Explanation finish(const Kernel& kernel, const std::vector<Constant>& arguments, std::string target) const {
    std::vector<std::string> items;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Parameter& parameter = kernel.parameters()[i];
      items.push_back(format("{}{} {}", parameter.name, parameter.isConstexpr ? " =" : ":", toString(arguments[i])));
    }
    explain::Explanation explanation{format("{}({})", kernel.name(), join(items, ", ")), std::move(target)};
    explain::annotate(fn, remarks, explanation);
    return explanation;
  }

  ir::Function fn;
  explain::Remarks remarks;
};

explain::Explanation explainLaunch(const Kernel& kernel, const runtime::Executable& executable,
                                   const runtime::Call& call, Grid grid, void* stream) {
  Draft draft(executable.job());
  const Device device = call.device();
  if (device.isGpu()) draft.addRegisters(executable.resources().registers, executable.resources().spilledBytes);

  runtime::HostView view(call);
  if (device.isGpu() && eval::tracingReadsMemory(draft.fn)) {
    const auto isKnown = [&](const runtime::BoundPointer& bound) { return view.storages[bound.position].isKnown; };
    if (std::ranges::all_of(call.pointers(), isKnown)) {
      view.copyFromGpu(stream);
    } else {
      std::ranges::fill(view.storages, eval::Storage{});  // the tracer then stops at its first load
    }
  }
  explain::Run run = explain::measureWork(draft.fn, view.values, grid, view.storages, draft.remarks);
  run.roof = runtime::roofOf(device, draft.fn);
  explain::Explanation explanation =
      draft.finish(kernel, call.signature(), device.isGpu() ? propertiesOf(device).name : "the CPU");
  explanation.run = std::move(run);
  return explanation;
}

}  // namespace

void Report::State::addCompiled(const Kernel& kernel, const std::vector<Constant>& arguments, const runtime::Job& job) {
  Draft draft(job);
  if (job.target.isGpu()) {
    if (const std::optional<runtime::Assembly> assembly = job.target.assemble(job.compileForGpu({}))) {
      draft.addRegisters(assembly->registers, assembly->spilledBytes);
    } else {
      draft.remarks.push_back({.text = "registers and spills are unknown, since there is no `ptxas`"});
    }
  }
  const std::lock_guard lock(mutex);
  explanations.push_back(draft.finish(kernel, arguments, job.target.isGpu() ? job.target.gpuName() : "the CPU"));
}

void Report::State::launch(const Kernel& kernel, const runtime::Executable& executable, const runtime::Call& call,
                           Grid grid, const LaunchOptions& options) {
  const auto run = [&] { executable.run(call, grid, options); };
  if (options.compile.interprets || options.compile.checks || runtime::isBeingCaptured(call.device(), options.stream))
    return run();

  std::unique_lock lock(mutex);
  std::map<std::array<int32_t, 3>, size_t>& grids = positions[executable.hash()];
  if (runtime::isEmulated(call.device(), options.compile)) {
    // The code is the GPU's, and the CPU's time would say nothing about it.
    const bool isNew = grids.try_emplace({}).second;
    lock.unlock();
    if (isNew) addCompiled(kernel, call.signature(), executable.job());
    return run();
  }
  const std::array sizes{grid.x, grid.y, grid.z};
  if (!grids.contains(sizes) && grids.size() < kMostGrids) {
    explanations.push_back(explainLaunch(kernel, executable, call, grid, options.stream));
    grids[sizes] = explanations.size() - 1;
  }
  const auto found = grids.find(sizes);
  explain::Run* timed = found == grids.end() ? nullptr : &explanations[found->second].run.value();
  const bool isTimed = timed != nullptr && timed->launches < kMostTimedLaunches;
  lock.unlock();
  if (!isTimed) return run();

  const double seconds = runtime::shortestTime(call.device(), options.stream, 1, run);
  lock.lock();
  timed->seconds = timed->launches++ == 0 ? seconds : std::min(timed->seconds, seconds);
}

Report::Report() : state_(std::make_unique<State>()) {}

Report::~Report() = default;

std::string Report::text() const {
  const std::lock_guard lock(state_->mutex);
  return explain::toText({state_->explanations.begin(), state_->explanations.end()});
}

std::string Report::html() const {
  const std::lock_guard lock(state_->mutex);
  return explain::toHtml({state_->explanations.begin(), state_->explanations.end()});
}

}  // namespace despina

#include "runtime/launch/executable.h"

#include "analysis/spans.h"
#include "cpu/cpu.h"
#include "runtime/compile/artifact.h"
#include "support/fork.h"

namespace despina::runtime {
namespace {

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(Job source, int64_t leastProgramsToFuse)
      : Executable(std::move(source), Device::cpu(), leastProgramsToFuse),
        kernel_(codeOf(job()), job().function.name),
        mayWait_(programsMayWait(job().function)) {}

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    // In a cooperative launch of programs that never wait, nothing can tell whether they run at once.
    if (options.compile.cooperative && mayWait_)
      return kernel_.runCooperatively(call.values(), grid, interruptionOf(options.caller));
    kernel_.run(call.values(), grid, interruptionOf(options.caller));
  }

 private:
  void showForms(const Observer& observe) const override { job().compileForCpu(observe); }

  cpu::Kernel kernel_;
  bool mayWait_;
};

std::unique_ptr<Executable> makeFor(Job job, Device device, int64_t leastProgramsToFuse) {
  if (device.isHip()) return makeHipExecutable(std::move(job), device);
  if (device.isCuda()) return makeCudaExecutable(std::move(job), device, leastProgramsToFuse);
  return std::make_unique<CpuExecutable>(std::move(job), leastProgramsToFuse);
}

/// In floating point, since the count may not fit 64 bits.
bool hasAtLeast(Grid grid, int64_t programs) {
  return static_cast<double>(grid.x) * grid.y * grid.z >= static_cast<double>(programs);
}

}  // namespace

Executable::Executable(Job job, Device device, int64_t leastProgramsToFuse)
    : job_(std::move(job)),
      device_(device),
      safeGrid_(analysis::largestSafeGrid(job_.function)),
      leastProgramsToFuse_(leastProgramsToFuse) {}

const Executable& Executable::suitedTo(Grid grid) const {
  if (leastProgramsToFuse_ == 0 || !hasAtLeast(grid, 1) ||
      hasAtLeast(grid, leastProgramsToFuse_) == job_.isForLargeGrids)
    return *this;
  const ForkDelay delay;
  const std::lock_guard lock(makingTwin_);
  if (!twin_) {
    Job other = job_;
    other.isForLargeGrids = !other.isForLargeGrids;
    twin_ = makeFor(std::move(other), device_, 0);
  }
  return *twin_;
}

const MemoryEffects& Executable::memoryEffects() const {
  std::call_once(hasEffects_, [this] { effects_ = memoryEffectsOf(job_.function); });
  return effects_;
}

std::string Executable::hash() const { return hashOf(job_); }

std::map<std::string, std::string> Executable::forms() const {
  std::map<std::string, std::string> forms;
  showForms([&](std::string_view form, const std::string& contents) { forms[std::string(form)] = contents; });
  return forms;
}

std::unique_ptr<Executable> makeCompiled(Job job, Device device, const std::function<Grid()>& grid) {
  const int64_t least = job.leastProgramsToFuse();
  job.isForLargeGrids = least > 0 && hasAtLeast(grid(), least);
  return makeFor(std::move(job), device, least);
}

}  // namespace despina::runtime

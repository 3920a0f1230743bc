#include "runtime/launch/executable.h"

#include "analysis/spans.h"
#include "cpu/cpu.h"
#include "runtime/compile/artifact.h"

namespace despina::runtime {
namespace {

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(Job source)
      : Executable(std::move(source), Device::cpu()),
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

}  // namespace

Executable::Executable(Job job, Device device)
    : job_(std::move(job)), device_(device), safeGrid_(analysis::largestSafeGrid(job_.function)) {}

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

std::unique_ptr<Executable> makeCpuExecutable(Job job) { return std::make_unique<CpuExecutable>(std::move(job)); }

}  // namespace despina::runtime

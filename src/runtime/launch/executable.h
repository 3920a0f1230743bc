#pragma once

#include <memory>
#include <mutex>

#include "despina/kernel.h"
#include "runtime/compile/pipeline.h"
#include "runtime/launch/call.h"
#include "runtime/launch/effects.h"

namespace despina::runtime {

/// One specialisation, ready to run.
class Executable : public CompiledKernel {
 public:
  Executable(Job job, Device device, int64_t leastProgramsToFuse = 0);

  /// The grid is not empty.
  virtual void run(const Call& call, Grid grid, const LaunchOptions& options) const = 0;

  /// This, or its twin that is compiled for grids of that size.
  const Executable& suitedTo(Grid grid) const;

  Device device() const final { return device_; }
  std::string hash() const final;
  Resources resources() const override { return {}; }
  std::map<std::string, std::string> forms() const final;
  const Job& job() const { return job_; }
  const MemoryEffects& memoryEffects() const;
  /// Whether an index that this code keeps in 32 bits would overflow in so large a grid.
  bool overflowsIn(Grid grid) const { return grid.x > safeGrid_.x || grid.y > safeGrid_.y || grid.z > safeGrid_.z; }

 protected:
  virtual void showForms(const Observer& observe) const = 0;

 private:
  Job job_;
  Device device_;
  Grid safeGrid_;
  mutable std::once_flag hasEffects_;
  mutable MemoryEffects effects_;
  int64_t leastProgramsToFuse_;
  mutable std::mutex makingTwin_;
  mutable std::unique_ptr<const Executable> twin_;
};

std::unique_ptr<Executable> makeInterpreted(Job job, Device device, DebugInfo debugInfo);
/// Takes the code from the disk cache if it can, and otherwise leaves it there. `grid` gives that of the first launch.
std::unique_ptr<Executable> makeCompiled(Job job, Device device, const std::function<Grid()>& grid);
std::unique_ptr<Executable> makeCudaExecutable(Job job, Device device, int64_t leastProgramsToFuse);
std::unique_ptr<Executable> makeHipExecutable(Job job, Device device);

/// The question that a long run on the CPU keeps asking.
inline std::function<bool()> interruptionOf(Caller* caller) {
  if (caller == nullptr) return {};
  return [caller] { return caller->isInterrupted(); };
}

}  // namespace despina::runtime

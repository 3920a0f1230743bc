#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "cpu/cpu.h"
#include "despina/kernel.h"
#include "frontend/frontend.h"
#include "gpu/gpu.h"
#include "ir/function.h"
#include "passes/fusion/fusion.h"
#include "runtime/compile/target.h"

// The compiler's stages, joined.

namespace despina::runtime {

/// Told each form of the program, by name.
using Observer = std::function<void(std::string_view form, const std::string& contents)>;

/// What only the evaluator wants to know about a function.
struct DebugInfo {
  std::vector<frontend::Breakpoint> breakpoints;
  std::map<ir::ValueId, DType> widened;
  std::set<ir::OpId> loadsWithoutOther;
};

struct Translation {
  ir::Function function;
  std::vector<frontend::Read> reads;
  DebugInfo debugInfo;
  std::vector<Diagnostic> warnings;
};

/// Source to IR with its full meaning: what the evaluator runs, and where the back ends start. There is one
/// of `facts` for each of the IR's parameters.
Translation translate(const std::shared_ptr<const Host>& kernel, const std::vector<Constant>& signature,
                      std::span<const ir::Facts> facts, const Target& target, const CompileOptions& options);

struct Optimized {
  ir::Function function;
  passes::Fusion fusion;
};

/// All that the code of one specialisation depends on.
struct Job {
  ir::Function function;
  Target target;
  CompileOptions options;
  /// Whether the code is for grids of at least `leastProgramsToFuse()` programs. It is right for any grid.
  bool isForLargeGrids = false;

  std::string cacheKey() const;
  /// 0 if one version serves all grids equally well.
  int64_t leastProgramsToFuse() const;

  Optimized optimize(const Observer& observe) const;
  cpu::Options cpuOptions() const;
  /// Gives an object file.
  std::string compileForCpu(const Observer& observe) const;
  gpu::Program compileForGpu(const Observer& observe) const;
  /// Has `compile` do so. If fused programs do not fit the GPU, it is called again with them apart.
  void withGpuInput(const Observer& observe, const std::function<void(Optimized, const gpu::Options&)>& compile) const;
};

/// Writes each form to a folder of its own under DESPINA_DUMP. Empty if that is not set.
Observer dumper(const Job& job);

}  // namespace despina::runtime

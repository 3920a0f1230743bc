#include "runtime/compile/artifact.h"

#include <utility>

#include "despina/cache.h"
#include "runtime/cache/digest.h"

namespace despina::runtime {

std::string hashOf(const Job& job) { return digest(buildId() + job.cacheKey()); }

std::string codeOf(const Job& job) {
  const std::string key = job.cacheKey();
  const Observer dump = dumper(job);
  if (std::optional<std::string> stored = dump ? std::nullopt : cache::load(key)) return std::move(*stored);
  std::string code =
      job.target.isGpu() ? serialize(assemble(job.compileForGpu(dump), job.target, dump)) : job.compileForCpu(dump);
  cache::store(key, code);
  return code;
}

GpuBinary assemble(gpu::Program program, const Target& target, const Observer& observe) {
  std::optional<Assembly> assembly = target.assembler ? target.assembler->tryAssembling(program) : std::nullopt;
  program.assembly.reset();
  if (!assembly) return {std::move(program)};
  if (observe) observe("cubin", assembly->binary);
  return {std::move(program), std::move(assembly->binary), assembly->registers, assembly->spilledBytes};
}

}  // namespace despina::runtime

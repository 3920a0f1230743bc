#include "runtime/compile/artifact.h"

#include <utility>

#include "amdgpu/amdgpu.h"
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
  std::optional<Assembly> assembly = target.tryAssembling(program);
  program.assembly.reset();
  if (!assembly) return {std::move(program)};
  if (observe) observe(target.binaryForm(), assembly->binary);
  return {std::move(program), std::move(assembly->binary), assembly->registers, assembly->spilledBytes};
}

void showGpuForms(const Job& job, const Observer& observe) {
  const GpuBinary binary = assemble(job.compileForGpu(observe), job.target, observe);
  if (job.target.isAmd()) observe("asm", amdgpu::assemblyText(binary.program));
}

}  // namespace despina::runtime

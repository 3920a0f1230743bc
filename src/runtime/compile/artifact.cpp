#include "runtime/compile/artifact.h"

#include <utility>

#include "despina/cache.h"
#include "despina/error.h"
#include "runtime/cache/digest.h"

namespace despina::runtime {
namespace {

std::optional<std::string> tryAssembling(const Target& target, const gpu::Program& program) {
  try {
    if (target.assembler) return target.assembler->assemble(program).cubin;
  } catch (const Error& error) {
    if (error.diagnostic().name == "bad-setting") throw;
  }
  return std::nullopt;
}

}  // namespace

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
  std::optional<std::string> cubin = tryAssembling(target, program);
  if (cubin && observe) observe("cubin", *cubin);
  program.assembly.reset();
  return {std::move(program), std::move(cubin).value_or("")};
}

}  // namespace despina::runtime

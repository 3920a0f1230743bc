#include "despina/specialization.h"

#include "despina/cache.h"
#include "runtime/compile/artifact.h"
#include "runtime/launch/kernel_state.h"

namespace despina {
namespace {

std::vector<MemoryUse> usesByParameter(const ir::Function& function, const runtime::Call& call,
                                       const std::vector<Parameter>& parameters) {
  const runtime::MemoryEffects effects = runtime::memoryEffectsOf(function);
  std::vector<MemoryUse> uses(parameters.size());
  for (const runtime::BoundPointer& bound : call.pointers()) {
    MemoryUse& use = uses[bound.parameter - parameters.data()];
    use.reads |= effects.parameters[bound.position].reads || effects.elsewhere.reads;
    use.writes |= effects.parameters[bound.position].writes || effects.elsewhere.writes;
  }
  return uses;
}

/// PyTorch gives its workers another `ptxas` than the process that launches.
std::string originOf(runtime::Job job) {
  job.target.assembler.reset();
  return runtime::hashOf(job);
}

}  // namespace

struct Specialization::State {
  runtime::Job job;
  std::vector<MemoryUse> uses;
};

Specialization::Specialization(const Kernel& kernel, std::span<const Argument> arguments, std::string_view target,
                               const CompileOptions& options, std::string_view codeName) {
  const auto machine = target == "cpu" ? runtime::Target::of(Device::cpu(), options)
                                       : runtime::Target::named(target, options, runtime::Audience::Reader);
  const runtime::Call call(kernel.name(), kernel.parameters(), arguments,
                           {.device = machine.typicalDevice(), .compile = options});
  ir::Function function = kernel.state_->translate(call.signature(), call.facts(), machine, options, codeName).function;
  std::vector<MemoryUse> uses = usesByParameter(function, call, kernel.parameters());
  state_ = std::make_shared<const State>(State{{std::move(function), machine, options}, std::move(uses)});
}

std::string Specialization::hash() const { return runtime::hashOf(state_->job); }

std::map<std::string, std::string> Specialization::forms() const {
  const runtime::Job& job = state_->job;
  std::map<std::string, std::string> forms;
  const auto keep = [&](std::string_view form, const std::string& contents) { forms[std::string(form)] = contents; };
  if (job.target.isGpu()) {
    runtime::showGpuForms(job, keep);
  } else {
    job.compileForCpu(keep);
  }
  return forms;
}

const std::vector<MemoryUse>& Specialization::memoryUses() const { return state_->uses; }

Artifact Specialization::compile() const {
  const runtime::Job& job = state_->job;
  Artifact artifact{.origin = originOf(job), .contents = runtime::codeOf(job)};
  if (job.target.isGpu()) {
    const gpu::Program program = runtime::deserialize(artifact.contents).program;
    artifact.entry = program.entry;
    artifact.threads = program.threads;
    artifact.sharedBytes = program.sharedBytes;
  }
  return artifact;
}

std::string Specialization::binaryOf(const Artifact& artifact) { return runtime::deserialize(artifact.contents).image; }

void Specialization::adopt(const Artifact& artifact) const {
  const std::string key = state_->job.cacheKey();
  if (artifact.origin == originOf(state_->job) && !cache::load(key)) cache::store(key, artifact.contents);
}

}  // namespace despina

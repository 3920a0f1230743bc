// Compiling ahead of time, from a signature in place of a launch's arguments.

#include <algorithm>

#include "amdgpu/amdgpu.h"
#include "despina/error.h"
#include "ir/printer.h"
#include "runtime/export/c_launcher.h"
#include "runtime/export/signature.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/report/report_state.h"
#include "support/format.h"

namespace despina {
namespace {

std::vector<std::string_view> formsOf(const runtime::Target& target) {
  if (target.isAmd()) return {"ir", "optimized", "llvm", "asm", "hsaco"};
  if (target.isGpu()) return {"ir", "optimized", "ptx", "cubin", "c", "h"};
  return {"ir", "optimized", "llvm", "asm", "c", "h"};
}

void checkForm(std::string_view form, const runtime::Target& target) {
  const std::vector<std::string_view> forms = formsOf(target);
  if (std::find(forms.begin(), forms.end(), form) != forms.end()) return;
  throw Error("bad-target", format("for {}, what can be emitted is {}; not '{}'",
                                   target.isGpu() ? target.gpuName() : "a CPU", join(forms, ", "), form));
}

runtime::CVariant variantOf(runtime::Job job, const runtime::Signature& signature, bool isGeneral) {
  std::vector<runtime::ParameterTerms> terms;
  for (const KernelType& type : signature.types) terms.push_back({.type = type, .mayBeExtreme = isGeneral});
  std::vector<runtime::Assumption> assumptions = runtime::assumptionsOf(job.function, terms, false);
  return {.job = std::move(job), .assumptions = std::move(assumptions), .isGeneral = isGeneral};
}

}  // namespace

std::string Kernel::emit(std::string_view form, std::string_view signature, std::string_view target,
                         const CompileOptions& options, std::string_view function) const {
  const bool isInC = form == "c" || form == "h";
  const auto machine =
      runtime::Target::named(target, options, isInC ? runtime::Audience::Program : runtime::Audience::Reader);
  checkForm(form, machine);
  const runtime::Signature parsed = runtime::readSignature(*this, signature);
  const auto translateWith = [&](std::span<const ir::Facts> facts) {
    return runtime::translate(state_->function, parsed.given, facts, machine, options);
  };
  runtime::Translation translation = translateWith(parsed.facts);
  for (const Diagnostic& warning : translation.warnings) Caller().warn(warning);
  const runtime::Job job{std::move(translation.function), machine, options};

  const runtime::Observer dump = dumper(job);
  if (form == "ir") return ir::print(job.function, {.locations = true});
  if (form == "optimized") return ir::print(job.optimize(dump).function, {.locations = true});
  if (machine.isGpu() && form == machine.textForm()) return job.compileForGpu(dump).text;
  if (machine.isAmd() && form == "asm") return amdgpu::assemblyText(job.compileForGpu(dump));
  if (form == machine.binaryForm()) {
    if (const std::optional<runtime::Assembly> assembly = machine.assemble(job.compileForGpu(dump)))
      return assembly->binary;
    throw Error("no-ptxas", "a cubin is made by NVIDIA's ptxas: put it on the PATH, or name it in TRITON_PTXAS_PATH");
  }
  if (form == "h") return runtime::CLauncher(job, parsed.types, function).header();
  if (form == "c") {
    // A signature promises nothing about limits. The two variants nearly always share their code.
    const runtime::Job general{translateWith(parsed.withAnyIntegers()).function, machine, options};
    return runtime::CLauncher(job, parsed.types, function)
        .source({variantOf(job, parsed, false), variantOf(general, parsed, true)});
  }
  std::string wanted;
  job.compileForCpu([&](std::string_view name, const std::string& contents) {
    if (name == form) wanted = contents;
    if (dump) dump(name, contents);
  });
  return wanted;
}

void Report::add(const Kernel& kernel, std::string_view signature, std::string_view target,
                 const CompileOptions& options) {
  const auto machine = runtime::Target::named(target, options, runtime::Audience::Reader);
  const runtime::Signature parsed = runtime::readSignature(kernel, signature);
  runtime::Job job{runtime::translate(kernel.state_->function, parsed.given, parsed.facts, machine, options).function,
                   machine, options};
  state_->addCompiled(kernel, parsed.arguments, job);
}

}  // namespace despina

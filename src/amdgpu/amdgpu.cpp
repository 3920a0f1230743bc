#include "amdgpu/amdgpu.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/AMDHSAKernelDescriptor.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/PrettyStackTrace.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <cstdio>
#include <mutex>

#include "amdgpu/linker.h"
#include "amdgpu/object_file.h"
#include "despina/error.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina::amdgpu {
namespace {

constexpr const char* kTriple = "amdgcn-amd-amdhsa";
constexpr const char* kProcessor = "gfx942";
constexpr const char* kVersionFlag = "amdhsa_code_object_version";

/// LLVM's list of targets has no lock, and the CPU back end uses it too. So this one's name, and no more, is entered as
/// the library loads.
const llvm::Target* const kTarget = [] {
  LLVMInitializeAMDGPUTargetInfo();
  std::string error;
  return llvm::TargetRegistry::lookupTarget(kTriple, error);
}();

struct FatalError {
  std::string reason;
};

thread_local bool catchesFatalErrors = false;

/// If this returns, LLVM ends the process.
void onFatalError(void*, const char* reason, bool) {
  if (catchesFatalErrors) throw FatalError{reason};
  std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
}

std::unique_ptr<llvm::TargetMachine> makeMachine() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    // LLVM 19 can lose part of a value that it spills half to the other kind of register, and half to memory.
    constexpr const char* kSpillsAcross = "amdgpu-spill-vgpr-to-agpr";
    llvm::cl::getRegisteredOptions().at(kSpillsAcross)->addOccurrence(0, kSpillsAcross, "false");
    llvm::install_fatal_error_handler(onFatalError);
  });
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true;  // the comments count registers and spills
  return std::unique_ptr<llvm::TargetMachine>(kTarget->createTargetMachine(
      kTriple, kProcessor, "", options, llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Aggressive));
}

/// One run of LLVM, and all that it owns.
class Compilation {
 public:
  Compilation() { context_.setDiagnosticHandlerCallBack(noteDiagnostic, this); }

  /// Nothing if there are `errors`.
  std::optional<std::string> run(const std::string& text, llvm::CodeGenFileType form) {
    if (!parse(text)) return std::nullopt;
    optimize();
    machine_->addPassesToEmitFile(generator_, outputStream_, nullptr, form);
    generator_.run(*module_);
    return errors_.empty() ? std::optional(output_.str().str()) : std::nullopt;
  }

  const std::string& errors() const { return errors_; }

 private:
  static void noteDiagnostic(const llvm::DiagnosticInfo* diagnostic, void* self) {
    if (diagnostic->getSeverity() != llvm::DS_Error) return;
    llvm::DiagnosticPrinterRawOStream printer(static_cast<Compilation*>(self)->errorStream_);
    diagnostic->print(printer);
    printer << "\n";
  }

  bool parse(const std::string& text) {
    const std::string layout = machine_->createDataLayout().getStringRepresentation();
    const llvm::ParserCallbacks withLayout([&](llvm::StringRef, llvm::StringRef) { return std::optional(layout); });
    llvm::SMDiagnostic problem;
    module_ = llvm::parseIR({text, "kernel"}, problem, context_, withLayout);
    if (!module_) problem.print(nullptr, errorStream_, false);
    if (!module_ || llvm::verifyModule(*module_, &errorStream_)) return false;
    module_->setTargetTriple(kTriple);
    if (module_->getModuleFlag(kVersionFlag) == nullptr) module_->addModuleFlag(llvm::Module::Error, kVersionFlag, 500);
    return true;
  }

  void optimize() {
    // The loops are as the GPU back end scheduled them. Nor may floats be paired: LLVM 19 negates only one of the two.
    llvm::PipelineTuningOptions tuning;
    tuning.LoopUnrolling = tuning.LoopInterleaving = tuning.LoopVectorization = tuning.SLPVectorization = false;
    llvm::PassBuilder builder(machine_.get(), tuning);
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager callGraph;
    llvm::ModuleAnalysisManager modules;
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(callGraph);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, callGraph, modules);
    builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(*module_, modules);
  }

  std::string errors_;
  llvm::raw_string_ostream errorStream_{errors_};
  llvm::SmallString<0> output_;
  llvm::raw_svector_ostream outputStream_{output_};
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::TargetMachine> machine_ = makeMachine();
  std::unique_ptr<llvm::Module> module_;
  llvm::legacy::PassManager generator_;
};

std::string generate(const gpu::Program& program, llvm::CodeGenFileType form) {
  const ForkDelay delay;
  auto compilation = std::make_unique<Compilation>();
  const void* const trace = llvm::SavePrettyStackState();
  std::optional<std::string> code;
  std::string errors;
  catchesFatalErrors = true;
  try {
    code = compilation->run(program.text, form);
    errors = compilation->errors();
  } catch (const FatalError& error) {
    // LLVM's frames ran no destructors, so what they were changing cannot safely be destroyed.
    std::ignore = compilation.release();
    llvm::RestorePrettyStackState(trace);
    errors = error.reason;
  }
  catchesFatalErrors = false;
  if (!code) throw Error("assembler-failed", format("LLVM refused {} for {}: {}", program.entry, kProcessor, errors));
  return std::move(*code);
}

}  // namespace

gpu::Assembly assemble(const gpu::Program& program) {
  if (program.assembly) return *program.assembly;
  const ObjectFile object(generate(program, llvm::CodeGenFileType::ObjectFile));
  const std::optional<std::string_view> bytes = object.contentsOf(program.entry + ".kd");
  if (!bytes) throw Error("assembler-failed", format("the code has no kernel named {}", program.entry));
  const auto descriptor = readAs<llvm::amdhsa::kernel_descriptor_t>(*bytes);
  // The field is the register's lowest, and is one less than the count.
  const uint32_t units =
      1 + (descriptor.compute_pgm_rsrc1 & llvm::amdhsa::COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT);
  return {.binary = link(object),
          .registers = static_cast<int>(units) * gpu::TargetInfo::kRegisterUnit,
          .spilledBytes = static_cast<int>(descriptor.private_segment_fixed_size)};
}

std::string assemblyText(const gpu::Program& program) { return generate(program, llvm::CodeGenFileType::AssemblyFile); }

}  // namespace despina::amdgpu

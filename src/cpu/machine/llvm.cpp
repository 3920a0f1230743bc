#include "cpu/machine/llvm.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <memory>
#include <mutex>
#include <utility>

#include "support/check.h"
#include "support/format.h"

namespace despina::cpu::llvm {
namespace {

/// The code arrives vectorised, fused and unrolled. What is left is to turn variables into registers and to move
/// address arithmetic out of loops.
constexpr const char* kPasses = "function(mem2reg,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";

template <auto Dispose>
struct Disposer {
  void operator()(auto* object) const { Dispose(object); }
};

template <typename Reference, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Reference>, Disposer<Dispose>>;

using Module = Owned<LLVMModuleRef, LLVMDisposeModule>;
using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

std::string take(char* message) {
  const Owned<char*, LLVMDisposeMessage> owner(message);
  return message ? message : "";
}

void check(LLVMErrorRef error) {
  if (!error) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  internalError(format("LLVM: {}", message.get()));
}

void check(LLVMBool failed, char*& message) {
  const std::string text = take(std::exchange(message, nullptr));
  if (failed != 0) internalError("LLVM: " + text);
}

void initialize() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Both at once, since LLVM's list of targets must not change while another thread reads it.
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

LLVMMemoryBufferRef bufferOf(std::string_view bytes) {
  return LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.data(), bytes.size(), "kernel");
}

Machine makeMachine(const Target& target, LLVMCodeGenOptLevel effort) {
  LLVMTargetRef found = nullptr;
  char* message = nullptr;
  check(LLVMGetTargetFromTriple(target.triple.c_str(), &found, &message), message);
  return Machine(LLVMCreateTargetMachine(found, target.triple.c_str(), target.processor.c_str(),
                                         target.features.c_str(), effort, LLVMRelocPIC, LLVMCodeModelSmall));
}

Module parse(LLVMContextRef context, const std::string& text) {
  LLVMModuleRef parsed = nullptr;
  char* message = nullptr;
  check(LLVMParseIRInContext(context, bufferOf(text), &parsed, &message), message);
  Module module(parsed);
  check(LLVMVerifyModule(parsed, LLVMReturnStatusAction, &message), message);
  return module;
}

/// The optimising code generator reasons about each loop from all those before it, recursively. With a thousand
/// loops that takes minutes, and then more stack than there is.
bool isTooLongToOptimize(const Module& module) {
  constexpr unsigned kMostBlocks = 3000;
  for (LLVMValueRef each = LLVMGetFirstFunction(module.get()); each; each = LLVMGetNextFunction(each)) {
    if (LLVMCountBasicBlocks(each) > kMostBlocks) return true;
  }
  return false;
}

std::string emit(const Machine& machine, const Module& module, LLVMCodeGenFileType type) {
  LLVMMemoryBufferRef buffer = nullptr;
  char* message = nullptr;
  check(LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module.get(), type, &message, &buffer), message);
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner(buffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

}  // namespace

std::string version() { return LLVM_VERSION_STRING; }
std::string hostTriple() { return take(LLVMGetDefaultTargetTriple()); }
std::string hostProcessor() { return take(LLVMGetHostCPUName()); }
std::string hostFeatures() { return take(LLVMGetHostCPUFeatures()); }

std::string compile(const std::string& module, const Target& target, const Observer& observe) {
  initialize();
  const Owned<LLVMContextRef, LLVMContextDispose> context(LLVMContextCreate());
  Machine machine = makeMachine(target, LLVMCodeGenLevelDefault);
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine.get()));
  const Module parsed =
      parse(context.get(), format("target datalayout = \"{}\"\ntarget triple = \"{}\"\n{}",
                                  take(LLVMCopyStringRepOfTargetData(layout.get())), target.triple, module));
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
  check(LLVMRunPasses(parsed.get(), kPasses, machine.get(), options.get()));
  if (isTooLongToOptimize(parsed)) machine = makeMachine(target, LLVMCodeGenLevelNone);
  if (observe) {
    observe("llvm", take(LLVMPrintModuleToString(parsed.get())));
    observe("asm", emit(machine, Module(LLVMCloneModule(parsed.get())), LLVMAssemblyFile));
  }
  return emit(machine, parsed, LLVMObjectFile);
}

struct LinkedObject::Jit {
  static void dispose(LLVMOrcLLJITRef jit) { LLVMConsumeError(LLVMOrcDisposeLLJIT(jit)); }

  Owned<LLVMOrcLLJITRef, dispose> handle;
};

LinkedObject::LinkedObject(std::string_view object) : jit_(std::make_unique<Jit>()) {
  initialize();
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr));
  jit_->handle.reset(jit);
  check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), bufferOf(object)));
}

LinkedObject::~LinkedObject() = default;

uint64_t LinkedObject::address(const char* symbol) const {
  LLVMOrcExecutorAddress found = 0;
  check(LLVMOrcLLJITLookup(jit_->handle.get(), &found, symbol));
  return found;
}

}  // namespace despina::cpu::llvm

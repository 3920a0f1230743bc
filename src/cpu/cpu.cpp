#include "cpu/cpu.h"

#include "cpu/lower/program.h"
#include "cpu/machine/llvm.h"
#include "cpu/plan/deepen.h"
#include "ir/printer.h"
#include "support/format.h"

namespace despina::cpu {

std::string describeTarget(const Options& options) {
  const Target target = Target::of(options);
  return format("LLVM {} {} {} {}{}", llvm::version(), target.triple, target.processor, target.features,
                target.hasMatrixUnit ? " tiles" : "");
}

bool isNative(const Options& options) { return Target::of(options).instructionSet == kHostInstructionSet; }

std::string compile(ir::Function fn, const Options& options, const Observer& observe, Grid programsPerBlock) {
  const Target target = Target::of(options);
  deepenProducts(fn, target);
  if (observe) observe("cpu", ir::print(fn));
  Module module(target);
  Manifest manifest = lowerProgram(fn, module);
  manifest.programsPerBlock = programsPerBlock;
  return Package{std::move(manifest), llvm::compile(module.text(), target, observe)}.toBytes();
}

}  // namespace despina::cpu

#pragma once

#include "gpu/thread/module.h"

namespace despina::gpu::amd {

/// One module of LLVM IR, with one kernel.
class LlvmModule final : public Module {
 public:
  LlvmModule(const ir::Function& fn, const TargetInfo& target);

  Operands castPair(DType from, DType to, Operands pair, ir::Rounding rounding) override;
  /// The front end has written all else in terms of `ldexp` and `brev`, and has translated inline assembly.
  Operand callMath(const std::string& name, DType result, const std::vector<DType>& types,
                   const Operands& operands) override;
  std::vector<Operands> applyInlineAsm(const ir::Op& op, const std::vector<Operands>& operands, int count) override;

  /// Gives the site's number.
  int addPrintSite(PrintSite site);
  /// The address of the PrintBuffer.
  Operand printBuffer();

  /// `registerLimit` is per thread, or 0 for none.
  Program finish(int warps, int sharedBytes, int registerLimit);

 private:
  Operand widenFloat8(DType type, Operand element);
  std::string attributes(int warps, int sharedBytes, int registerLimit) const;

  std::vector<DType> parameters_;
};

}  // namespace despina::gpu::amd

#pragma once

#include <string>

#include "gpu/gpu.h"
#include "gpu/target.h"
#include "gpu/thread/code.h"

namespace despina::gpu {

/// One kernel's code, and what only its vendor knows about a thread's arithmetic.
class Module {
 public:
  Module(const ir::Function& fn, const TargetInfo& target) : target(target), fn_(fn) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  Code code;
  const TargetInfo& target;

  Operand parameter(int index);
  /// Anything else that never changes, and has 32 bits.
  Operand read(inst::Read::Source source, int axis = 0) { return code.compute(Kind::B32, inst::Read{source, axis}); }
  /// Attributes the instructions that follow to this place in the source, and gives the place before.
  ir::LocationId locate(ir::LocationId location);
  void noteInstruction(ir::OpId dot, std::string name) { program_.dotInstructions[dot] = std::move(name); }

  /// Converts two elements together. Gives nothing if that would be no quicker than one at a time.
  virtual Operands castPair(DType from, DType to, Operands pair, ir::Rounding rounding) = 0;
  /// A `math` operation that is no `Alu`'s. No type has fewer than 32 bits.
  virtual Operand callMath(const std::string& name, DType result, const std::vector<DType>& types,
                           const Operands& operands) = 0;
  /// Applies an `inline_asm` to `count` elements of each operand, a pack at a time, and gives as many of each result.
  virtual std::vector<Operands> applyInlineAsm(const ir::Op& op, const std::vector<Operands>& operands, int count) = 0;

 protected:
  const ir::Function& fn_;
  Program program_;
};

/// With `_` for all that is not an ASCII letter or digit.
std::string asIdentifier(std::string name);

}  // namespace despina::gpu

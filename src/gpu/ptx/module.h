#pragma once

#include <map>
#include <set>
#include <string>

#include "gpu/gpu.h"
#include "gpu/ptx/code.h"
#include "gpu/target.h"

namespace despina::gpu {

/// One PTX file: the kernel's code, and all that must be declared around it.
class Module {
 public:
  Module(const ir::Function& fn, const TargetInfo& target);

  Code code;
  const TargetInfo& target;

  Operand parameter(int index);
  /// A special register of 32 bits that never changes, such as "tid.x".
  Operand special(std::string_view name);
  /// The address of the kernel's dynamic shared memory.
  Operand sharedBase();
  /// The generic address of a constant, zero-terminated string.
  Operand string(const std::string& text);
  /// The generic address of a kernel parameter that holds this tensor map.
  Operand tensorMap(TensorMap map);
  /// The base address of all tensor maps.
  Operand anchor();
  /// Calls a function that is defined elsewhere, and gives its result, if it has one.
  Operand call(const std::string& symbol, std::optional<Kind> result, const Operands& arguments);
  /// The symbol under which a function of libdevice will be linked in.
  std::string external(const std::string& name, DType result, const std::vector<DType>& operands);
  /// Attributes the instructions that follow to this place in the source, and gives the place before.
  ir::LocationId locate(ir::LocationId location);
  void noteInstruction(ir::OpId dot, std::string opcode) { program_.dotInstructions[dot] = std::move(opcode); }

  /// `registerLimit` is per thread, or 0 for none.
  Program finish(int threads, int sharedBytes, int registerLimit);

 private:
  Operand addressOf(const std::string& symbol, std::string_view space);
  std::string signature() const;

  const ir::Function& fn_;
  Program program_;
  std::map<std::string, size_t> strings_;
  std::map<std::string, size_t> files_;
  LineIndex lines_;
  std::set<std::string> declarations_;
  /// Each is shared by all the instructions of a line.
  std::set<std::string> lineDirectives_;
  IdMap<ir::LocationId, std::string_view> directiveOf_;
  ir::LocationId location_ = ir::kNowhere;
};

}  // namespace despina::gpu

#pragma once

#include <map>
#include <set>
#include <string>

#include "gpu/thread/module.h"

namespace despina::gpu::nvidia {

/// One PTX file: the kernel's code, and all that must be declared around it.
class PtxModule final : public Module {
 public:
  PtxModule(const ir::Function& fn, const TargetInfo& target);

  Operands castPair(DType from, DType to, Operands pair, ir::Rounding rounding) override;
  /// Calls libdevice, which will be linked in.
  Operand callMath(const std::string& name, DType result, const std::vector<DType>& types,
                   const Operands& operands) override;
  std::vector<Operands> applyInlineAsm(const ir::Op& op, const std::vector<Operands>& operands, int count) override;

  /// The generic address of a constant, zero-terminated string.
  Operand string(const std::string& text);
  /// The generic address of a kernel parameter that holds this tensor map.
  Operand tensorMap(TensorMap map);
  /// The base address of all tensor maps.
  Operand anchor();
  /// Calls a function that is defined elsewhere, and gives its result, if it has one.
  Operand call(const std::string& symbol, std::optional<Kind> result, const Operands& arguments);

  /// `registerLimit` is per thread, or 0 for none.
  Program finish(int threads, int sharedBytes, int registerLimit);

 private:
  Operand addressOf(const std::string& symbol, std::string_view space);
  std::string signature() const;
  std::string body();

  std::map<std::string, size_t> strings_;
  std::map<std::string, size_t> files_;
  std::set<std::string> declarations_;
};

}  // namespace despina::gpu::nvidia

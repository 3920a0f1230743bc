#pragma once

#include <concepts>
#include <string_view>

#include "gpu/thread/code.h"
#include "support/format.h"

namespace despina::gpu::nvidia {

inline constexpr int kWarpSize = 32;

/// "pred", "b32"
std::string_view nameOf(Kind kind);
/// The type as an instruction's suffix: "s32", "bf16". Narrow integers are computed on as 32-bit ones.
std::string_view suffixOf(DType type);
/// The same for an operand of the tensor cores.
std::string_view operandType(DType type);
/// "rn", "rz"
std::string_view modeOf(ir::Rounding rounding);

/// An instruction that only NVIDIA has, or a part of one. Its operands stay apart from its text.
class Ptx {
 public:
  Ptx() = default;
  /// Each "{}" in the pattern takes the next argument. Other braces are text.
  template <typename... Args>
  explicit Ptx(std::string_view pattern, const Args&... arguments) {
    ((appendUpToField(pattern), append(arguments)), ...);
    append(pattern);
  }

  void append(std::string_view text) { native_.text += text; }
  void append(std::integral auto number) { native_.text += std::to_string(number); }
  void append(Operand operand);
  /// "{%r1, %r2}"
  void append(const Operands& vector);
  /// "[%r1+64]"
  void append(const Address& address);
  void append(const Ptx& part);

  /// With no results, it is never dropped.
  Instruction instruction(Operands results = {}, Operand guard = truth(true)) const;
  /// For text that is whole lines, such as a declaration or a brace.
  Instruction lines() const;

 private:
  void appendUpToField(std::string_view& pattern);

  inst::Native native_;
  Operands operands_;
};

template <typename... Args>
void emit(Code& code, std::string_view pattern, const Args&... arguments) {
  code.append(Ptx(pattern, arguments...).instruction());
}

template <typename... Args>
void emitIf(Code& code, Operand guard, std::string_view pattern, const Args&... arguments) {
  code.append(Ptx(pattern, arguments...).instruction({}, guard));
}

/// True in one lane of the warp, always the same.
Operand elect(Code& code);

}  // namespace despina::gpu::nvidia

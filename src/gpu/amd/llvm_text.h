#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "gpu/thread/instruction.h"
#include "support/format.h"

namespace despina::gpu::amd {

/// A value of LLVM IR.
struct Value {
  std::string type;
  std::string name;

  std::string typed() const { return type + " " + name; }
};

/// "i32", "half", "<4 x float>". Only fp16, fp32 and fp64 are LLVM's floats here; the others are their bits.
std::string llvmType(DType type, int count = 1);
std::string llvmType(Kind kind);
inline Value i32(int64_t number) { return {"i32", std::to_string(number)}; }
inline Value i1(bool truth) { return {"i1", truth ? "true" : "false"}; }
Value float32(float number);

/// The text of one LLVM function, and the values that our registers have in it.
///
/// A register that is written once is that value. Any other is a stack slot, which LLVM turns into phis.
class LlvmText {
 public:
  LlvmText(const std::vector<Instruction>& instructions, size_t registerCount);

  std::string blocks;
  std::set<std::string> declarations;

  /// A register's bits, as an integer or as `type`; several are joined, the first lowest.
  Value read(Operand operand);
  Value read(Operand operand, const std::string& type) { return bitcast(read(operand), type); }
  Value read(std::span<const Operand> operands, const std::string& type);
  void write(Operand reg, const Value& value);
  void write(std::span<const Operand> registers, const Value& value);
  bool isSlot(Operand operand) const { return !operand.isImmediate && isSlot_[operand.value]; }

  void statement(const std::string& text) { blocks.append("  ").append(text).append("\n"); }
  Value define(const std::string& type, const std::string& text);
  Value binary(std::string_view opcode, const Value& a, const Value& b);
  Value compare(std::string_view test, const Value& a, const Value& b);
  Value select(const Value& condition, const Value& ifTrue, const Value& ifFalse);
  Value convert(std::string_view opcode, const Value& value, const std::string& type);
  Value bitcast(const Value& value, const std::string& type) { return convert("bitcast", value, type); }
  /// Declares it too. The type may be "void".
  Value call(const std::string& type, const std::string& function, const std::vector<Value>& arguments);
  /// One of LLVM's intrinsics whose result, and whose name's suffix, have the first argument's type.
  Value intrinsic(std::string_view name, const std::vector<Value>& arguments);

  std::string newBlock() { return format("b{}", count_++); }
  /// The block before must have ended.
  void start(const std::string& block) { blocks += block + ":\n"; }

 private:
  std::vector<bool> isSlot_;
  std::vector<Value> values_;
  int count_ = 0;
};

}  // namespace despina::gpu::amd

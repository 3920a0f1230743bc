#include "gpu/amd/llvm_text.h"

#include <bit>

#include "support/check.h"

namespace despina::gpu::amd {
namespace {

std::string slotOf(Operand reg) { return format("ptr addrspace(5) %slot{}", reg.value); }

/// "f32", "v2f16"
std::string mangled(const std::string& type) {
  if (type == "<2 x half>") return "v2f16";
  return type == "half" ? "f16" : type == "float" ? "f32" : type == "double" ? "f64" : type;
}

}  // namespace

std::string llvmType(DType type, int count) {
  if (count > 1) return format("<{} x {}>", count, llvmType(type));
  if (type == DType::F16) return "half";
  return type == DType::F32 ? "float" : type == DType::F64 ? "double" : format("i{}", bitWidth(type));
}

std::string llvmType(Kind kind) { return format("i{}", bitsIn(kind)); }

Value float32(float number) { return {"float", format("0x{:016X}", std::bit_cast<uint64_t>(double{number}))}; }

LlvmText::LlvmText(const std::vector<Instruction>& instructions, size_t registerCount)
    : isSlot_(registerCount), values_(registerCount) {
  std::vector<bool> isWritten(registerCount);
  for (const Instruction& instruction : instructions) {
    for (const Operand result : instruction.results) {
      if (!isSlot_[result.value] && (isWritten[result.value] || !instruction.guard.is(1))) {
        isSlot_[result.value] = true;
        statement(format("%slot{} = alloca {}, addrspace(5)", result.value, llvmType(result.kind)));
      }
      isWritten[result.value] = true;
    }
  }
}

Value LlvmText::read(Operand operand) {
  const std::string type = llvmType(operand.kind);
  if (operand.isImmediate)
    return operand.kind == Kind::Pred ? i1(operand.value != 0) : Value{type, std::to_string(operand.value)};
  if (isSlot(operand)) return define(type, format("load {}, {}", type, slotOf(operand)));
  DESPINA_CHECK(!values_[operand.value].name.empty());
  return bitcast(values_[operand.value], type);
}

Value LlvmText::read(std::span<const Operand> operands, const std::string& type) {
  if (operands.size() == 1) return read(operands[0], type);
  // Sums are built as floats, which LLVM then carries round loops in place.
  const std::string element = type.ends_with(" x float>") ? "float" : llvmType(operands[0].kind);
  Value vector{format("<{} x {}>", operands.size(), element), "poison"};
  for (size_t i = 0; i < operands.size(); ++i)
    vector = define(vector.type,
                    format("insertelement {}, {}, i32 {}", vector.typed(), read(operands[i], element).typed(), i));
  return bitcast(vector, type);
}

void LlvmText::write(Operand reg, const Value& value) {
  if (isSlot(reg)) return statement(format("store {}, {}", bitcast(value, llvmType(reg.kind)).typed(), slotOf(reg)));
  values_[reg.value] = value;
}

void LlvmText::write(std::span<const Operand> registers, const Value& value) {
  if (registers.size() == 1) return write(registers[0], value);
  const std::string element = value.type.ends_with(" x float>") ? "float" : llvmType(registers[0].kind);
  const Value vector = bitcast(value, format("<{} x {}>", registers.size(), element));
  for (size_t i = 0; i < registers.size(); ++i)
    write(registers[i], define(element, format("extractelement {}, i32 {}", vector.typed(), i)));
}

Value LlvmText::define(const std::string& type, const std::string& text) {
  Value result{type, format("%v{}", count_++)};
  statement(result.name + " = " + text);
  return result;
}

Value LlvmText::binary(std::string_view opcode, const Value& a, const Value& b) {
  return define(a.type, format("{} {}, {}", opcode, a.typed(), b.name));
}

Value LlvmText::compare(std::string_view test, const Value& a, const Value& b) {
  return {"i1", binary(test, a, b).name};
}

Value LlvmText::select(const Value& condition, const Value& ifTrue, const Value& ifFalse) {
  return define(ifTrue.type, format("select {}, {}, {}", condition.typed(), ifTrue.typed(), ifFalse.typed()));
}

Value LlvmText::convert(std::string_view opcode, const Value& value, const std::string& type) {
  return value.type == type ? value : define(type, format("{} {} to {}", opcode, value.typed(), type));
}

Value LlvmText::call(const std::string& type, const std::string& function, const std::vector<Value>& arguments) {
  declarations.insert(format("declare {} @{}({})\n", type, function,
                             join(arguments, ", ", [](const Value& each) { return each.type; })));
  const std::string text =
      format("call {} @{}({})", type, function, join(arguments, ", ", [](const Value& each) { return each.typed(); }));
  if (type != "void") return define(type, text);
  statement(text);
  return {};
}

Value LlvmText::intrinsic(std::string_view name, const std::vector<Value>& arguments) {
  return call(arguments[0].type, format("llvm.{}.{}", name, mangled(arguments[0].type)), arguments);
}

}  // namespace despina::gpu::amd

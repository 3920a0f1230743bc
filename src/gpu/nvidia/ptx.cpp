#include "gpu/nvidia/ptx.h"

#include <array>

#include "support/check.h"

namespace despina::gpu::nvidia {

std::string_view nameOf(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"pred", "b16", "b32", "b64"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view suffixOf(DType type) {
  switch (type) {
    case DType::I1: return "pred";
    case DType::F8E4M3: return "e4m3";
    case DType::F8E5M2: return "e5m2";
    case DType::F16: return "f16";
    case DType::BF16: return "bf16";
    case DType::F32: return "f32";
    case DType::F64: return "f64";
    case DType::I8:
    case DType::I16:
    case DType::I32: return "s32";
    case DType::U8:
    case DType::U16:
    case DType::U32: return "u32";
    case DType::I64: return "s64";
    case DType::U64:
    case DType::Pointer: return "u64";
    case DType::F8E4M3Fnuz:
    case DType::F8E5M2Fnuz: break;
  }
  internalError("PTX has no such type");
}

std::string_view operandType(DType type) {
  return type == DType::F32 ? "tf32" : type == DType::I8 ? "s8" : type == DType::U8 ? "u8" : suffixOf(type);
}

std::string_view modeOf(ir::Rounding rounding) {
  constexpr std::array<std::string_view, 4> kModes = {"rn", "rz", "rm", "rp"};
  return kModes[static_cast<size_t>(rounding)];
}

void Ptx::appendUpToField(std::string_view& pattern) {
  const size_t field = pattern.find("{}");
  DESPINA_CHECK(field != std::string_view::npos);
  append(pattern.substr(0, field));
  pattern.remove_prefix(field + 2);
}

void Ptx::append(Operand operand) {
  native_.holes.push_back(native_.text.size());
  operands_.push_back(operand);
}

void Ptx::append(const Operands& vector) {
  for (size_t i = 0; i < vector.size(); ++i) {
    append(i == 0 ? "{" : ", ");
    append(vector[i]);
  }
  append("}");
}

void Ptx::append(const Address& address) { append(Ptx("[{}+{}]", address.base, address.offset)); }

void Ptx::append(const Ptx& part) {
  for (const uint32_t hole : part.native_.holes) native_.holes.push_back(native_.text.size() + hole);
  native_.text += part.native_.text;
  operands_.insert(operands_.end(), part.operands_.begin(), part.operands_.end());
}

Instruction Ptx::instruction(Operands results, Operand guard) const {
  return {native_, std::move(results), operands_, guard};
}

Instruction Ptx::lines() const { return {inst::Native{native_.text, native_.holes, true}, {}, operands_}; }

Operand elect(Code& code) {
  const Operand elected = code.fresh(Kind::Pred);
  code.append(Ptx("elect.sync _|{}, -1", elected).instruction({elected}));
  return elected;
}

}  // namespace despina::gpu::nvidia

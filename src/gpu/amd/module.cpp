#include "gpu/amd/module.h"

#include <algorithm>

#include "gpu/amd/arithmetic.h"
#include "gpu/amd/printer.h"
#include "gpu/thread/cast.h"
#include "gpu/thread/pack.h"
#include "support/check.h"

namespace despina::gpu::amd {

LlvmModule::LlvmModule(const ir::Function& fn, const TargetInfo& target) : Module(fn, target) {
  program_.entry = fn.name.empty() ? "kernel" : asIdentifier(fn.name);
  for (const ir::ValueId value : fn.block(ir::Function::body()).arguments) parameters_.push_back(fn.dtype(value));
}

/// The instruction picks its byte out of the word that was loaded.
Operand LlvmModule::widenFloat8(DType type, Operand element) {
  const Code::Origin origin = code.origin(element);
  const inst::Intrinsic widen{format("llvm.amdgcn.cvt.f32.{}", float8Name(type)),
                              {{DType::F32}, {DType::I32}, {DType::I32}}};
  return code.compute(Kind::B32, widen,
                      {origin.partCount == 4 ? origin.whole : element, imm(origin.partCount == 4 ? origin.part : 0)});
}

Operands LlvmModule::castPair(DType from, DType to, Operands pair, ir::Rounding rounding) {
  using ir::Rounding;
  if (isFnuz(from)) {
    pair = code.inRegisters(pair);
    return cast(*this, DType::F32, to, {widenFloat8(from, pair[0]), widenFloat8(from, pair[1])}, rounding);
  }
  if (isFnuz(to) && isFloat(from) && from != DType::F64 && rounding == Rounding::NearestEven) {
    const Operand word = code.compute(Kind::B32, inst::Convert{to, DType::F32}, cast(*this, from, DType::F32, pair));
    return unpack(code, to, {&word, 1}, 2);
  }
  if (from == DType::F32 && to == DType::F16 && rounding == Rounding::TowardZero) {
    const inst::Intrinsic narrow{"llvm.amdgcn.cvt.pkrtz", {{DType::F16, 2}, {DType::F32}, {DType::F32}}};
    const Operand word = code.compute(Kind::B32, narrow, pair);
    return unpack(code, to, {&word, 1}, 2);
  }
  return {};
}

Operand LlvmModule::callMath(const std::string& name, DType result, const std::vector<DType>& types,
                             const Operands& operands) {
  const int bits = bitWidth(result);
  if (name == "brev")
    return code.compute(kindOf(result), inst::Intrinsic{format("llvm.bitreverse.i{}", bits), {{result}, {result}}},
                        operands);
  if (name == "popc" || name == "clz") {
    const inst::Arithmetic count{name == "popc" ? Alu::PopCount : Alu::LeadingZeros,
                                 integerType(operands[0].kind, false)};
    return cast(*this, DType::U32, result, {code.compute(Kind::B32, count, operands)})[0];
  }
  if (name != "ldexp") internalError("gfx942 has no function " + name);
  // Past this, every result is zero or infinite.
  constexpr int kLargestExponent = 1 << 16;
  Operand exponent = operands[1];
  if (isFloat(types[1])) {
    exponent = cast(*this, types[1], DType::I32, {exponent})[0];
  } else if (types[1] != DType::I32) {
    exponent = code.apply(Alu::Min, types[1], {exponent, immediate(exponent.kind, kLargestExponent)});
    exponent = code.narrow(code.max(exponent, immediate(exponent.kind, -kLargestExponent)));
  }
  const inst::Intrinsic scale{format("llvm.ldexp.f{}.i32", bits), {{result}, {result}, {DType::I32}}};
  return code.compute(kindOf(result), scale, {operands[0], exponent});
}

std::vector<Operands> LlvmModule::applyInlineAsm(const ir::Op& op, const std::vector<Operands>&, int) {
  throw Error(fn_.diagnose(op.location, "bad-inline-asm", "gfx942 cannot run inline PTX that has not been translated"));
}

int LlvmModule::addPrintSite(PrintSite site) {
  program_.printSites.push_back(std::move(site));
  return static_cast<int>(program_.printSites.size()) - 1;
}

Operand LlvmModule::printBuffer() {
  return code.compute(Kind::B64, inst::Read{inst::Read::Source::Parameter, static_cast<int>(parameters_.size())});
}

/// LLVM takes limits on registers as waves for each scheduler. It cannot see dynamic shared memory, so it is also told
/// how many that admits, and spends no effort on more.
std::string LlvmModule::attributes(int warps, int sharedBytes, int registerLimit) const {
  constexpr int kSchedulers = TargetInfo::kSchedulers;
  const int mostWaves = target.mostWarps / kSchedulers;
  const int byLimit = registerLimit == 0 ? 1 : (target.mostRegistersPerThread - 1) / registerLimit + 1;
  const int least = std::clamp(byLimit, (warps - 1) / kSchedulers + 1, mostWaves);
  const int resident = target.residentBlocks(warps, TargetInfo::kRegisterUnit, sharedBytes) * warps;
  const int most = std::clamp((resident - 1) / kSchedulers + 1, least, mostWaves);
  const std::pair<std::string_view, std::string> all[] = {
      {"uniform-work-group-size", "true"},
      {"amdgpu-flat-work-group-size", format("{0},{0}", warps * target.warpSize)},
      {"amdgpu-waves-per-eu", format("{},{}", least, most)},
      {"amdgpu-ieee", "false"},            // else a maximum would not pass over a signalling NaN
      {"target-features", "-dot7-insts"},  // LLVM 19 takes a subtraction for an addition as it forms `v_dot4`
  };
  return join(all, " ", [](const auto& each) { return format(R"("{}"="{}")", each.first, each.second); });
}

Program LlvmModule::finish(int warps, int sharedBytes, int registerLimit) {
  if (!program_.printSites.empty()) parameters_.push_back(DType::Pointer);
  std::vector<std::string> declared;
  for (const DType type : parameters_) {
    declared.push_back(format(
        "{} %arg{}", type == DType::Pointer ? "ptr addrspace(1)" : format("i{}", 8 * byteSize(type)), declared.size()));
  }
  const size_t registerCount = code.registerCount();
  const PrintedBody body = printLlvm(code.finish(), registerCount, parameters_);
  program_.text = format(
      "target triple = \"amdgcn-amd-amdhsa\"\n\n"
      "define amdgpu_kernel void @\"{}\"({}) {} {{\n{}}}\n\n{}",
      program_.entry, join(declared, ", "), attributes(warps, sharedBytes, registerLimit), body.blocks,
      body.declarations);
  program_.threads = warps * target.warpSize;
  program_.sharedBytes = sharedBytes;
  return std::move(program_);
}

}  // namespace despina::gpu::amd

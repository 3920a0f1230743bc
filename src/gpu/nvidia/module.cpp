#include "gpu/nvidia/module.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "gpu/nvidia/inline_asm.h"
#include "gpu/nvidia/printer.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/nvidia/version.h"
#include "gpu/thread/cast.h"
#include "gpu/thread/pack.h"
#include "ir/element.h"

namespace despina::gpu::nvidia {
namespace {

/// What the assembler takes for words of its own, and the symbols that a module may declare.
constexpr std::array<std::string_view, 8> kReservedNames = {
    "", "_", "A7", "WARP_SZ", "function_name", "inlined_at", "vprintf", "__assertfail"};
constexpr std::string_view kOwnPrefix = "despina_";

std::string entryName(const std::string& kernel) {
  const std::string name = asIdentifier(kernel);
  const bool isReserved = std::ranges::count(kReservedNames, name) > 0 || name.starts_with(kOwnPrefix);
  return isReserved || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "kernel_" + name : name;
}

std::string quotable(std::string path) {
  std::replace_if(
      path.begin(), path.end(), [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '_');
  return path;
}

}  // namespace

PtxModule::PtxModule(const ir::Function& fn, const TargetInfo& target) : Module(fn, target) {
  program_.entry = entryName(fn.name);
}

Operands PtxModule::castPair(DType from, DType to, Operands pair, ir::Rounding rounding) {
  using ir::Rounding;
  const bool hasFp8 = target.hasFp8Conversions;
  if (!target.hasAmpereArithmetic) return {};
  if (from == DType::F32 && kindOf(to) == Kind::B16 && rounding <= Rounding::TowardZero) {
    const inst::Intrinsic convert{format("cvt.{}.{}x2.f32", modeOf(rounding), suffixOf(to))};
    const Operand word = code.compute(Kind::B32, convert, {pair[1], pair[0]});
    return unpack(code, to, {&word, 1}, 2);
  }
  if (hasFp8 && ir::isFloat8(to) && isFloat(from) && from != DType::F64 && rounding == Rounding::NearestEven) {
    pair = cast(*this, from, DType::F32, pair);
    const inst::Intrinsic convert{format("cvt.rn.satfinite.{}x2.f32", suffixOf(to))};
    const Operand word = code.resize(Kind::B32, code.compute(Kind::B16, convert, {pair[1], pair[0]}));
    return unpack(code, to, {&word, 1}, 2);
  }
  if (hasFp8 && ir::isFloat8(from)) {
    const Operand half = code.resize(Kind::B16, pack(code, from, pair)[0]);
    const Operand word = code.compute(Kind::B32, inst::Intrinsic{format("cvt.rn.f16x2.{}x2", suffixOf(from))}, {half});
    return cast(*this, DType::F16, to, unpack(code, DType::F16, {&word, 1}, 2), rounding);
  }
  // These are exact in fp32, or else too large for fp16 either way. From there the first rule applies.
  const bool isExact =
      bitWidth(from) <= 16 || (isInteger(from) && to == DType::F16 && rounding == Rounding::NearestEven);
  if (isExact && from != DType::I1 && kindOf(to) == Kind::B16)
    return cast(*this, DType::F32, to, cast(*this, from, DType::F32, pair), rounding);
  return {};
}

Operand PtxModule::callMath(const std::string& name, DType result, const std::vector<DType>& types,
                            const Operands& operands) {
  const std::string symbol =
      format("{}{}_{}", kOwnPrefix, name, join(types, "_", [](DType type) { return toString(type); }));
  if (std::ranges::count(program_.externals, symbol, &ExternalFunction::symbol) == 0)
    program_.externals.push_back({symbol, name, result, types});
  return call(symbol, kindOf(result), operands);
}

std::vector<Operands> PtxModule::applyInlineAsm(const ir::Op& op, const std::vector<Operands>& operands, int count) {
  return applyInlinePtx(code, fn_, op, operands, count);
}

Operand PtxModule::addressOf(const std::string& symbol, std::string_view space) {
  const Operand address = code.compute(Kind::B64, inst::Read{.source = inst::Read::Source::Symbol, .symbol = symbol});
  return code.compute(Kind::B64, inst::Intrinsic{format("cvta.{}.u64", space)}, {address});
}

Operand PtxModule::string(const std::string& text) {
  return addressOf(format("text${}", strings_.emplace(text, strings_.size()).first->second), "global");
}

Operand PtxModule::tensorMap(TensorMap map) {
  std::vector<TensorMap>& maps = program_.tensorMaps;
  const size_t number = std::find(maps.begin(), maps.end(), map) - maps.begin();
  if (number == maps.size()) maps.push_back(std::move(map));
  return addressOf(format("map${}", number), "param");
}

Operand PtxModule::anchor() {
  declarations_.insert(format(".visible .global .align 1024 .b8 {}[{}];\n", kTensorMapAnchor, kTensorMapAnchorBytes));
  return addressOf(kTensorMapAnchor, "global");
}

Operand PtxModule::call(const std::string& symbol, std::optional<Kind> result, const Operands& arguments) {
  std::vector<std::string> names;
  std::vector<std::string> declared;
  for (const Operand argument : arguments) {
    names.push_back(format("in{}", names.size()));
    declared.push_back(format(".param .{} {}", nameOf(argument.kind), names.back()));
  }
  const std::string returned = result ? format(".param .{} out", nameOf(*result)) : "";
  declarations_.insert(
      format(".extern .func {}{}({});\n", result ? "(" + returned + ") " : "", symbol, join(declared, ", ")));

  const Operand value = result ? code.fresh(*result) : Operand{};
  code.append(Ptx("  {").lines());
  for (size_t i = 0; i < arguments.size(); ++i) {
    emit(code, "{}", declared[i]);
    emit(code, "st.param.{} [{}], {}", nameOf(arguments[i].kind), names[i], arguments[i]);
  }
  if (result) emit(code, "{}", returned);
  emit(code, "call {}{}, ({})", result ? "(out), " : "", symbol, join(names, ", "));
  if (result) emit(code, "ld.param.{} {}, [out]", nameOf(*result), value);
  code.append(Ptx("  }").lines());
  return value;
}

std::string PtxModule::body() {
  std::string text = declareRegisters(code.registerCount());
  LineIndex lines;
  ir::LocationId location = ir::kNowhere;
  std::pair<size_t, int> line;
  for (const Instruction& instruction : code.finish()) {
    if (instruction.location != ir::kNowhere && instruction.location != location) {
      location = instruction.location;
      const ir::Location& place = fn_.location(location);
      const size_t file = files_.emplace(place.file->path, files_.size() + 1).first->second;
      const std::pair next(file, lines.positionOf(*place.file, place.range).line);
      if (std::exchange(line, next) != next) text += format("  .loc {} {} 0\n", line.first, line.second);
    }
    printPtx(text, fn_, instruction);
  }
  return text;
}

std::string PtxModule::signature() const {
  std::vector<std::string> parameters;
  for (const ir::ValueId value : fn_.block(ir::Function::body()).arguments) {
    parameters.push_back(format("  .param .b{} arg${}", byteSize(fn_.dtype(value)) * 8, parameters.size()));
  }
  for (size_t i = 0; i < program_.tensorMaps.size(); ++i) {
    parameters.push_back(format("  .param .align 64 .b8 map${}[128]", i));
  }
  return format(".visible .entry {}(\n{}\n)\n", program_.entry, join(parameters, ",\n"));
}

Program PtxModule::finish(int threads, int sharedBytes, int registerLimit) {
  std::string& ptx = program_.text;
  const std::string instructions = body();
  // What NVRTC writes for libdevice is not known here, but the oldest driver that we support takes it.
  const int version =
      std::max({target.ptxVersion, ptxVersionFor(instructions, target), program_.externals.empty() ? 0 : 80});
  ptx = format(".version {}.{}\n.target {}\n.address_size 64\n\n", version / 10, version % 10, target.ptxTarget);
  for (const auto& [path, number] : files_) ptx += format(".file {} \"{}\"\n", number, quotable(path));
  for (const std::string& declaration : declarations_) ptx += declaration;
  for (const auto& [text, number] : strings_) {
    const std::string bytes = join(text, "", [](unsigned char c) { return format("{}, ", static_cast<int>(c)); });
    ptx += format(".global .b8 text${}[{}] = {{{}0}};\n", number, text.size() + 1, bytes);
  }
  ptx += format(".extern .shared .align 1024 .b8 {}[];\n\n{}.reqntid {}\n", kSharedSymbol, signature(), threads);
  if (registerLimit != 0) ptx += format(".maxnreg {}\n", registerLimit);
  ptx += "{\n" + instructions + "}\n";
  program_.threads = threads;
  program_.sharedBytes = sharedBytes;
  return std::move(program_);
}

}  // namespace despina::gpu::nvidia

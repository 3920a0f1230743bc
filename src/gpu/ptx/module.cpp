#include "gpu/ptx/module.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "gpu/ptx/pack.h"
#include "gpu/ptx/version.h"

namespace despina::gpu {
namespace {

constexpr std::string_view kSharedSymbol = "despina$shared";

/// What the assembler takes for words of its own, and the symbols that a module may declare.
constexpr std::array<std::string_view, 8> kReservedNames = {
    "", "_", "A7", "WARP_SZ", "function_name", "inlined_at", "vprintf", "__assertfail"};
constexpr std::string_view kOwnPrefix = "despina_";

/// PTX names are ASCII.
std::string entryName(std::string name) {
  std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  const bool isReserved = std::ranges::count(kReservedNames, name) > 0 || name.starts_with(kOwnPrefix);
  return isReserved || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "kernel_" + name : name;
}

std::string quotable(std::string path) {
  std::replace_if(
      path.begin(), path.end(), [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '_');
  return path;
}

}  // namespace

Module::Module(const ir::Function& fn, const TargetInfo& target) : target(target), fn_(fn) {
  program_.entry = entryName(fn.name);
}

Operand Module::parameter(int index) {
  const DType type = fn_.dtype(fn_.block(ir::Function::body()).arguments[index]);
  const int bytes = byteSize(type);
  const Operand value =
      code.read(bytes == 8 ? Kind::B64 : Kind::B32, format("ld.param.b{}", bytes * 8), format("[arg${}]", index));
  return bytes >= 4 ? value : unpack(code, type, {&value, 1}, 1)[0];
}

Operand Module::special(std::string_view name) { return code.read(Kind::B32, "mov.u32", format("%{}", name)); }

Operand Module::sharedBase() { return code.read(Kind::B32, "mov.b32", kSharedSymbol); }

Operand Module::addressOf(const std::string& symbol, std::string_view space) {
  return code.compute(Kind::B64, format("cvta.{}.u64", space), {code.read(Kind::B64, "mov.b64", symbol)});
}

Operand Module::string(const std::string& text) {
  return addressOf(format("text${}", strings_.emplace(text, strings_.size()).first->second), "global");
}

Operand Module::tensorMap(TensorMap map) {
  std::vector<TensorMap>& maps = program_.tensorMaps;
  const size_t number = std::find(maps.begin(), maps.end(), map) - maps.begin();
  if (number == maps.size()) maps.push_back(std::move(map));
  return addressOf(format("map${}", number), "param");
}

Operand Module::anchor() {
  declarations_.insert(format(".visible .global .align 1024 .b8 {}[{}];\n", kTensorMapAnchor, kTensorMapAnchorBytes));
  return addressOf(kTensorMapAnchor, "global");
}

Operand Module::call(const std::string& symbol, std::optional<Kind> result, const Operands& arguments) {
  std::vector<std::string> names;
  std::vector<std::string> declared;
  for (const Operand argument : arguments) {
    names.push_back(format("in{}", names.size()));
    declared.push_back(format(".param .{} {}", toString(argument.kind), names.back()));
  }
  const std::string returned = result ? format(".param .{} out", toString(*result)) : "";
  declarations_.insert(
      format(".extern .func {}{}({});\n", result ? "(" + returned + ") " : "", symbol, join(declared, ", ")));

  const Operand value = result ? code.fresh(*result) : Operand{};
  code.verbatim("  {");
  for (size_t i = 0; i < arguments.size(); ++i) {
    code.emit("{}", declared[i]);
    code.emit("st.param.{} [{}], {}", toString(arguments[i].kind), names[i], arguments[i]);
  }
  if (result) code.emit("{}", returned);
  code.emit("call {}{}, ({})", result ? "(out), " : "", symbol, join(names, ", "));
  if (result) code.emit("ld.param.{} {}, [out]", toString(*result), value);
  code.verbatim("  }");
  return value;
}

std::string Module::external(const std::string& name, DType result, const std::vector<DType>& operands) {
  std::string symbol =
      format("{}{}_{}", kOwnPrefix, name, join(operands, "_", [](DType type) { return toString(type); }));
  std::vector<ExternalFunction>& all = program_.externals;
  if (std::none_of(all.begin(), all.end(), [&](const ExternalFunction& known) { return known.symbol == symbol; })) {
    all.push_back({symbol, name, result, operands});
  }
  return symbol;
}

ir::LocationId Module::locate(ir::LocationId location) {
  if (location == ir::kNowhere || !fn_.location(location).file) return location_;
  if (directiveOf_[location].empty()) {
    const ir::Location& place = fn_.location(location);
    const size_t file = files_.emplace(place.file->path, files_.size() + 1).first->second;
    const int line = lines_.positionOf(*place.file, place.range).line;
    directiveOf_[location] = *lineDirectives_.insert(format("  .loc {} {} 0\n", file, line)).first;
  }
  code.lineDirective = directiveOf_[location];
  return std::exchange(location_, location);
}

std::string Module::signature() const {
  std::vector<std::string> parameters;
  for (const ir::ValueId value : fn_.block(ir::Function::body()).arguments) {
    parameters.push_back(format("  .param .b{} arg${}", byteSize(fn_.dtype(value)) * 8, parameters.size()));
  }
  for (size_t i = 0; i < program_.tensorMaps.size(); ++i) {
    parameters.push_back(format("  .param .align 64 .b8 map${}[128]", i));
  }
  return format(".visible .entry {}(\n{}\n)\n", program_.entry, join(parameters, ",\n"));
}

Program Module::finish(int threads, int sharedBytes, int registerLimit) {
  std::string& ptx = program_.text;
  const std::string body = code.finish();
  // What NVRTC writes for libdevice is not known here, but the oldest driver that we support takes it.
  const int version = std::max({target.ptxVersion, ptxVersionFor(body, target), program_.externals.empty() ? 0 : 80});
  ptx = format(".version {}.{}\n.target {}\n.address_size 64\n\n", version / 10, version % 10, target.ptxTarget);
  for (const auto& [path, number] : files_) ptx += format(".file {} \"{}\"\n", number, quotable(path));
  for (const std::string& declaration : declarations_) ptx += declaration;
  for (const auto& [text, number] : strings_) {
    const std::string bytes = join(text, "", [](unsigned char c) { return format("{}, ", static_cast<int>(c)); });
    ptx += format(".global .b8 text${}[{}] = {{{}0}};\n", number, text.size() + 1, bytes);
  }
  ptx += format(".extern .shared .align 1024 .b8 {}[];\n\n{}.reqntid {}\n", kSharedSymbol, signature(), threads);
  if (registerLimit != 0) ptx += format(".maxnreg {}\n", registerLimit);
  ptx += "{\n" + body + "}\n";
  program_.threads = threads;
  program_.sharedBytes = sharedBytes;
  return std::move(program_);
}

}  // namespace despina::gpu

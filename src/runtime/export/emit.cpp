// Compiling ahead of time, from a signature in place of a launch's arguments.

#include <algorithm>

#include "despina/error.h"
#include "ir/printer.h"
#include "runtime/export/c_launcher.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/report/report_state.h"
#include "support/format.h"

namespace despina {
namespace {

/// The front end's arguments, and the type of each of the IR's parameters with what is promised of it.
struct Signature {
  std::vector<Constant> arguments;
  std::vector<KernelType> types;
  std::vector<ir::Facts> facts;
  /// The arguments without the defaults, which the front end gives the types that a launch would.
  std::vector<Constant> given;

  /// Pointers that promise nothing share the first.
  uint8_t overlapGroups = 1;

  void addItem(std::string_view item) {
    constexpr std::string_view kRestrict = ":restrict";
    const bool isRestricted = item.ends_with(kRestrict);
    const size_t first = facts.size();
    addValue(item.substr(0, item.size() - (isRestricted ? kRestrict.size() : 0)));
    bool hasPointer = false;
    for (size_t i = first; i < facts.size(); ++i) {
      if (types[i].indirection == 0) continue;
      hasPointer = true;
      facts[i].overlapGroup = isRestricted && overlapGroups < UINT8_MAX ? ++overlapGroups : 1;
    }
    if (isRestricted && !hasPointer) {
      throw Error("invalid-signature", format("'{}' in the signature: only a pointer can be :restrict", item));
    }
  }

  void addValue(std::string_view item) {
    ir::Facts promise;
    const size_t colon = item.find_first_of("'\"") == std::string_view::npos ? item.rfind(':') : std::string_view::npos;
    if (colon != std::string_view::npos) {
      const std::string_view hint = item.substr(colon + 1);
      if (hint != "1" && hint != "4" && hint != "8" && hint != "16") {
        throw Error("invalid-signature",
                    format("'{}' in the signature: a promise is :1, :4, :8 or :16, and then :restrict", item));
      }
      promise = {
          .divisor = static_cast<uint8_t>(std::stoi(std::string(hint))), .isOne = hint == "1", .isNonNegative = true};
    }
    arguments.push_back(frontend::parseArguments(item.substr(0, colon)).at(0));
    flatten(arguments.back(), promise);
  }

  void flatten(const Constant& argument, ir::Facts promise) {
    if (const auto* placeholder = std::get_if<Placeholder>(&argument.value)) {
      const KernelType& type = placeholder->type;
      if (type.indirection > 0) promise = {.divisor = std::max<uint8_t>(promise.divisor, byteSize(type.scalar))};
      add(type, type.indirection == 0 && isFloat(type.scalar) ? ir::Facts{} : promise);
    } else if (const auto* descriptor = std::get_if<DescriptorPlaceholder>(&argument.value)) {
      const size_t rank = descriptor->blockShape.size();
      const auto aligned = static_cast<uint8_t>(16 / byteSize(descriptor->dtype));
      add({descriptor->dtype, 1}, {.divisor = 16});
      for (size_t axis = 0; axis < rank; ++axis) add({DType::I32}, {.isNonNegative = true});
      for (size_t axis = 1; axis < rank; ++axis) add({DType::I64}, {.divisor = aligned, .isNonNegative = true});
      add({DType::I64}, {.isOne = true, .isNonNegative = true});
    } else if (const auto* sequence = std::get_if<Sequence>(&argument.value)) {
      for (const Constant& item : sequence->items) flatten(item, promise);
    }
  }

  void add(KernelType type, ir::Facts promise) {
    types.push_back(std::move(type));
    facts.push_back(promise);
  }
};

Signature readSignature(const Kernel& kernel, std::string_view text) {
  Signature signature;
  for (const std::string_view item : frontend::splitList(text)) signature.addItem(item);
  const std::vector<Parameter>& parameters = kernel.parameters();
  signature.given = signature.arguments;
  const size_t given = signature.given.size();
  for (size_t i = given; i < parameters.size() && parameters[i].defaultValue; ++i) {
    signature.arguments.push_back(parameters[i].defaultValue.value_or(Constant{}));
  }
  if (signature.arguments.size() != parameters.size()) {
    throw Error("invalid-signature",
                format("the signature has {} items, but {}() takes {}: {}", given, kernel.name(), parameters.size(),
                       join(parameters, ", ", [](const Parameter& parameter) { return parameter.name; })));
  }
  for (size_t i = 0; i < given; ++i) {
    if (parameters[i].isConstexpr && std::holds_alternative<Placeholder>(signature.arguments[i].value)) {
      throw Error(
          "invalid-signature",
          format("'{}' is a tl.constexpr, so the signature must give its value, not a type", parameters[i].name));
    }
  }
  return signature;
}

void checkForm(std::string_view form, const runtime::Target& target) {
  const std::vector<std::string_view> forms = {
      "ir", "optimized", target.isGpu() ? "ptx" : "llvm", target.isGpu() ? "cubin" : "asm", "c", "h"};
  if (std::find(forms.begin(), forms.end(), form) != forms.end()) return;
  throw Error("bad-target", format("for a {}, what can be emitted is {}; not '{}'", target.isGpu() ? "GPU" : "CPU",
                                   join(forms, ", "), form));
}

}  // namespace

std::string Kernel::emit(std::string_view form, std::string_view signature, std::string_view target,
                         const CompileOptions& options) const {
  const auto machine = runtime::Target::named(target);
  checkForm(form, machine);
  const Signature parsed = readSignature(*this, signature);
  runtime::Job job{runtime::translate(state_->function, parsed.given, parsed.facts, machine, options).function, machine,
                   options};

  const runtime::Observer dump = dumper(job);
  if (form == "ir") return ir::print(job.function, {.locations = true});
  if (form == "optimized") return ir::print(job.optimize(dump), {.locations = true});
  if (form == "ptx") return job.compileForGpu(dump).ptx;
  if (form == "cubin") {
    if (machine.assembler) return machine.assembler->assemble(job.compileForGpu(dump)).cubin;
    throw Error("no-ptxas", "a cubin is made by NVIDIA's ptxas: put it on the PATH, or name it in TRITON_PTXAS_PATH");
  }
  if (form == "h") return runtime::CLauncher(job, parsed.types).header();
  if (form == "c") return runtime::CLauncher(job, parsed.types).source();
  std::string wanted;
  job.compileForCpu([&](std::string_view name, const std::string& contents) {
    if (name == form) wanted = contents;
    if (dump) dump(name, contents);
  });
  return wanted;
}

void Report::add(const Kernel& kernel, std::string_view signature, std::string_view target,
                 const CompileOptions& options) {
  const auto machine = runtime::Target::named(target);
  const Signature parsed = readSignature(kernel, signature);
  runtime::Job job{runtime::translate(kernel.state_->function, parsed.given, parsed.facts, machine, options).function,
                   machine, options};
  state_->addCompiled(kernel, parsed.arguments, job);
}

}  // namespace despina

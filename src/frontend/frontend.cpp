#include "frontend/frontend.h"

#include <algorithm>

#include "frontend/interpreter.h"
#include "syntax/parser.h"

namespace despina::frontend {
namespace {

const Function& kernelOf(Interpreter& interpreter, const HostPointer& kernel) {
  const Function* function = interpreter.functionOf(kernel);
  if (!function) fail("not-callable", format("{} has no source to compile", kernel->describe()));
  return *function;
}

/// Makes a parameter of the IR for each placeholder in an argument.
Value receive(Interpreter& interpreter, const std::string& name, const Constant& argument) {
  const auto parameter = [&](std::string parameterName, KernelType type) -> Value {
    return Tensor{interpreter.emit.fn().addParameter(std::move(parameterName), lower(type).dtype), elementOf(type)};
  };
  if (const auto* placeholder = std::get_if<Placeholder>(&argument.value)) return parameter(name, placeholder->type);
  if (const auto* descriptor = std::get_if<DescriptorPlaceholder>(&argument.value)) {
    const Value base = parameter(name, {.scalar = descriptor->dtype, .indirection = 1});
    const size_t rank = descriptor->blockShape.size();
    Values shape;
    Values strides;
    for (size_t i = 0; i < rank; ++i)
      shape.push_back(parameter(format("{}.shape.{}", name, i), scalarType(DType::I32)));
    for (size_t i = 0; i < rank; ++i)
      strides.push_back(parameter(format("{}.strides.{}", name, i), scalarType(DType::I64)));
    if (rank > 0) strides.back() = 1;
    return interpreter.callBuiltin("make_tensor_descriptor",
                                   {base, tuple(shape), tuple(strides), tupleOf(descriptor->blockShape),
                                    descriptor->padsWithNan ? "nan" : "zero"});
  }
  const auto* sequence = std::get_if<Sequence>(&argument.value);
  if (!sequence) return interpreter.resolve(fromConstant(argument));
  Values items;
  for (const Constant& item : sequence->items)
    items.push_back(receive(interpreter, format("{}.{}", name, items.size()), item));
  return sequenceOf(sequence->type, std::move(items));
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

Constant evaluateText(std::string_view text) {
  const auto module = syntax::parse(std::make_shared<SourceFile>(SourceFile{"<signature>", std::string(text)}));
  std::optional<Constant> constant;
  if (module->body.size() == 1 && module->body.front()->kind == syntax::StmtKind::Expression) {
    constant = evaluateConstant({.module = module}, *module->body.front()->items[0]);
  }
  if (!constant) fail("invalid-signature", format("`{}` is neither a type such as `*fp32` nor a constant", text));
  return std::move(*constant);
}

Constant parseDescriptor(std::string_view text) {
  const size_t bracket = std::min(text.find('['), text.size());
  const std::optional<DType> dtype = parseDType(text.substr(0, bracket));
  if (!dtype || *dtype == DType::Pointer || !text.ends_with("]>")) {
    fail("invalid-signature", "a tensor descriptor is written like `tensordesc<fp16[64, 32]>`");
  }
  DescriptorPlaceholder descriptor{*dtype};
  for (const std::string_view size : splitList(text.substr(bracket + 1, text.size() - bracket - 3))) {
    descriptor.blockShape.push_back(Integer::parse(size).value_or(0).wrapped());
  }
  requireValidShape(descriptor.blockShape);
  return {std::move(descriptor)};
}

Constant parseArgument(std::string_view text) {
  constexpr std::string_view kDescriptor = "tensordesc<";
  if (const std::optional<KernelType> type = parseKernelType(text)) return {Placeholder{*type}};
  if (text.starts_with('*')) fail("invalid-signature", format("`{}` is not a pointer type such as `*fp32`", text));
  if (text.starts_with(kDescriptor)) return parseDescriptor(text.substr(kDescriptor.size()));
  if (text.starts_with('(') && text.ends_with(')')) return {Sequence{parseArguments(text.substr(1, text.size() - 2))}};
  return evaluateText(text);
}

/// A default, as the launch would have passed it: a number is a scalar unless the parameter is a `tl.constexpr`.
Value receiveDefault(Interpreter& interpreter, const Parameter& parameter) {
  const Value value = interpreter.resolve(fromConstant(parameter.defaultValue.value_or(Constant{})));
  if (parameter.isConstexpr || !value.isNumber()) return value;
  KernelType type = value.as<double>() ? scalarType(DType::F32) : typeOf(value);
  if (type.scalar == DType::U32) type.scalar = DType::I64;
  if (type.scalar == DType::I1 && parameter.promotesBool) type.scalar = DType::I32;
  type = parameter.annotation.value_or(type);
  if (type.indirection == 0 && !fits(value, type.scalar)) {
    fail("out-of-range", format("the default of `{}` is out of range for {}", parameter.name, spell(type)));
  }
  return interpreter.emit.constant(value, type);
}

/// An annotation in words. What is imported from outside, such as `torch.Tensor` or `np.int64`, counts by its name.
std::string wordsOf(const Function& function, const syntax::Expr& annotation) {
  try {
    const Constant named = evaluateConstant(function, annotation).value_or(Constant{});
    if (const auto* type = std::get_if<KernelType>(&named.value)) return toString(*type);
    if (const auto* text = std::get_if<std::string>(&named.value)) return *text;
    const auto* builtin = std::get_if<Builtin>(&named.value);
    return builtin ? builtin->name.substr(builtin->name.find('.') + 1) : "";
  } catch (const Error& error) {
    // A name that a line of the file may have assigned could be any type.
    const Diagnostic& found = error.diagnostic();
    if (found.name == "unknown-value" && found.notes.front().where.line != 0) throw;
    const std::string_view written = function.module->text(annotation.range);
    return written.starts_with("torch.") ? "" : std::string(written);
  }
}

void readAnnotation(const Function& function, const syntax::Expr& annotation, Parameter& parameter) {
  const std::string words = saysConstexpr(&annotation) ? "constexpr" : wordsOf(function, annotation);
  parameter.isConstexpr = words.find("constexpr") != std::string::npos;
  parameter.promotesBool = words == "int";
  if (!parameter.promotesBool) parameter.annotation = parseAnnotation(words);
  parameter.readOnly =
      words == "const" || words.ends_with(".const") || (parameter.annotation && parameter.annotation->readOnly);
}

/// Refuses the first operation that takes or gives one of AMD's 8-bit floats.
void refuseFnuz(const ir::Function& fn) {
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    for (const ir::Values* values : {&op.operands, &op.results}) {
      const auto found = std::ranges::find_if(*values, [&](ir::ValueId value) { return isFnuz(fn.dtype(value)); });
      if (found == values->end()) continue;
      Diagnostic refusal =
          fn.diagnose(op.location, "unsupported",
                      format("tl.{} is not supported on NVIDIA GPUs", spell(scalarType(fn.dtype(*found)))));
      refusal.notes.insert(refusal.notes.begin(),
                           {"it is an 8-bit float of AMD's; NVIDIA's are `tl.float8e4nv` and `tl.float8e5`"});
      throw Error(std::move(refusal));
    }
  });
}

}  // namespace

std::optional<Constant> evaluateConstant(const Function& scope, const syntax::Expr& expr) {
  ir::Function scratch;
  const Options options;
  Interpreter interpreter(scratch, options);
  std::optional<Constant> constant;
  interpreter.locatingErrors(
      [&] { constant = toConstant(interpreter.emit.known(interpreter.evaluateIn(scope, expr))); });
  return constant;
}

Translation translate(const HostPointer& kernel, const std::vector<Constant>& arguments, const Options& options) {
  Translation translation;
  Interpreter interpreter(translation.function, options);
  const Function& function = kernelOf(interpreter, kernel);
  translation.function.name = function.name();
  translation.function.allowsContraction = options.allowsContraction;
  const auto parameters = function.parameters();
  const auto hasDefault = [](const syntax::Expr* parameter) { return parameter->items[1] != nullptr; };
  if (arguments.size() > parameters.size() ||
      !std::all_of(parameters.begin() + std::ssize(arguments), parameters.end(), hasDefault)) {
    throw Error({.name = "wrong-arguments",
                 .message = format("`{}` has {} parameters, but {} arguments were given", function.name(),
                                   parameters.size(), arguments.size()),
                 .where = function.module->source->excerpt(function.definition->range)});
  }
  interpreter.locatingErrors([&] {
    Variables variables;
    const auto declared = arguments.size() < parameters.size() ? parametersOf(kernel) : std::vector<Parameter>();
    for (size_t i = 0; i < parameters.size(); ++i) {
      const std::string& name = parameters[i]->text;
      variables.emplace_back(name, i < arguments.size() ? receive(interpreter, name, arguments[i])
                                                        : receiveDefault(interpreter, declared[i]));
    }
    interpreter.runBody(function, std::move(variables));
  });
  interpreter.emit.builder.yield();
  if (options.runsOn(Vendor::Nvidia)) refuseFnuz(translation.function);
  if (options.strict) portability::warnOfUnsetLanes(interpreter.emit);
  translation.loadsWithoutOther = std::move(interpreter.emit.loadsWithoutOther);
  translation.warnings = std::move(interpreter.emit.warnings);
  translation.reads = std::move(interpreter.reads);
  translation.breakpoints = std::move(interpreter.breakpoints);
  return translation;
}

std::vector<Parameter> parametersOf(const HostPointer& kernel) {
  ir::Function scratch;
  const Options options;
  Interpreter interpreter(scratch, options);
  const Function& function = kernelOf(interpreter, kernel);
  std::vector<Parameter> parameters;
  interpreter.locatingErrors([&] {
    for (const syntax::Expr* parameter : function.parameters()) {
      const std::optional<Value> fallback = interpreter.defaultOf(function, *parameter);
      parameters.push_back({.name = parameter->text, .defaultValue = fallback ? toConstant(*fallback) : std::nullopt});
      if (parameter->items[0]) readAnnotation(function, (*parameter)[0], parameters.back());
    }
  });
  return parameters;
}

std::vector<std::string_view> splitList(std::string_view text) {
  std::vector<std::string_view> parts;
  size_t begin = 0;
  int depth = 0;
  char quote = '\0';
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != '\0') {
      quote = c == quote ? '\0' : quote;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == ',' && depth == 0) {
      parts.push_back(trim(text.substr(begin, i - begin)));
      begin = i + 1;
    } else {
      depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
      if (depth > syntax::kMaxNesting) fail("invalid-signature", "the signature nests too deeply");
    }
  }
  if (!trim(text.substr(begin)).empty()) parts.push_back(trim(text.substr(begin)));
  return parts;
}

std::vector<Constant> parseArguments(std::string_view signature) {
  std::vector<Constant> arguments;
  for (const std::string_view text : splitList(signature)) arguments.push_back(parseArgument(text));
  return arguments;
}

}  // namespace despina::frontend

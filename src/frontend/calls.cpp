#include <algorithm>

#include "frontend/interpreter.h"
#include "frontend/intrinsics/intrinsics.h"
#include "frontend/prelude.h"
#include "syntax/parser.h"

namespace despina::frontend {
namespace {

using syntax::ExprKind;
using syntax::Passing;
using Kind = Composite::Kind;

/// In a `jit` function these give tuples, but in plain Python iterators.
constexpr std::string_view kLazyBuiltins[] = {"builtins.zip", "builtins.enumerate", "builtins.reversed"};

/// Triton's builtins pass these along, and libraries that extend it do the same.
bool isTritonPlumbing(std::string_view keyword) {
  return keyword == "_semantic" || keyword == "_builder" || keyword == "_generator";
}

std::optional<Value> takeKeyword(Arguments& arguments, std::string_view name) {
  auto& keywords = arguments.keywords;
  const auto found =
      std::find_if(keywords.begin(), keywords.end(), [&](const auto& pair) { return pair.first == name; });
  if (found == keywords.end()) return std::nullopt;
  Value value = std::move(found->second);
  keywords.erase(found);
  return value;
}

void refuseLeftovers(const Arguments& arguments, size_t used, std::string_view callee,
                     const std::vector<std::string>& names) {
  if (used < arguments.positional.size()) {
    fail("wrong-arguments", format("`{}` takes at most {} positional argument{}, not {}", callee, used,
                                   used == 1 ? "" : "s", arguments.positional.size()));
  }
  for (const auto& [keyword, value] : arguments.keywords) {
    if (isTritonPlumbing(keyword)) continue;
    if (std::find(names.begin(), names.end(), keyword) != names.end()) {
      fail("wrong-arguments", format("`{}` is given `{}` twice", callee, keyword));
    }
    const std::string spelling = suggestSpelling(keyword, names);
    fail("wrong-arguments", format("`{}` has no parameter `{}`", callee, keyword),
         spelling.empty() ? format("its parameters are: {}", join(names, ", ")) : spelling);
  }
}

}  // namespace

const Function* Interpreter::functionOf(const HostPointer& host) {
  auto [found, isNew] = functions_.try_emplace(host->identity(), Function{.host = host});
  Function& function = found->second;
  if (std::optional<FunctionSource> source = isNew ? host->source() : std::nullopt) {
    function.module =
        syntax::parse(std::make_shared<SourceFile>(SourceFile{source->path, source->text, source->firstLine}));
    const syntax::Suite& body = function.module->body;
    if (!body.empty() && body.front()->kind == syntax::StmtKind::Function) function.definition = body.front();
    function.isJit = source->isJit;
    function.binding = source->binding;
  }
  return function.definition ? &function : nullptr;
}

Value Interpreter::callExpression(const Expr& expr) {
  const Value callee = evaluate(expr[0]);
  Arguments arguments;
  for (const Expr* const& argument : std::span(expr.items).subspan(1)) {
    if (argument->kind == ExprKind::Keyword) {
      arguments.keywords.emplace_back(argument->text, evaluate((*argument)[0]));
    } else if (argument->kind == ExprKind::DoubleStarred) {
      const Value extra = evaluate((*argument)[0]);
      const Composite* mapping = composite(extra, Kind::Dictionary);
      if (!mapping) fail("wrong-arguments", format("`**` takes a dictionary, not {}", describe(extra)));
      for (size_t i = 0; i < mapping->items.size(); i += 2) {
        arguments.keywords.emplace_back(show(mapping->items[i]), mapping->items[i + 1]);
      }
    } else {
      for (Value& value : evaluateAll({&argument, 1})) arguments.positional.push_back(std::move(value));
    }
  }
  return isStrict() ? callStrictly(lastWordOf(expr), callee, std::move(arguments)) : call(callee, std::move(arguments));
}

Value Interpreter::callBuiltin(std::string_view name, Values arguments) {
  return call(prelude::find("language", name), {std::move(arguments)});
}

Value Interpreter::call(const Value& callee, Arguments arguments) {
  if (const Composite* method = composite(callee, Kind::Method)) {
    arguments.positional.insert(arguments.positional.begin(), method->items[1]);
    return call(method->items[0], std::move(arguments));
  }
  if (const auto* function = callee.as<Function>()) return inlineCall(*function, std::move(arguments));
  if (const auto* host = callee.as<HostPointer>()) return callHost(*host, std::move(arguments));
  if (const auto* entry = callee.as<prelude::Entry>()) {
    if (const Intrinsic intrinsic = entry->intrinsic()) {
      Call invocation(*this, *entry, bind(entry->function(), std::move(arguments)));
      return intrinsic(invocation);
    }
    if (entry->function().definition) {
      Value result = inlineCall(entry->function(), std::move(arguments));
      const bool isLazy = std::ranges::count(kLazyBuiltins, entry->qualifiedName) > 0 && isInPlainPython();
      return isLazy ? iteratorOver(std::move(result)) : result;
    }
    if (entry->statement().kind == syntax::StmtKind::Assign) return call(resolve(callee), std::move(arguments));
    if (std::vector<std::string> fields = fieldsOf(entry->statement()); !fields.empty()) {
      return construct(callee, std::move(fields), std::move(arguments));
    }
  }
  const std::optional<Value> method =
      composite(callee, Kind::Record) ? findAttribute(callee, "__call__") : std::nullopt;
  if (method && composite(*method, Kind::Method)) return call(*method, std::move(arguments));
  fail("not-callable", format("{} cannot be called", describe(callee)));
}

Value Interpreter::callHost(const HostPointer& host, Arguments arguments) {
  if (auto fields = host->fields()) return construct(host, std::move(*fields), std::move(arguments));
  const Function* function = functionOf(host);
  if (function && function->isJit) return inlineCall(*function, std::move(arguments));
  for (Value& value : arguments.positional) {  // one of Python's own, such as `sorted`, reads an iterator through
    if (!function && composite(value, Kind::Iterator)) value = tuple(itemsOf(value));
  }

  bool allKnown = true;
  const auto exported = [&](const Value& value) {
    const std::optional<Constant> constant = toConstant(emit.known(value));
    allKnown = allKnown && constant.has_value();
    return constant.value_or(Constant{});
  };
  std::vector<Constant> positional;
  Host::Keywords keywords;
  for (const Value& value : arguments.positional) positional.push_back(exported(value));
  for (const auto& [keyword, value] : arguments.keywords) keywords.emplace_back(keyword, exported(value));
  if (std::optional<Host::Answer> answer = allKnown ? host->call(positional, keywords) : std::nullopt) {
    positional.push_back({host});
    for (auto& [keyword, value] : keywords) positional.insert(positional.end(), {{keyword}, std::move(value)});
    return accept(std::move(*answer), std::move(positional));
  }
  if (function && allKnown) {  // it gets the numbers that Python would have given it
    for (Value& value : arguments.positional) value = emit.known(value);
    for (auto& [keyword, value] : arguments.keywords) value = emit.known(value);
  }
  if (function) return inlineCall(*function, std::move(arguments));
  if (allKnown) fail("not-callable", format("{} cannot be called", host->describe()));
  fail("not-constant", format("{} runs at compile time, so it cannot take a run-time value", host->describe()),
       "a kernel computes with the functions of `tl` and with its own `jit` helpers");
}

std::optional<Value> Interpreter::defaultOf(const Function& function, const Expr& parameter) {
  if (!parameter.items[1]) return std::nullopt;
  if (const Value* evaluated = findVariable(function.defaults, parameter.text)) return *evaluated;
  if (const std::optional<Constant> given = function.host ? function.host->defaultOf(parameter.text) : std::nullopt) {
    return resolve(fromConstant(*given));
  }
  return evaluateIn(function, parameter[1]);
}

Variables Interpreter::bind(const Function& function, Arguments arguments) {
  Variables variables;
  variables.reserve(function.parameters().size());
  Values& positional = arguments.positional;
  size_t used = 0;
  std::string_view missing;
  for (const Expr* parameter : function.parameters()) {
    std::optional<Value> value;
    if (parameter->passing == Passing::ExtraPositional) {
      value = tuple(Values(positional.begin() + static_cast<int64_t>(used), positional.end()));
      used = positional.size();
    } else if (parameter->passing == Passing::ExtraKeywords) {
      Values items;
      for (auto& [keyword, given] : std::exchange(arguments.keywords, {})) items.insert(items.end(), {keyword, given});
      value = Composite{Kind::Dictionary, std::move(items)};
    } else if (parameter->passing != Passing::KeywordOnly && used < positional.size()) {
      value = std::move(positional[used++]);
    } else {
      value = takeKeyword(arguments, parameter->text);
      if (!value) value = isTritonPlumbing(parameter->text) ? Value() : defaultOf(function, *parameter);
    }
    if (!value && missing.empty()) missing = parameter->text;
    variables.emplace_back(parameter->text, value ? std::move(*value) : Value());
  }
  if (used == positional.size() && arguments.keywords.empty() && missing.empty()) return variables;

  const bool isEntry = function.entry && function.entry->name == function.name();
  const std::string callee = isEntry ? function.entry->displayName() : std::string(function.name());
  std::vector<std::string> names;
  for (const Expr* parameter : function.parameters()) names.push_back(parameter->text);
  refuseLeftovers(arguments, used, callee, names);
  if (!missing.empty()) fail("wrong-arguments", format("`{}` needs an argument for `{}`", callee, missing));
  return variables;
}

Value Interpreter::inlineCall(const Function& function, Arguments arguments) {
  return runBody(function, bind(function, std::move(arguments)));
}

Value Interpreter::runBody(const Function& function, Variables parameters) {
  Frame frame{function, emit.builder.location, function.enclosure};
  const auto isKnown = [](const auto& parameter) { return !parameter.second.holdsTensor(); };
  frame.isStatic = function.isPlain() && (!function.enclosure || frame_->isStatic) &&
                   std::all_of(parameters.begin(), parameters.end(), isKnown);
  frame.state.variables = std::move(parameters);
  Value result = inFrame(frame, [&] {
    if (function.lambda) return evaluate((*function.lambda)[0]);
    if (function.definition->isAsync) unsupported("`async`");
    run(function.definition->body, Exit::Return);
    if (function.name() == "__init__" && !variables().empty()) return variables().front().second;
    return std::move(state().result).value_or(Value());
  });
  if (const auto* poison = result.as<Poison>()) raise(*poison);
  return result;
}

Value Interpreter::construct(const Value& type, std::vector<std::string> fields, Arguments arguments) {
  const auto* host = type.as<Host>();
  const std::optional<Value> initializer = host ? classAttribute(type, "__init__") : std::nullopt;
  const auto* written = initializer ? initializer->as<HostPointer>() : nullptr;
  Composite record{Kind::Record, {}, type, std::move(fields)};
  if (const Function* function = written ? functionOf(*written) : nullptr) {
    for (const std::string& field : record.fields) {
      record.items.emplace_back(Poison{"undefined-name", format("`__init__` has not assigned `{}`", field)});
    }
    arguments.positional.insert(arguments.positional.begin(), std::move(record));
    return inlineCall(*function, std::move(arguments));
  }
  const size_t used = std::min(arguments.positional.size(), record.fields.size());
  record.items.assign(arguments.positional.begin(), arguments.positional.begin() + static_cast<int64_t>(used));
  for (const std::string& field : std::span(record.fields).subspan(used)) {
    std::optional<Value> value = takeKeyword(arguments, field);
    if (const auto given = !value && host ? host->defaultOf(field) : std::nullopt)
      value = resolve(fromConstant(*given));
    if (!value) fail("wrong-arguments", format("{} needs a value for `{}`", describe(type), field));
    record.items.push_back(std::move(*value));
  }
  if (used < arguments.positional.size() || !arguments.keywords.empty()) {
    refuseLeftovers(arguments, used, describe(type), record.fields);
  }
  return record;
}

}  // namespace despina::frontend

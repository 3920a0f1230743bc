// The checks that need the interpreter's own state: calls, returns and the variables of loops.

#include <algorithm>

#include "frontend/interpreter.h"
#include "frontend/portability/bound_call.h"

namespace despina::frontend {
namespace {

bool hasParameter(const Function& function, const std::function<bool(const syntax::Expr*)>& isWanted) {
  return std::ranges::any_of(function.parameters(), isWanted);
}

/// One that extends Triton, and is handed its builder.
bool isExtension(const Function& function) {
  return hasParameter(function, [](const syntax::Expr* parameter) { return parameter->text == "_semantic"; });
}

/// Null unless it is a function of the prelude. Most of libdevice's are made by others, and do not know their names.
const prelude::Entry* builtinOf(std::string_view name, const Value& callee) {
  if (const auto* entry = callee.as<prelude::Entry>()) return entry->function().definition ? entry : nullptr;
  const auto* made = callee.as<Function>();
  return made && made->entry && made->entry->space == "libdevice" ? prelude::find("libdevice", name) : nullptr;
}

}  // namespace

Value Interpreter::callStrictly(std::string_view name, const Value& callee, Arguments arguments) {
  if (const Composite* method = composite(callee, Composite::Kind::Method)) {
    arguments.positional.insert(arguments.positional.begin(), method->items[1]);
    return callStrictly(name, method->items[0], std::move(arguments));
  }
  const size_t valuesBefore = emit.fn().valueCount();
  Value result = call(callee, arguments);
  if (const prelude::Entry* entry = builtinOf(name, callee)) {
    if (entry->name == "static_assert" && !arguments.keywords.empty())
      portability::refuse("a keyword in `tl.static_assert`", "pass its arguments by position");
    const Variables bound = bind(callee.as<Function>() ? *callee.as<Function>() : entry->function(), arguments);
    portability::checkCall({emit, *entry, bound, result});
    portability::warnOfDifferences({emit, *entry, bound, result});
  }
  const auto* host = callee.as<HostPointer>();
  if (!host || (*host)->fields()) return result;
  const Function* function = functionOf(*host);
  if (function && function->isJit) {
    if (hasParameter(*function, [](const Expr* each) { return each->passing >= syntax::Passing::KeywordOnly; }))
      portability::refuse("`*` among the parameters of a `jit` function", "pass a tuple");
  } else if (!function || !isExtension(*function)) {
    // Triton does let it look at a tensor's type and shape.
    const auto wasEvaluated = [&](const Value& each) { return each.as<Tensor>() && emit.known(each).isNumber(); };
    const bool computes =
        emit.fn().valueCount() > valuesBefore || std::ranges::any_of(arguments.positional, wasEvaluated);
    if (computes && std::ranges::any_of(arguments.positional, portability::isRunTime)) {
      portability::refuse(format("passing a tensor to {}", (*host)->describe()),
                          "declare the argument `tl.constexpr`, or put the function under `@triton.jit`");
    }
  }
  return result;
}

void Interpreter::returnStrictly(const Value& result, Rest rest) {
  if (frame_->runTimeLoops > 0)
    portability::refuse("`return` in a loop", "use a `while` whose condition tests a flag, and return after it");
  if (!frame_->firstResult) frame_->firstResult = result;
  portability::checkSameType(*frame_->firstResult, result, "the result", "one function");

  // After a `return` in a branch on constants, Triton goes on to compile what follows the branch.
  rest.suites.pop_back();
  const State before = state();
  const ir::BlockId block = std::exchange(emit.builder.block, emit.fn().addBlock());
  run(std::move(rest));
  emit.builder.block = block;
  state() = before;
}

void Interpreter::noteLastValue(const Expr& counter) {
  const Value* value = state().find(counter.text);
  if (value && value->as<Tensor>()) frame_->lastValuesOfCounters.push_back(value->as<Tensor>()->id);
}

void Interpreter::warnOfLastValue(std::string_view name, const Value& value) {
  if (!value.as<Tensor>() || std::ranges::count(frame_->lastValuesOfCounters, value.as<Tensor>()->id) == 0) return;
  emit.warn("differs-from-triton", format("under Triton, `{}` has no particular value after its loop", name),
            "copy it to another variable inside the loop");
}

}  // namespace despina::frontend

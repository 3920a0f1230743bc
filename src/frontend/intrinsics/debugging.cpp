#include <cstdio>

#include "frontend/constant_operators.h"
#include "frontend/intrinsics/intrinsics.h"

namespace despina::frontend {
namespace {

using ir::OpKind;

Value staticPrint(Call& call) {
  const std::string line = join(*call.emit.known(call["values"]).items(), call.text("sep"), show) + call.text("end");
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fflush(stdout);
  return {};
}

Value staticAssert(Call& call) {
  if (call.flag("cond")) return {};
  const std::string message = show(call["msg"]);
  fail("static-assert", message.empty() ? "static assertion failed" : "static assertion failed: " + message);
}

Value devicePrint(Call& call) {
  call.emit.requireWholeTiles("printing");
  std::string text = call.text("prefix");
  ir::Values operands;
  for (const Value& argument : call.several("args")) {
    if (argument.isNumberOrTensor()) {
      operands.push_back(call.emit.tensor(argument).id);
    } else {
      text += (text.empty() ? "" : " ") + show(argument);
    }
  }
  if (!operands.empty() && !text.empty()) {
    text.erase(text.find_last_not_of(": ") + 1);
    text += ": ";
  }
  call.emit.builder.create(OpKind::Print, std::move(operands), {},
                           ir::PrintAttributes{.text = std::move(text), .hex = call.flag("hex")});
  return {};
}

Value deviceAssert(Call& call) {
  Emitter& emit = call.emit;
  if (!emit.options.debug || emit.elementwise) return {};
  Tensor holds = emit.truth(call["cond"].as<Tensor>() ? call["cond"] : Value(isTrue(call["cond"])));
  if (!call["mask"].isNone()) {
    holds = emit.binary(syntax::Operator::Or, holds, emit.unary(syntax::Operator::Not, call.tensor("mask")));
  }
  emit.builder.create(OpKind::Assert, {holds.id}, {}, ir::AssertAttributes{.text = show(call["msg"])});
  return {};
}

Value assume(Call& call) {
  const Tensor holds = call.emit.truth(call.tensor("cond"));
  if (!call.emit.elementwise) call.emit.builder.create(OpKind::Assume, {holds.id}, {});
  return {};
}

Value barrier(Call& call) {
  call.emit.requireWholeTiles("a barrier");
  call.emit.builder.create(OpKind::Barrier, {}, {});
  return {};
}

Constant expose(const Value& value, ir::Values& tensors) {
  if (const auto* tensor = value.as<Tensor>()) {
    tensors.push_back(tensor->id);
    return {Placeholder{tensor->type}};
  }
  if (std::optional<Constant> constant = toConstant(value)) return std::move(*constant);
  if (!value.items()) return {describe(value)};
  Sequence sequence;
  if (const auto* type = value.as<Composite>()->type.as<HostPointer>()) sequence.type = *type;
  for (const Value& item : *value.items()) sequence.items.push_back(expose(item, tensors));
  return {std::move(sequence)};
}

constexpr auto kDebugging = std::to_array<NamedIntrinsic>({
    {"static_print", staticPrint},
    {"static_assert", staticAssert},
    {"device_print", devicePrint},
    {"device_assert", deviceAssert},
    {"assume", assume},
    {"debug_barrier", barrier},
});

}  // namespace

IntrinsicTable debuggingIntrinsics() { return kDebugging; }

Value setBreakpoint(Call& call) {
  if (!call.emit.options.isInterpreted) {
    fail("unsupported", "`breakpoint()` works only on the evaluator", "set TRITON_INTERPRET=1");
  }
  call.emit.requireWholeTiles("a breakpoint");
  Breakpoint& breakpoint = call.interpreter.breakpoints.emplace_back();
  breakpoint.op = call.emit.builder.create(OpKind::Barrier, {}, {});
  for (const auto& [name, value] : call.interpreter.variables()) {
    if (!value.as<Poison>()) breakpoint.variables.emplace_back(name, expose(value, breakpoint.tensors));
  }
  return {};
}

}  // namespace despina::frontend

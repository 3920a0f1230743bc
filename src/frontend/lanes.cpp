// Run-time loops in a function on single elements.
//
// There each value is a whole tile, and each of its lanes leaves the loop at its own time. So
//
//     while q != 0:             running = the lanes that get here
//         p, q = q, p % q       while any(running):
//                                   if running and q != 0: p, q = q, p % q
//                                   else: running = False
//
// where the `if`, like all in such a function, selects between its two sides.

#include <algorithm>

#include "frontend/interpreter.h"

namespace despina::frontend {

using syntax::Operator;

void Interpreter::loopOverLanes(const Stmt& stmt, const std::optional<Counting>& counting) {
  const KernelType maskType{.scalar = DType::I1, .shape = emit.lanes};
  // No variable and no other loop has these two names: the loop's heading, and that without its first letter.
  const std::string_view running = frame_->function.module->text(stmt.range);
  const std::string_view counter = running.substr(1);

  Names assigned = assignedNames(stmt);
  for (auto& [name, value] : state().variables) {
    if (!isAmong(assigned, name)) continue;
    value = mapTensors(
        value, [&](const Tensor& tensor) { return literalOf(tensor) ? tensor : emit.broadcast(tensor, emit.lanes); });
  }
  Tensor reached = emit.constant(true, maskType);
  for (const auto& [test, holds] : emit.laneConditions) {
    reached = emit.binary(Operator::And, reached, emit.binary(Operator::Equal, test, holds));
  }
  state().set(running, reached);
  if (counting) state().set(counter, emit.zero(withShape(counting->count.type, emit.lanes)));
  assigned.insert(assigned.end(), {running, counter});
  std::sort(assigned.begin(), assigned.end());

  const auto anyRuns = [&] {
    emit.elementwise = false;
    const Value most = callBuiltin("max", {emit.cast(*state().find(running), DType::I32)});
    emit.elementwise = true;
    return emit.truth(most);
  };
  const auto goesOn = [&]() -> Value {
    if (!counting) return condition(evaluate(*stmt.items[0]));
    return emit.binary(Operator::Less, *state().find(counter), counting->count);
  };
  const auto iterate = [&] {
    if (counting) {
      const Value index = *state().find(counter);
      assign(*stmt.items[0], counting->variable(emit, *index.as<Tensor>()));
      state().set(counter, emit.binary(Operator::Add, index, 1));
    }
    run(stmt.body, Exit::Continue);
    resume(Exit::Continue);
    if (state().may(Exit::Return)) unsupported("in a function on single elements, `return` inside a run-time loop");
    const Value stays = binary(Operator::NotEqual, state().exitCode(), static_cast<int>(Exit::Break));
    resume(Exit::Break);
    state().set(running, emit.convert(stays, maskType));
  };
  const auto stop = [&] { state().set(running, emit.zero(maskType)); };
  const auto step = [&] { branch(Value(*state().find(running)), [&] { branch(goesOn(), iterate, stop); }, [] {}); };
  buildWhile(stmt, std::move(assigned), anyRuns, step);
}

}  // namespace despina::frontend

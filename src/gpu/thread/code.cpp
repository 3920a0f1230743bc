#include "gpu/thread/code.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "despina/error.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::gpu {

Operand Code::fresh(Kind kind) {
  constexpr size_t kMostInstructions = 300'000;  // beyond which the assembler would take many minutes
  if (registers_.size() > kMostInstructions) {
    throw Error("out-of-resources", format("the kernel is past the limit of {} instructions a thread; use smaller "
                                           "tiles, more warps, or less unrolling",
                                           kMostInstructions));
  }
  registers_.push_back({kind});
  return {kind, false, static_cast<int64_t>(registers_.size() - 1)};
}

Operand Code::variable(Operand initial) {
  const Operand reg = fresh(initial.kind);
  registers_.back().isVariable = true;
  assign(reg, initial);
  return reg;
}

void Code::assign(Operand target, Operand source, Operand condition) {
  if (target == source) return;
  if (source.kind == Kind::Pred) source = inRegister(source);
  append({inst::Move{}, {target}, {source}, condition});
}

void Code::clobber(std::span<const Operand> registers) {
  for (const Operand reg : registers) ++registers_[reg.value].version;
}

Operand Code::inRegister(Operand operand) { return operand.isImmediate ? copy(operand) : operand; }

Operands Code::inRegisters(std::span<const Operand> operands) {
  Operands registers;
  for (const Operand operand : operands) registers.push_back(inRegister(operand));
  return registers;
}

size_t Code::ExpressionHash::operator()(const Expression& expression) const {
  constexpr size_t kOddMultiplier = 0x9E3779B97F4A7C15;
  size_t hash = expression.operation.index();
  if (const auto* read = std::get_if<inst::Read>(&expression.operation)) hash += read->index * kOddMultiplier;
  for (const Operand input : expression.inputs) hash = std::rotl(hash, 23) * kOddMultiplier + input.value;
  return hash;
}

Operand Code::compute(Kind kind, Operation operation, Operands inputs) {
  const bool isMove = std::holds_alternative<inst::Move>(operation);
  Expression expression{std::move(operation), kind, std::move(inputs), 0};
  bool isMergeable = true;
  int depth = floatDepth_;
  for (Operand& input : expression.inputs) {
    if (input.kind == Kind::Pred && !isMove) input = inRegister(input);
    if (input.isImmediate) continue;
    depth = std::max(depth, depthOf(input));
    expression.versions += registers_[input.value].version;
    isMergeable &= !registers_[input.value].isVariable;
  }
  for (int level = depth_; isMergeable && level >= 0; --level) {
    const auto found = scopes_[level].computed.find(expression);
    if (found != scopes_[level].computed.end()) return found->second;
  }
  const Operand result = fresh(kind);
  hoist(depth, [&] {
    registers_[result.value].depth = depth_;
    append({expression.operation, {result}, expression.inputs});
    if (isMergeable) scopes_[depth_].computed.emplace(std::move(expression), result);
  });
  return result;
}

Operand Code::apply(Alu alu, DType type, Operands inputs) {
  return compute(kindOf(type), inst::Arithmetic{alu, registerType(type)}, std::move(inputs));
}

Operand Code::compare(Relation relation, DType type, Operand a, Operand b) {
  return compute(Kind::Pred, inst::Compare{relation, registerType(type)}, {a, b});
}

void Code::append(Instruction instruction) {
  if (!instruction.guard.is(1)) instruction.guard = inRegister(instruction.guard);
  instruction.location = location;
  scopes_[depth_].instructions.push_back(std::move(instruction));
}

void Code::jump(int label, Operand condition, bool isUniform) {
  if (!condition.is(0)) append({.operation = inst::Jump{label, isUniform}, .guard = condition});
}

void Code::nest(const Body& body, bool isLoop) {
  // While code is being hoisted, the scopes that are open further in wait aside.
  std::vector<Scope> waiting(std::make_move_iterator(scopes_.begin() + depth_ + 1),
                             std::make_move_iterator(scopes_.end()));
  scopes_.resize(depth_ + 1);
  scopes_.push_back({++scopeCount_, isLoop});
  ++depth_;
  body();
  std::vector<Instruction> written = std::move(scopes_.back().instructions);
  scopes_.pop_back();
  --depth_;
  std::move(written.begin(), written.end(), std::back_inserter(scopes_[depth_].instructions));
  std::move(waiting.begin(), waiting.end(), std::back_inserter(scopes_));
}

void Code::branchAround(Operand condition, const Body& body, inst::Jump skip) {
  if (condition.is(0)) return;
  if (condition.is(1)) return nest(body);
  skip.label = label();
  nest([&] {
    append({.operation = skip, .guard = invert(condition)});
    body();
    place(skip.label);
  });
}

void Code::when(Operand condition, const Body& body, bool isUniform) {
  branchAround(condition, body, {.isUniform = isUniform});
}

void Code::rarely(Operand condition, const Body& body, bool isUniform) {
  branchAround(condition, body, {.isUniform = isUniform, .isLikely = true});
}

void Code::repeat(const std::function<Operand()>& body, bool isUniform) {
  const int top = label();
  nest(
      [&] {
        place(top);
        jump(top, body(), isUniform);
      },
      true);
}

void Code::hoist(int depth, const Body& body) {
  const int inner = std::exchange(depth_, std::min(depth, depth_));
  body();
  depth_ = inner;
}

void Code::floatOut(const Body& body) {
  int loop = depth_;
  while (loop > 0 && !scopes_[loop].isLoop) --loop;
  const int before = std::exchange(floatDepth_, loop > 0 ? loop - 1 : kInnermost);
  body();
  floatDepth_ = before;
}

void Code::markSteady(Operand operand) {
  if (operand.isImmediate) return;
  int& depth = registers_[operand.value].depth;
  depth = std::min(depth, depth_);
}

int Code::depthOf(Operand operand) const {
  if (operand.isImmediate) return 0;
  const Register& reg = registers_[operand.value];
  return reg.version > 0 ? depth_ : std::min(reg.depth, depth_);
}

std::vector<Instruction> Code::finish() {
  DESPINA_CHECK(scopes_.size() == 1);
  return withoutDeadCode(std::move(scopes_[0].instructions), registers_.size());
}

}  // namespace despina::gpu

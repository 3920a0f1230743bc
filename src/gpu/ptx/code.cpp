#include "gpu/ptx/code.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "despina/error.h"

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
  define({target}, format("{}mov.{} {}, {}", guard(condition), toString(target.kind), target, source));
}

void Code::clobber(std::span<const Operand> registers) {
  for (const Operand reg : registers) ++registers_[reg.value].version;
}

Operand Code::inRegister(Operand operand) {
  if (!operand.isImmediate) return operand;
  if (operand.kind == Kind::Pred) return compute(Kind::Pred, "setp.ne.b32", {imm(operand.value), imm(0)});
  return compute(operand.kind, format("mov.{}", toString(operand.kind)), {operand});
}

Operand Code::compute(Kind kind, std::string_view opcode, std::initializer_list<Operand> operands) {
  std::string inputs;
  uint32_t versions = 0;
  bool isMergeable = true;
  int depth = floatDepth_;
  for (Operand operand : operands) {
    if (operand.kind == Kind::Pred) operand = inRegister(operand);
    inputs += ", " + toString(operand);
    if (operand.isImmediate) continue;
    depth = std::max(depth, depthOf(operand));
    versions += registers_[operand.value].version;
    isMergeable &= !registers_[operand.value].isVariable;
  }
  return findOrDefine(kind, opcode, inputs, depth, isMergeable ? format("{}{}@{}", opcode, inputs, versions) : "");
}

Operand Code::read(Kind kind, std::string_view opcode, std::string_view source) {
  return findOrDefine(kind, opcode, format(", {}", source), floatDepth_, std::string(source));
}

Operand Code::findOrDefine(Kind kind, std::string_view opcode, const std::string& inputs, int depth, std::string key) {
  const bool isMergeable = !key.empty();
  for (int level = depth_; isMergeable && level >= 0; --level) {
    const auto found = scopes_[level].computed.find(key);
    if (found != scopes_[level].computed.end()) return found->second;
  }
  const Operand result = fresh(kind);
  hoist(depth, [&] {
    registers_[result.value].depth = depth_;
    define({result}, std::string(opcode) + " " + toString(result) + inputs);
    if (isMergeable) scopes_[depth_].computed.emplace(std::move(key), result);
  });
  return result;
}

void Code::define(Operands results, std::string text) {
  scopes_[depth_].instructions.push_back({"  " + std::move(text) + ";", std::move(results), lineDirective});
}

void Code::verbatim(std::string text) { scopes_[depth_].instructions.push_back({std::move(text)}); }

std::string Code::guard(Operand condition) { return condition.is(1) ? "" : format("@{} ", inRegister(condition)); }

std::string Code::vector(std::span<const Operand> operands) {
  return "{" + join(operands, ", ", [&](Operand operand) { return toString(inRegister(operand)); }) + "}";
}

void Code::jump(const std::string& label, Operand condition, bool isUniform) {
  if (!condition.is(0)) emit("{}bra{} {}", guard(condition), isUniform ? ".uni" : "", label);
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

void Code::when(Operand condition, const Body& body, bool isUniform) {
  if (condition.is(0)) return;
  if (condition.is(1)) return nest(body);
  const std::string end = label();
  nest([&] {
    jump(end, invert(condition), isUniform);
    body();
    place(end);
  });
}

void Code::repeat(const std::function<Operand()>& body, bool isUniform) {
  const std::string top = label();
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

}  // namespace despina::gpu

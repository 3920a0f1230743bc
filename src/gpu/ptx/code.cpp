#include "gpu/ptx/code.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <iterator>
#include <utility>

#include "despina/error.h"
#include "support/check.h"

namespace despina::gpu {
namespace {

/// All kinds share one numbering, so a register is known by its number alone.
constexpr std::array<std::string_view, 4> kPrefixes = {"%p", "%h", "%r", "%d"};

/// Calls `visit` with the number of each register in the text.
template <typename Visit>
void forEachRegister(std::string_view text, Visit visit) {
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 1)) {
    if (std::find(kPrefixes.begin(), kPrefixes.end(), text.substr(at, 2)) == kPrefixes.end()) continue;
    size_t number = 0;
    if (std::from_chars(text.data() + at + 2, text.data() + text.size(), number).ec == std::errc()) visit(number);
  }
}

Operand wrapped(Operand like, uint64_t value) { return immediate(like.kind, static_cast<int64_t>(value)); }

}  // namespace

std::string toString(Operand operand) {
  const std::string number = std::to_string(operand.value);
  return operand.isImmediate ? number : std::string(kPrefixes[static_cast<size_t>(operand.kind)]) + number;
}

std::string_view toString(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"pred", "b16", "b32", "b64"};
  return kNames[static_cast<size_t>(kind)];
}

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

Operand Code::integer(std::string_view operation, char type, Operand a, Operand b) {
  if (a.kind == Kind::Pred) return compute(a.kind, format("{}.pred", operation), {a, b});
  return compute(a.kind, format("{}.{}{}", operation, type, a.kind == Kind::B64 ? 64 : 32), {a, b});
}

Operand Code::add(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, static_cast<uint64_t>(a.value) + b.value);
  return b.is(0) ? a : a.is(0) ? b : integer("add", 's', a, b);
}

Operand Code::sub(Operand a, Operand b) {
  return b.isImmediate ? add(a, wrapped(a, -static_cast<uint64_t>(b.value))) : integer("sub", 's', a, b);
}

Operand Code::mul(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, static_cast<uint64_t>(a.value) * b.value);
  if (a.is(0) || b.is(0)) return wrapped(a, 0);
  if (a.is(1) || b.is(1)) return b.is(1) ? a : b;
  const std::optional<Operand> narrowA = asNarrow(a);
  const std::optional<Operand> narrowB = asNarrow(b);
  return narrowA && narrowB ? compute(Kind::B64, "mul.wide.s32", {*narrowA, *narrowB}) : integer("mul.lo", 's', a, b);
}

Operand Code::min(Operand a, Operand b) {
  return a.isImmediate && b.isImmediate ? wrapped(a, std::min(a.value, b.value)) : integer("min", 's', a, b);
}

Operand Code::max(Operand a, Operand b) {
  return a.isImmediate && b.isImmediate ? wrapped(a, std::max(a.value, b.value)) : integer("max", 's', a, b);
}

Operand Code::bitAnd(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value & b.value);
  if (a.is(0) || b.is(0)) return wrapped(a, 0);
  const int64_t ones = a.kind == Kind::Pred ? 1 : -1;
  return b.is(ones) || a == b ? a : a.is(ones) ? b : integer("and", 'b', a, b);
}

Operand Code::bitOr(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value | b.value);
  return b.is(0) ? a : a.is(0) ? b : integer("or", 'b', a, b);
}

Operand Code::bitXor(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value ^ b.value);
  if (a.kind == Kind::Pred && b.is(1)) return compute(a.kind, "not.pred", {a});
  return b.is(0) ? a : a.is(0) ? b : integer("xor", 'b', a, b);
}

Operand Code::shift(Operand a, int count) {
  if (count == 0 || a.is(0)) return a;
  return count > 0 ? integer("shl", 'b', a, imm(count)) : integer("shr", 'u', a, imm(-count));
}

Operand Code::less(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return truth(a.value < b.value);
  return compute(Kind::Pred, a.kind == Kind::B64 ? "setp.lt.s64" : "setp.lt.s32", {a, b});
}

Operand Code::equal(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return truth(a.value == b.value);
  if (a.kind == Kind::Pred) return invert(bitXor(a, b));
  return compute(Kind::Pred, format("setp.eq.{}", toString(a.kind)), {a, b});
}

Operand Code::select(Operand condition, Operand ifTrue, Operand ifFalse) {
  if (condition.is(1) || ifTrue == ifFalse) return ifTrue;
  if (condition.is(0)) return ifFalse;
  if (ifTrue.kind == Kind::Pred) return bitOr(bitAnd(condition, ifTrue), bitAnd(invert(condition), ifFalse));
  return compute(ifTrue.kind, format("selp.{}", toString(ifTrue.kind)), {ifTrue, ifFalse, condition});
}

Operand Code::widen(Operand a, bool isSigned) {
  if (a.isImmediate) return imm64(isSigned ? a.value : static_cast<uint32_t>(a.value));
  const Operand wide = compute(Kind::B64, isSigned ? "cvt.s64.s32" : "cvt.u64.u32", {a});
  if (isSigned && !registers_[a.value].isVariable) registers_[wide.value].extended = a;
  return wide;
}

std::optional<Operand> Code::asNarrow(Operand a) const {
  if (a.kind != Kind::B64) return std::nullopt;
  if (!a.isImmediate) return registers_[a.value].extended;
  return imm(a.value).value == a.value ? std::optional(imm(a.value)) : std::nullopt;
}

Operand Code::narrow(Operand a) {
  if (a.kind == Kind::B32) return a;
  if (const std::optional<Operand> known = asNarrow(a)) return *known;
  return a.isImmediate ? imm(a.value) : compute(Kind::B32, "cvt.u32.u64", {a});
}

void Code::jump(const std::string& label, Operand condition, bool isUniform) {
  if (!condition.is(0)) emit("{}bra{} {}", guard(condition), isUniform ? ".uni" : "", label);
}

bool Code::isInLoopWithin(int depth) const {
  return std::any_of(scopes_.begin() + depth + 1, scopes_.begin() + depth_ + 1,
                     [](const Scope& s) { return s.isLoop; });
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

std::vector<bool> Code::findLive() const {
  const std::vector<Instruction>& instructions = scopes_[0].instructions;
  std::vector<std::vector<size_t>> definers(registers_.size());
  std::vector<size_t> pending;
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (instructions[i].results.empty()) pending.push_back(i);
    for (const Operand result : instructions[i].results) definers[result.value].push_back(i);
  }
  std::vector<bool> live(instructions.size());
  while (!pending.empty()) {
    const size_t i = pending.back();
    pending.pop_back();
    if (live[i]) continue;
    live[i] = true;
    forEachRegister(instructions[i].text, [&](size_t number) {
      if (number >= definers.size()) return;  // a name of inline PTX's own
      pending.insert(pending.end(), definers[number].begin(), definers[number].end());
      definers[number].clear();
    });
  }
  return live;
}

std::string Code::finish() {
  DESPINA_CHECK(scopes_.size() == 1);
  std::string text;
  for (const Kind kind : {Kind::Pred, Kind::B16, Kind::B32, Kind::B64}) {
    text += format("  .reg .{} {}<{}>;\n", toString(kind), kPrefixes[static_cast<size_t>(kind)], registers_.size() + 1);
  }
  const std::vector<bool> live = findLive();
  std::string_view line;
  for (size_t i = 0; i < live.size(); ++i) {
    if (!live[i]) continue;
    const Instruction& instruction = scopes_[0].instructions[i];
    if (!instruction.lineDirective.empty() && instruction.lineDirective != line)
      text += line = instruction.lineDirective;
    text.append(instruction.text).append("\n");
  }
  return text;
}

}  // namespace despina::gpu

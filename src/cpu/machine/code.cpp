#include "cpu/machine/code.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "despina/error.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

struct KindInfo {
  std::string_view name;
  std::string_view mangled;
  int bits;
};

constexpr std::array<KindInfo, 11> kKinds = {{{"i1", "i1", 1},
                                              {"i8", "i8", 8},
                                              {"i16", "i16", 16},
                                              {"i32", "i32", 32},
                                              {"i64", "i64", 64},
                                              {"i128", "i128", 128},
                                              {"half", "f16", 16},
                                              {"bfloat", "bf16", 16},
                                              {"float", "f32", 32},
                                              {"double", "f64", 64},
                                              {"ptr", "p0", 64}}};

const KindInfo& info(Kind kind) { return kKinds[static_cast<size_t>(kind)]; }

std::string typeName(Kind kind, int lanes) {
  return lanes == 1 ? std::string(info(kind).name) : format("<{} x {}>", lanes, info(kind).name);
}

/// How an intrinsic's name spells the type.
std::string mangle(const Reg& value) {
  return format("{}{}", value.lanes == 1 ? "" : format("v{}", value.lanes), info(value.kind).mangled);
}

Reg vectorOf(Kind kind, int lanes, const std::function<int(int)>& element) {
  std::string text;
  for (int i = 0; i < lanes; ++i) text += format("{}{} {}", i == 0 ? "<" : ", ", info(kind).name, element(i));
  return {kind, lanes, text + ">"};
}

/// Both values, if they are scalar i64 constants so small that arithmetic on them cannot overflow.
std::optional<std::pair<int64_t, int64_t>> constants(const Reg& a, const Reg& b) {
  static constexpr int64_t kLimit = int64_t{1} << 31;
  const auto isSmall = [](const Reg& value) {
    const int64_t known = value.known.value_or(kLimit);
    return value.lanes == 1 && value.kind == Kind::I64 && known > -kLimit && known < kLimit;
  };
  if (!isSmall(a) || !isSmall(b)) return std::nullopt;
  return std::pair(a.known.value_or(0), b.known.value_or(0));
}

Reg i32(int64_t value) { return Reg::integer(Kind::I32, value); }

}  // namespace

int bitWidth(Kind kind) { return info(kind).bits; }

Kind integerKind(int bits) {
  return bits == 1 ? Kind::I1 : static_cast<Kind>(std::countr_zero(static_cast<unsigned>(bits)) - 2);
}

Reg::Reg(int64_t value) : kind(Kind::I64), name(std::to_string(value)), known(value) {}

Reg Reg::integer(Kind kind, int64_t value) {
  const int spare = std::max(64 - bitWidth(kind), 0);
  Reg constant(kind == Kind::I1 ? value & 1 : value << spare >> spare);
  constant.kind = kind;
  return constant;
}

Reg Reg::real(Kind kind, double value) {
  return {kind, 1, format("0x{:016X}", std::bit_cast<uint64_t>(kind == Kind::F32 ? static_cast<float>(value) : value))};
}

Reg Reg::laneNumbers(Kind kind, int lanes) {
  return lanes == 1 ? integer(kind, 0) : vectorOf(kind, lanes, [](int i) { return i; });
}

std::string Reg::type() const { return typeName(kind, lanes); }

std::string Module::text() const {
  return format("{}{}\nattributes #0 = {{ nounwind noinline {} }}\n", definitions_, join(declarations_, "\n"),
                target.functionAttributes);
}

Code::Code(Module& module) : module(module) { addBlock(); }

std::string Code::freshName() { return format("%v{}", nextName_++); }

Reg Code::parameter(Kind kind, std::string_view attributes) {
  Reg value = reserve(kind);
  parameters_.push_back(format("{} {} {}", value.type(), attributes, value.name));
  return value;
}

void Code::finish(std::string_view name, bool isExported) {
  std::string text =
      format("define {}void @{}({}) #0 {{\n", isExported ? "" : "internal ", name, join(parameters_, ", "));
  for (size_t i = 0; i < blocks_.size(); ++i) {
    text += format("b{}:\n{}{}  {}\n", i, i == 0 ? slots_ : "", blocks_[i].instructions, blocks_[i].exit);
  }
  module.define(text + "}\n");
}

Reg Code::emit(Kind kind, int lanes, std::string_view instruction) {
  constexpr int kMostInstructions = 100'000;  // beyond which LLVM may take minutes
  if (nextName_ > kMostInstructions) {
    throw Error("length-limit", format("the kernel is past the limit of {} instructions for a CPU; `tl.static_range` "
                                       "and calls are unrolled, but `range` is not",
                                       kMostInstructions));
  }
  Reg result(kind, lanes, freshName());
  emit(format("{} = {}", result.name, instruction));
  return result;
}

void Code::emit(std::string_view instruction) { blocks_[current_].instructions += format("  {}\n", instruction); }

void Code::define(const Reg& reserved, const Reg& value) {
  emit(format("{} = bitcast {} to {}", reserved.name, value.typed(), reserved.type()));
}

void Code::unify(Reg& a, Reg& b) {
  if (a.kind != b.kind && b.known && b.kind == Kind::I64) b = Reg::integer(a.kind, *b.known);
  if (a.kind != b.kind && a.known) a = Reg::integer(b.kind, *a.known);
  DESPINA_CHECK(a.kind == b.kind);
  const int lanes = std::max(a.lanes, b.lanes);
  a = spread(a, lanes);
  b = spread(b, lanes);
}

Reg Code::binary(std::string_view instruction, Reg a, Reg b) {
  unify(a, b);
  return emit(a.kind, a.lanes, format("{} {}, {}", instruction, a.typed(), b.name));
}

Reg Code::compare(std::string_view test, Reg a, Reg b) {
  Reg result = binary(test, std::move(a), std::move(b));
  result.kind = Kind::I1;
  return result;
}

Reg Code::select(const Reg& condition, Reg a, Reg b) {
  unify(a, b);
  if (condition.known) return condition.is(0) ? b : a;
  const int lanes = std::max(condition.lanes, a.lanes);
  return emit(a.kind, lanes,
              format("select {}, {}, {}", condition.typed(), spread(a, lanes).typed(), spread(b, lanes).typed()));
}

Reg Code::convert(std::string_view instruction, const Reg& value, Kind kind) {
  if (value.kind == kind) return value;
  return emit(kind, value.lanes, format("{} {} to {}", instruction, value.typed(), typeName(kind, value.lanes)));
}

Reg Code::bitcast(const Reg& value, Kind kind) {
  if (value.kind == kind) return value;
  if (value.kind == Kind::Pointer) return bitcast(convert("ptrtoint", value, Kind::I64), kind);
  if (kind == Kind::Pointer) return convert("inttoptr", bitcast(value, Kind::I64), kind);
  return convert("bitcast", value, kind);
}

Reg Code::resize(const Reg& value, Kind kind, bool isSigned) {
  if (value.known && (isSigned || *value.known >= 0)) return spread(Reg::integer(kind, *value.known), value.lanes);
  return convert(bitWidth(kind) < bitWidth(value.kind) ? "trunc" : isSigned ? "sext" : "zext", value, kind);
}

Reg Code::intrinsic(std::string_view name, Regs operands) {
  for (Reg& operand : operands) unify(operands[0], operand);
  for (Reg& operand : operands) unify(operands[0], operand);  // the first may have widened since
  return call(format("llvm.{}.{}", name, mangle(operands[0])), operands[0].kind, operands[0].lanes, operands);
}

std::string Code::callText(std::string_view function, const std::string& resultType, const Regs& arguments) {
  if (function.starts_with("llvm.")) {
    module.declare(format("declare {} @{}({})", resultType, function, join(arguments, ", ", std::mem_fn(&Reg::type))));
  }
  return format("call {} {}{}({})", resultType, function.starts_with('%') ? "" : "@", function,
                join(arguments, ", ", std::mem_fn(&Reg::typed)));
}

Reg Code::call(std::string_view function, Kind kind, int lanes, const Regs& arguments) {
  return emit(kind, lanes, callText(function, typeName(kind, lanes), arguments));
}

void Code::call(std::string_view function, const Regs& arguments) { emit(callText(function, "void", arguments)); }

Reg Code::add(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return values->first + values->second;
  return b.is(0) ? a : a.is(0) ? b : binary("add", a, b);
}

Reg Code::subtract(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return values->first - values->second;
  return b.is(0) ? a : binary("sub", a, b);
}

Reg Code::multiply(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return values->first * values->second;
  if (a.is(0) || b.is(1)) return a;
  return b.is(0) || a.is(1) ? b : binary("mul", a, b);
}

Reg Code::min(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return std::min(values->first, values->second);
  return a.name == b.name ? a : intrinsic("smin", {a, b});
}

Reg Code::max(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return std::max(values->first, values->second);
  return a.name == b.name ? a : intrinsic("smax", {a, b});
}

Reg Code::roundDown(const Reg& value, int64_t unit) {
  return value.known ? Reg(*value.known & -unit) : binary("and", value, -unit);
}

Reg Code::less(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return Reg::boolean(values->first < values->second);
  return compare("icmp slt", a, b);
}

Reg Code::atMost(const Reg& a, const Reg& b) {
  if (const auto values = constants(a, b)) return Reg::boolean(values->first <= values->second);
  return compare("icmp sle", a, b);
}

Reg Code::both(const Reg& a, const Reg& b) {
  if (a.is(0) || b.is(1)) return a;
  return b.is(0) || a.is(1) ? b : binary("and", a, b);
}

Reg Code::negation(const Reg& condition) {
  return condition.known ? Reg::boolean(condition.is(0)) : binary("xor", condition, Reg::boolean(true));
}

Reg Code::spread(const Reg& value, int lanes) {
  if (value.lanes == lanes) return value;
  DESPINA_CHECK(value.lanes == 1);
  if (!value.name.starts_with('%')) {
    Reg constant(value.kind, lanes, format("splat ({})", value.typed()));
    constant.known = value.known;
    return constant;
  }
  const std::string type = typeName(value.kind, lanes);
  const Reg first = emit(value.kind, lanes, format("insertelement {} poison, {}, i32 0", type, value.typed()));
  return emit(value.kind, lanes,
              format("shufflevector {}, {} poison, <{} x i32> zeroinitializer", first.typed(), type, lanes));
}

Reg Code::shuffle(const Reg& a, const Reg& b, int lanes, const std::function<int(int)>& pick) {
  return emit(a.kind, lanes,
              format("shufflevector {}, {}, {}", a.typed(), b.typed(), vectorOf(Kind::I32, lanes, pick).typed()));
}

Reg Code::slice(const Reg& value, int first, int lanes) {
  if (value.lanes == lanes) return value;
  if (lanes == 1) return emit(value.kind, 1, format("extractelement {}, i32 {}", value.typed(), first));
  return shuffle(value, value, lanes, [&](int i) { return first + i; });
}

Reg Code::concatenate(Regs parts) {
  for (size_t count = parts.size() / 2; count >= 1; count /= 2) {
    for (size_t i = 0; i < count; ++i) {
      parts[i] = shuffle(parts[2 * i], parts[2 * i + 1], 2 * parts[2 * i].lanes, [](int lane) { return lane; });
    }
  }
  return parts[0];
}

Reg Code::any(const Reg& conditions) {
  if (conditions.lanes == 1) return conditions;
  return call("llvm.vector.reduce.or." + mangle(conditions), Kind::I1, 1, {conditions});
}

Reg Code::advance(const Reg& pointer, const Reg& count, int64_t bytesEach) {
  if (count.is(0) && count.lanes == 1) return pointer;
  return emit(Kind::Pointer, std::max(pointer.lanes, count.lanes),
              format("getelementptr [{} x i8], {}, {}", bytesEach, pointer.typed(), count.typed()));
}

Reg Code::load(Kind kind, int lanes, const Reg& pointer) {
  return emit(kind, lanes, format("load {}, {}, align 1", typeName(kind, lanes), pointer.typed()));
}

void Code::store(const Reg& value, const Reg& pointer) {
  emit(format("store {}, {}, align 1", value.typed(), pointer.typed()));
}

Reg Code::loadWhere(const Reg& mask, const Reg& pointer, const Reg& other) {
  if (pointer.lanes == 1 && mask.is(1)) return load(other.kind, other.lanes, pointer);
  const std::string name =
      format("llvm.masked.{}.{}.{}", pointer.lanes == 1 ? "load" : "gather", mangle(other), mangle(pointer));
  return call(name, other.kind, other.lanes,
              {pointer, i32(bitWidth(other.kind) / 8), spread(mask, other.lanes), other});
}

void Code::storeWhere(const Reg& mask, const Reg& value, const Reg& pointer) {
  if (pointer.lanes == 1 && mask.is(1)) return store(value, pointer);
  const std::string name =
      format("llvm.masked.{}.{}.{}", pointer.lanes == 1 ? "store" : "scatter", mangle(value), mangle(pointer));
  call(name, {value, pointer, i32(bitWidth(value.kind) / 8), spread(mask, value.lanes)});
}

void Code::storeBypassingCaches(const Reg& value, const Reg& pointer) {
  emit(format("store {}, {}, align 64, !nontemporal !{{i32 1}}", value.typed(), pointer.typed()));
}

void Code::prefetch(const Reg& pointer) { call("llvm.prefetch.p0", {pointer, i32(0), i32(2), i32(1)}); }

Reg Code::stackSpace(int bytes) {
  Reg slot = reserve(Kind::Pointer);
  slots_ += format("  {} = alloca [{} x i8], align 16\n", slot.name, bytes);
  return slot;
}

Variable Code::variable(const Reg& initial) {
  const Reg slot = reserve(Kind::Pointer);
  slots_ += format("  {} = alloca {}\n", slot.name, initial.type());
  store(initial, slot);
  return {slot, initial.kind, initial.lanes};
}

Code::BlockIndex Code::addBlock() {
  blocks_.emplace_back();
  return blocks_.size() - 1;
}

void Code::jump(BlockIndex to) { blocks_[current_].exit = format("br label %b{}", to); }

void Code::branch(const Reg& condition, BlockIndex ifTrue, BlockIndex ifFalse) {
  blocks_[current_].exit = format("br {}, label %b{}, label %b{}", condition.typed(), ifTrue, ifFalse);
}

void Code::when(const Reg& condition, const Body& then, const Body& otherwise) {
  if (condition.known) {
    if (const Body& taken = condition.is(0) ? otherwise : then) taken();
    return;
  }
  const BlockIndex first = addBlock();
  const BlockIndex after = addBlock();
  const BlockIndex second = otherwise ? addBlock() : after;
  branch(condition, first, second);
  for (const auto& [block, body] : {std::pair(first, &then), std::pair(second, &otherwise)}) {
    if (!*body) continue;
    current_ = block;
    (*body)();
    jump(after);
  }
  current_ = after;
}

void Code::repeatWhile(const std::function<Reg()>& condition, const Body& body) {
  const BlockIndex head = addBlock();
  const BlockIndex inside = addBlock();
  const BlockIndex after = addBlock();
  jump(head);
  current_ = head;
  branch(condition(), inside, after);
  current_ = inside;
  body();
  jump(head);
  current_ = after;
}

Reg Code::loop(const Reg& begin, const Reg& end, int64_t step, const std::function<void(const Reg&)>& body) {
  if (const auto bounds = constants(begin, end); bounds && bounds->second - bounds->first <= step) {
    if (bounds->second <= bounds->first) return begin;
    body(begin);
    return add(begin, step);
  }
  // The test is at the bottom, as LLVM's code generator likes it.
  const Variable counter = variable(begin);
  when(less(begin, end), [&] {
    const BlockIndex top = addBlock();
    const BlockIndex after = addBlock();
    jump(top);
    current_ = top;
    const Reg index = get(counter);
    body(index);
    const Reg next = binary("add nsw", index, step);
    set(counter, next);
    branch(less(next, end), top, after);
    current_ = after;
  });
  if (const auto bounds = constants(begin, end))
    return bounds->second + (step - (bounds->second - bounds->first) % step) % step;
  return get(counter);
}

void Code::leave() { current_ = addBlock(); }

void Code::within(BlockIndex block, const Body& body) {
  const BlockIndex resume = std::exchange(current_, block);
  body();
  DESPINA_CHECK(current_ == block);
  current_ = resume;
}

}  // namespace despina::cpu

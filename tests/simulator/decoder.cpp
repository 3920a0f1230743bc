#include "decoder.h"

#include <algorithm>
#include <charconv>

#include "fault.h"

namespace sim {

using Form = Operand::Form;
using Role = Symbol::Role;

Decoder::Decoder(Program& program, const Statement& statement, Instruction& instruction)
    : program_(program), statement_(statement), instruction_(instruction) {
  std::string_view rest = statement.opcode;
  opcode_ = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(opcode_.size()); !rest.empty(); rest.remove_prefix(modifiers_.back().size() + 1)) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
  }
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  int position = 0;
  for (const std::string_view choice : choices) {
    if (take(choice)) return position;
    ++position;
  }
  return -1;
}

std::optional<std::string_view> Decoder::takePrefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier.substr(prefix.size());
  }
  return std::nullopt;
}

void Decoder::ignore(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) take(modifier);
}

void Decoder::ignoreOrdering() {
  ignore({"weak", "relaxed", "acquire", "release", "acq_rel", "sc", "cta", "cluster", "gpu", "sys"});
}

void Decoder::ignoreCacheHints() {
  ignore({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"});
  while (takePrefixed("L1::") || takePrefixed("L2::")) continue;
}

bool Decoder::hasFloatType() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(),
                     [](std::string_view modifier) { return parseType(modifier).value_or(Type{}).isFloat(); });
}

Type Decoder::takeType() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = parseType(modifier); type && take(modifier)) return *type;
  }
  fail("unknown instruction: it lacks a type that the simulator knows");
}

Space Decoder::takeSpace() {
  if (take("global") || take("const")) return Space::Global;
  if (takePrefixed("shared")) return Space::Shared;
  if (takePrefixed("param")) return Space::Param;
  return take("local") ? Space::Local : Space::Generic;
}

Rounding Decoder::takeRounding() {
  return static_cast<Rounding>(std::max(0, takeOneOf({"rn", "rz", "rm", "rp", "rna"})));
}

int Decoder::takeVectorLength() { return 1 << (1 + takeOneOf({"v2", "v4", "v8"})); }

const Operand& Decoder::operand(size_t index) const {
  if (index >= operandCount()) fail("too few operands");
  return statement_.operands[index];
}

uint64_t Decoder::immediate(size_t index) const {
  if (operand(index).form != Form::Integer) fail("operand %zu must be an integer literal", index + 1);
  return operand(index).value;
}

Slot Decoder::constant(uint64_t value) {
  const auto [found, isNew] = program_.constants.try_emplace(value);
  if (isNew) found->second = newSlot();
  return found->second;
}

const Symbol* Decoder::find(std::string_view name) {
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  uint64_t number = UINT64_MAX;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  for (Scope* scope = statement_.scope; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->symbols.find(name); found != scope->symbols.end()) return &found->second;
    const auto range = scope->registerRanges.find(prefix);
    if (range != scope->registerRanges.end() && number < range->second.value) {
      return &(scope->symbols[name] = {Role::Register, newSlot(), Space::Generic, range->second.size});
    }
  }
  return nullptr;
}

bool Decoder::isPredicate(const Operand& operand) {
  const Symbol* symbol = find(operand.name);
  return symbol != nullptr && symbol->role == Role::Register && symbol->size == 0;
}

uint64_t Decoder::addressOf(const Symbol& variable) const {
  return variable.role == Role::DynamicShared ? syntax().dynamicSharedStart : variable.value;
}

Slot Decoder::source(const Operand& operand, Type type) {
  if (operand.form == Form::Integer) return constant(operand.value);
  if (operand.form == Form::Real) return constant(encodeFloat(operand.real, type.bits == 64 ? Kind::F64 : Kind::F32));
  if (operand.form == Form::List && operand.items.size() == 1) return source(operand.items[0], type);
  if (operand.form != Form::Name) fail("expected a register or a constant");
  const Symbol* symbol = find(operand.name);
  if (symbol == nullptr) {  // an undeclared name is caught when special registers are given their values
    const auto [found, isNew] = program_.specialRegisters.try_emplace(operand.name);
    if (isNew) found->second = newSlot();
    return found->second;
  }
  if (symbol->role != Role::Register) return constant(addressOf(*symbol) + operand.value);
  return instruction_.reads.emplace_back(symbol->value);
}

Slot Decoder::target(const Operand& operand) {
  if (operand.name == "_") return newSlot();
  if (operand.form == Form::List && operand.items.size() == 1) return target(operand.items[0]);
  const Symbol* symbol = find(operand.name);
  if (symbol == nullptr || symbol->role != Role::Register) {
    fail("'%s' is not a declared register", std::string(operand.name).c_str());
  }
  return instruction_.writes.emplace_back(symbol->value);
}

std::vector<Slot> Decoder::sources(const Operand& operand, Type type) {
  if (operand.form != Form::List) return {source(operand, type)};
  std::vector<Slot> slots;
  slots.reserve(operand.items.size());
  for (const Operand& item : operand.items) slots.push_back(source(item, type));
  return slots;
}

std::vector<Slot> Decoder::targets(const Operand& operand) {
  if (operand.form != Form::List) return {target(operand)};
  std::vector<Slot> slots;
  slots.reserve(operand.items.size());
  for (const Operand& item : operand.items) slots.push_back(target(item));
  return slots;
}

Address Decoder::address(size_t index, Space space) {
  if (operand(index).form != Form::Address) fail("operand %zu must be an address in brackets", index + 1);
  const Operand& base = operand(index).items.at(0);
  const Symbol* symbol = base.form == Form::Name ? find(base.name) : nullptr;
  if (symbol == nullptr) return {space, source(base), 0};
  if (symbol->role == Role::Register) return {space, source(base), base.value};
  return {symbol->space, source(base), 0};
}

}  // namespace sim

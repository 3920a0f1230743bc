#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "numbers.h"
#include "program.h"

namespace sim {

/// `[base + offset]` in a state space.
struct Address {
  Space space = Space::Generic;
  Slot base = 0;
  uint64_t offset = 0;
};

/// Reads one statement for the function that decodes its opcode. A modifier that nobody takes makes the instruction
/// unknown, so nothing is ignored by accident.
class Decoder {
 public:
  Decoder(Program& program, const Statement& statement, Instruction& instruction);

  const Syntax& syntax() const { return program_.syntax; }
  const Statement& statement() const { return statement_; }
  Instruction& instruction() { return instruction_; }
  std::string_view opcode() const { return opcode_; }
  bool isFullyRead() const { return modifiers_.empty(); }

  bool take(std::string_view modifier);
  /// The position in `choices` of the one that is present, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  /// What follows `prefix` in the first modifier that starts with it.
  std::optional<std::string_view> takePrefixed(std::string_view prefix);
  void ignore(std::initializer_list<std::string_view> modifiers);
  void ignoreOrdering();
  void ignoreCacheHints();
  bool hasFloatType() const;
  Type takeType();
  Space takeSpace();
  Rounding takeRounding();
  int takeVectorLength();

  size_t operandCount() const { return statement_.operands.size(); }
  const Operand& operand(size_t index) const;
  uint64_t immediate(size_t index) const;
  Slot constant(uint64_t value);

  /// `type` says how a decimal literal is meant.
  Slot source(const Operand& operand, Type type = {});
  Slot source(size_t index, Type type = {}) { return source(operand(index), type); }
  Slot target(const Operand& operand);
  Slot target(size_t index) { return target(operand(index)); }
  /// These take a list, or a single operand as a list of one.
  std::vector<Slot> sources(const Operand& operand, Type type = {});
  std::vector<Slot> targets(const Operand& operand);
  Address address(size_t index, Space space);
  bool isPredicate(const Operand& operand);
  const Symbol* find(std::string_view name);

 private:
  Slot newSlot() { return program_.syntax.registerCount++; }
  uint64_t addressOf(const Symbol& variable) const;

  Program& program_;
  const Statement& statement_;
  Instruction& instruction_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
};

using Decode = Action (*)(Decoder&);
using DecoderTable = std::unordered_map<std::string_view, Decode>;

// Each file under instructions/ offers one family. An opcode in both of the first two is told apart by its type.
DecoderTable floatInstructions();
DecoderTable integerInstructions();
DecoderTable moveInstructions();
DecoderTable memoryInstructions();
DecoderTable controlInstructions();
DecoderTable warpInstructions();
DecoderTable barrierInstructions();
DecoderTable copyInstructions();
DecoderTable tensorMapInstructions();
DecoderTable matrixInstructions();
DecoderTable tensorMemoryInstructions();

}  // namespace sim

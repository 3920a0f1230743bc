#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "syntax.h"

namespace amdsim {

class Wave;

using Action = std::function<void(Wave&)>;

struct Instruction {
  std::string text;
  u64 address = 0;
  u64 nextAddress = 0;
  Action action;
  /// The registers that it touches as it issues, and those that a load fills later. Scalar ones come first in this
  /// numbering, and then vector ones.
  std::vector<uint16_t> touched;
  std::vector<uint16_t> loaded;
  u64 executions = 0;
  Instruction* successor = nullptr;  ///< the last one that followed it
};

Instruction decode(std::span<const std::byte> code, const Descriptor& descriptor);

/// By mnemonic, what turns an instruction into its action. It runs once, and takes the modifiers that it knows.
using Opcodes = std::unordered_map<std::string, std::function<Action(Syntax&)>>;

/// For an opcode with no modifiers.
void addSimple(Opcodes& opcodes, const std::string& name, void (*perform)(Wave&, const std::vector<Operand>&));

void addControlOpcodes(Opcodes& opcodes);
void addScalarOpcodes(Opcodes& opcodes);
void addVectorOpcodes(Opcodes& opcodes);
void addLaneOpcodes(Opcodes& opcodes);
void addMemoryOpcodes(Opcodes& opcodes);
void addMatrixOpcodes(Opcodes& opcodes);

}  // namespace amdsim

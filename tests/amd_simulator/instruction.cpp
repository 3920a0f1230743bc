#include "instruction.h"

#include <cstring>

#include "fault.h"
#include "llvm_tools.h"

namespace amdsim {
namespace {

Opcodes allOpcodes() {
  Opcodes opcodes;
  addControlOpcodes(opcodes);
  addScalarOpcodes(opcodes);
  addVectorOpcodes(opcodes);
  addLaneOpcodes(opcodes);
  addMemoryOpcodes(opcodes);
  addMatrixOpcodes(opcodes);
  return opcodes;
}

void listRegisters(const Syntax& syntax, Instruction& instruction) {
  for (size_t index = 0; index < syntax.operands.size(); ++index) {
    const Operand& operand = syntax.operands[index];
    auto& list = index < syntax.loadedOperands ? instruction.loaded : instruction.touched;
    const int first = operand.first + (operand.isVector() ? kScalarRegisters : 0);
    for (int offset = 0; offset < operand.count; ++offset) list.push_back(first + offset);
  }
}

}  // namespace

void addSimple(Opcodes& opcodes, const std::string& name, void (*perform)(Wave&, const std::vector<Operand>&)) {
  opcodes[name] = [perform](Syntax& syntax) -> Action {
    return [perform, operands = syntax.operands](Wave& wave) { perform(wave, operands); };
  };
}

Instruction decode(std::span<const std::byte> code, const Descriptor& descriptor) {
  static const auto* const kOpcodes = new Opcodes(allOpcodes());  // never destroyed: kernels may run during exit
  u32 word = 0;
  std::memcpy(&word, code.data(), sizeof word);
  const auto [text, size] = disassemble(code);
  if (size == 0) sim::fail("0x%08x starts no instruction of gfx942", word);
  const auto address = reinterpret_cast<u64>(code.data());
  Instruction instruction{text, address, address + size};
  try {
    Syntax syntax(text, descriptor);
    syntax.word = word;
    syntax.nextAddress = instruction.nextAddress;
    const auto opcode = kOpcodes->find(syntax.mnemonic);
    if (opcode == kOpcodes->end()) sim::fail("unknown opcode %s", syntax.mnemonic.c_str());
    instruction.action = opcode->second(syntax);
    syntax.requireAllTaken();
    listRegisters(syntax, instruction);
  } catch (const sim::Fault& fault) {
    instruction.action = [fault](Wave&) { throw fault; };  // so that it is reported like any other
  }
  return instruction;
}

}  // namespace amdsim

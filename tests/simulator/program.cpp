#include "program.h"

#include "availability.h"
#include "decoder.h"
#include "fault.h"
#include "global_memory.h"

namespace sim {
namespace {

DecoderTable otherInstructions() {
  DecoderTable table;
  for (const auto family :
       {integerInstructions, moveInstructions, memoryInstructions, controlInstructions, warpInstructions,
        barrierInstructions, copyInstructions, tensorMapInstructions, matrixInstructions, tensorMemoryInstructions}) {
    table.merge(family());
  }
  return table;
}

Decode findDecoder(const Decoder& decoder) {
  static const DecoderTable kFloat = floatInstructions();
  static const DecoderTable kOther = otherInstructions();
  const DecoderTable& table = decoder.hasFloatType() && kFloat.contains(decoder.opcode()) ? kFloat : kOther;
  const auto found = table.find(decoder.opcode());
  if (found == table.end()) fail("unknown instruction");
  return found->second;
}

Instruction decode(Program& program, const Statement& statement) {
  requireAvailable(statement.opcode, program.syntax);
  Instruction instruction;
  instruction.line = statement.line;
  Decoder decoder(program, statement, instruction);
  instruction.action = findDecoder(decoder)(decoder);
  if (!decoder.isFullyRead()) fail("unknown instruction: one of its modifiers is not simulated");
  if (!statement.guard.name.empty()) {
    instruction.guarded = true;
    instruction.guardNegated = statement.guard.negated;
    instruction.guard = decoder.source(statement.guard);
  }
  return instruction;
}

}  // namespace

Program::Program(std::string text) {
  syntax.text = std::move(text);
  parse(syntax);
  instructions.reserve(syntax.statements.size());
  for (const Statement& statement : syntax.statements) {
    try {
      instructions.push_back(decode(*this, statement));
    } catch (const std::exception& error) {
      throw Fault(error.what() + ("\n  at " + syntax.quote(statement.line)), Status::InvalidPtx);
    }
  }
  syntax.statements = {};
  for (const auto& global : syntax.globals) registerMemory(global.data(), global.size());
}

Program::~Program() {
  for (const auto& global : syntax.globals) forgetMemory(global.data());
}

}  // namespace sim

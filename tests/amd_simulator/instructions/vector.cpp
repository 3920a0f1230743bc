// The encodings of the vector ALU: from an instruction's text to its steps.

#include "fault.h"
#include "instructions/step.h"

namespace amdsim {
namespace {

/// Before any modifier but `clamp`, and those that are written around an operand.
Step plainStep(const Operation& operation, const Syntax& syntax, bool clamps) {
  Step step{.loop = operation.loop, .format = operation.result, .accepted = operation.accepted};
  auto operand = syntax.operands.begin();
  if (!operation.accepted) step.destination = *operand++;
  if (operation.accepted || operation.result.isFlagged) step.flags = *operand++;
  const size_t given = syntax.operands.end() - operand;
  if (given > operation.sources.size() || given + 1 < operation.sources.size()) sim::fail("unknown form of operands");
  for (const Format format : operation.sources) {
    const Operand implied = format.bits == 1 ? kVccOperand : step.destination;
    step.sources.push_back({operand == syntax.operands.end() ? implied : *operand++, format});
  }
  step.clamps = clamps && operation.result.isFloat;
  if (clamps && !step.clamps) step.loop = operation.saturatingLoop;
  if (step.loop == nullptr) sim::fail("unknown modifier clamp");
  return step;
}

Part takeSdwaPart(Syntax& syntax, const std::string& name) {
  const std::string part = syntax.take(name).value_or("DWORD");
  if (part == "DWORD") return {};
  const uint8_t count = part.starts_with("BYTE") ? 8 : 16;
  return {static_cast<uint8_t>(count * (part.back() - '0')), count};
}

void takeSdwa(Syntax& syntax, Step& step) {
  step.sources[0].part = takeSdwaPart(syntax, "src0_sel");
  if (step.sources.size() > 1) step.sources[1].part = takeSdwaPart(syntax, "src1_sel");
  step.part = takeSdwaPart(syntax, "dst_sel");
  const std::string rest = syntax.take("dst_unused").value_or("");
  if (rest == "UNUSED_SEXT") step.rest = Step::Rest::SignExtended;
  if (rest == "UNUSED_PRESERVE") step.rest = Step::Rest::Kept;
}

/// Opcodes that exist only as VOP3 choose halves with `op_sel`, and keep the half that they do not write. Older ones
/// zero it.
void takeHalves(Syntax& syntax, Step& step) {
  const bool isNarrow =
      std::ranges::any_of(step.sources, [](const Source& source) { return source.format.bits == 16; });
  if (!isNarrow && step.format.bits != 16) return;
  const u32 selected = syntax.takeList("op_sel");
  for (size_t index = 0; index < step.sources.size(); ++index) {
    if (hasLane(selected, index)) step.sources[index].part = halfPart(true);
  }
  if (step.format.bits != 16) return;
  step.part = halfPart(hasLane(selected, step.sources.size()));
  step.rest = Step::Rest::Kept;
}

/// Under `s_set_gpr_idx_on`, M0 has an index and the operands to which it is added.
Step indexed(Step step, const Wave& wave) {
  const auto shift = [&](Operand& operand, int position) {
    if (!operand.isVector() || bitField(wave.scalars[kM0], 12 + position, 1) == 0) return;
    operand.first += bitField(wave.scalars[kM0], 0, 8);
    if (operand.first + operand.count > wave.vectors.size()) operand.first = 0;  // as hardware reads out of range
  };
  for (size_t index = 0; index < step.sources.size(); ++index) shift(step.sources[index].operand, index);
  shift(step.destination, 3);
  return step;
}

void perform(const Step& step, Wave& wave) {
  Results results;
  step.write(wave, results, step.compute(wave, results));
}

Action actionOf(Step step) {
  return [step = std::move(step)](Wave& wave) {
    if (bitField(wave.mode, mode_bits::kIndexing, 1) != 0) return perform(indexed(step, wave), wave);
    perform(step, wave);
  };
}

Action decodeOrdinary(const Operation& operation, Syntax& syntax) {
  Step step = plainStep(operation, syntax, syntax.takeFlag("clamp"));
  if (step.format.isFloat) step.scale = static_cast<double>(syntax.takeNumber("mul", 1)) / syntax.takeNumber("div", 1);
  step.writesExec = syntax.mnemonic.starts_with("v_cmpx");
  if (syntax.encoding == "_sdwa") takeSdwa(syntax, step);
  if (syntax.encoding == "_dpp") step.laneMap = takeLaneMap(syntax);
  if (syntax.encoding.empty() && syntax.mnemonic.find("_legacy_") == std::string::npos) takeHalves(syntax, step);
  return actionOf(std::move(step));
}

/// One register of a pair. A constant has its value in the low one.
Operand wordOf(Operand operand, bool isHigh) {
  if (operand.count == 0) {
    return isHigh ? Operand{.kind = Operand::Kind::InlineInteger, .integer = operand.integer >> 32} : operand;
  }
  operand.first += isHigh;
  operand.count = 1;
  return operand;
}

Action actionOf(Step low, Step high) {
  return [low = std::move(low), high = std::move(high)](Wave& wave) {
    Results first, second;
    const u64 lanes = low.compute(wave, first);
    high.compute(wave, second);
    low.write(wave, first, lanes);
    high.write(wave, second, lanes);
  };
}

Action decodePacked(const Operation& operation, Syntax& syntax) {
  const Step plain = plainStep(operation, syntax, syntax.takeFlag("clamp"));
  const auto half = [&](bool isHigh, u32 selected, u32 negated) {
    Step step = plain;
    const auto choose = [&](Operand& operand, Part& part, bool high) {
      if (step.format.bits == 32) operand = wordOf(operand, high);
      if (step.format.bits == 16) part = halfPart(high);
    };
    for (size_t index = 0; index < step.sources.size(); ++index) {
      choose(step.sources[index].operand, step.sources[index].part, hasLane(selected, index));
      step.sources[index].operand.negates = hasLane(negated, index);
    }
    choose(step.destination, step.part, isHigh);
    step.rest = Step::Rest::Kept;
    return step;
  };
  return actionOf(half(false, syntax.takeList("op_sel"), syntax.takeList("neg_lo")),
                  half(true, syntax.takeList("op_sel_hi", 0b111), syntax.takeList("neg_hi")));
}

Action decodePackedMove(const Operation& move, Syntax& syntax) {
  const u32 selected = syntax.takeList("op_sel");
  syntax.take("op_sel_hi");  // which it ignores
  const auto half = [&](int index) {
    return Step{.loop = move.loop,
                .format = move.result,
                .sources = {{wordOf(syntax.operands[1 + index], hasLane(selected, index)), move.result}},
                .destination = wordOf(syntax.operands[0], index == 1)};
  };
  return actionOf(half(0), half(1));
}

/// An FMA in f32, where `op_sel_hi` says which sources are halves.
Action decodeMixed(const Operation& fma, Syntax& syntax) {
  Step step = plainStep(fma, syntax, syntax.takeFlag("clamp"));
  const u32 selected = syntax.takeList("op_sel"), halves = syntax.takeList("op_sel_hi");
  for (int index = 0; index < 3; ++index) {
    step.sources[index].widensHalf = hasLane(halves, index);
    if (hasLane(halves, index)) step.sources[index].part = halfPart(hasLane(selected, index));
  }
  if (syntax.mnemonic.ends_with("f16")) {
    step.narrowsToHalf = true;
    step.format = kFormat<f16>;
    step.part = halfPart(syntax.mnemonic == "v_fma_mixhi_f16");
    step.rest = Step::Rest::Kept;
  }
  return actionOf(std::move(step));
}

}  // namespace

Operation& Operations::insert(std::string_view name, std::string_view suffix, std::span<const Format> formats,
                              LaneLoop loop) {
  return byName[std::string(name).append(suffix)] = {formats[0], {formats.begin() + 1, formats.end()}, loop};
}

void addVectorOpcodes(Opcodes& opcodes) {
  Operations operations;
  addIntegerOperations(operations);
  addFloatOperations(operations);
  addConversions(operations);
  // The disassembler never gives the names here that gfx942 lacks, such as `v_pk_sqrt_f64`.
  for (const auto& [name, operation] : operations.byName) {
    opcodes[name] = std::bind_front(decodeOrdinary, operation);
    opcodes["v_pk" + name.substr(1)] = std::bind_front(decodePacked, operation);
    if (operation.accepted) opcodes["v_cmpx" + name.substr(5)] = opcodes[name];
  }
  opcodes["v_pk_mov_b32"] = std::bind_front(decodePackedMove, operations.byName.at("v_mov_b32"));
  for (const char* name : {"v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16"}) {
    opcodes[name] = std::bind_front(decodeMixed, operations.byName.at("v_fma_f32"));
  }
}

}  // namespace amdsim

#include "gpu/thread/instruction.h"

namespace despina::gpu {

bool Instruction::hasEffect() const {
  if (const auto* load = std::get_if<inst::Load>(&operation)) return load->hints.isVolatile;
  return results.empty() || std::holds_alternative<inst::Atomic>(operation) ||
         std::holds_alternative<inst::CompareSwap>(operation);
}

std::vector<Instruction> withoutDeadCode(std::vector<Instruction> instructions, size_t registerCount) {
  std::vector<std::vector<size_t>> writers(registerCount);
  std::vector<size_t> pending;
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (instructions[i].hasEffect()) pending.push_back(i);
    for (const Operand result : instructions[i].results) writers[result.value].push_back(i);
  }
  const auto need = [&](Operand operand) {
    if (operand.isImmediate) return;
    pending.insert(pending.end(), writers[operand.value].begin(), writers[operand.value].end());
    writers[operand.value].clear();
  };
  std::vector<bool> isLive(instructions.size());
  while (!pending.empty()) {
    const size_t i = pending.back();
    pending.pop_back();
    if (isLive[i]) continue;
    isLive[i] = true;
    need(instructions[i].guard);
    for (const Operand input : instructions[i].inputs) need(input);
    // A guard may leave a result as it was.
    for (const Operand result : instructions[i].results) need(result);
  }
  std::vector<Instruction> live;
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (isLive[i]) live.push_back(std::move(instructions[i]));
  }
  return live;
}

}  // namespace despina::gpu

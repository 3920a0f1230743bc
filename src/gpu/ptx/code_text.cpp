// The names of registers, and the finished text. Instructions are text, inline PTX among them, so the registers that
// one uses are found by their names.

#include <algorithm>
#include <array>
#include <charconv>

#include "gpu/ptx/code.h"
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

}  // namespace

std::string toString(Operand operand) {
  const std::string number = std::to_string(operand.value);
  return operand.isImmediate ? number : std::string(kPrefixes[static_cast<size_t>(operand.kind)]) + number;
}

std::string_view toString(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"pred", "b16", "b32", "b64"};
  return kNames[static_cast<size_t>(kind)];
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

// Branches, waits, barriers and modes.

#include <chrono>
#include <utility>

#include "fault.h"
#include "wave.h"

namespace amdsim {
namespace {

using Operands = std::vector<Operand>;

void addBranch(Opcodes& opcodes, const char* name, bool (*isTaken)(const Wave&)) {
  opcodes[name] = [isTaken](Syntax& syntax) -> Action {
    const u64 target = syntax.nextAddress + (4 * i64{static_cast<i16>(syntax.word)});
    return [isTaken, target](Wave& wave) {
      if (isTaken(wave)) wave.pc = target;
    };
  };
}

void waitFor(Wave& wave, u32 vectorMemory, u32 others) {
  wave.scoreboard.wait(Queue::VectorMemory, vectorMemory);
  wave.scoreboard.wait(Queue::Lds, others);
  wave.scoreboard.wait(Queue::ScalarMemory, others);
}

/// A field with all its bits set still holds, because a wave stalls rather than let a counter overflow.
Action decodeWait(Syntax& syntax) {
  syntax.takeAll();
  const u32 word = syntax.word;
  return [word](Wave& wave) { waitFor(wave, bitField(word, 0, 4) | bitField(word, 14, 2) << 4, bitField(word, 8, 4)); };
}

Action decodeHardwareRegister(Syntax& syntax) {
  constexpr u32 kModeRegister = 1, kHardwareId = 4, kDieId = 20;
  syntax.takeAll();
  const u32 which = bitField(syntax.word, 0, 6);
  const int first = bitField(syntax.word, 6, 5), count = bitField(syntax.word, 11, 5) + 1;
  const Operand operand = syntax.operands.back();
  const bool reads = syntax.mnemonic == "s_getreg_b32";
  // Every wave seems to run on the first compute unit.
  if (reads && (which == kHardwareId || which == kDieId)) return [=](Wave& wave) { wave.write(operand, 0); };
  if (which != kModeRegister) sim::fail("unknown hardware register");
  if (reads) {
    return [=](Wave& wave) { wave.write(operand, bitField(wave.mode, first, count)); };
  }
  return [=](Wave& wave) {
    const u32 mask = bitField(kAllLanes, 0, count) << first;
    wave.mode = (wave.mode & ~mask) | (wave.read(operand, kFormat<u32>) << first & mask);
  };
}

Action decodeIndexingOn(Syntax& syntax) {
  syntax.takeAll();
  return [index = syntax.operands[0], operands = bitField(syntax.word, 8, 4)](Wave& wave) {
    wave.scalars[kM0] = (wave.scalars[kM0] & ~0xf0ffU) | operands << 12 | (wave.read(index, kFormat<u32>) & 0xff);
    wave.mode |= 1 << mode_bits::kIndexing;
  };
}

}  // namespace

void addControlOpcodes(Opcodes& opcodes) {
  addBranch(opcodes, "s_branch", [](const Wave&) { return true; });
  addBranch(opcodes, "s_cbranch_scc0", [](const Wave& wave) { return !wave.scc; });
  addBranch(opcodes, "s_cbranch_scc1", [](const Wave& wave) { return wave.scc; });
  addBranch(opcodes, "s_cbranch_vccz", [](const Wave& wave) { return wave.pair(kVcc) == 0; });
  addBranch(opcodes, "s_cbranch_vccnz", [](const Wave& wave) { return wave.pair(kVcc) != 0; });
  addBranch(opcodes, "s_cbranch_execz", [](const Wave& wave) { return wave.exec() == 0; });
  addBranch(opcodes, "s_cbranch_execnz", [](const Wave& wave) { return wave.exec() != 0; });
  addSimple(opcodes, "s_getpc_b64", [](Wave& wave, const Operands& operands) { wave.write(operands[0], wave.pc); });
  addSimple(opcodes, "s_setpc_b64",
            [](Wave& wave, const Operands& operands) { wave.pc = wave.pair(operands[0].first); });
  addSimple(opcodes, "s_swappc_b64", [](Wave& wave, const Operands& operands) {
    wave.write(operands[0], std::exchange(wave.pc, wave.pair(operands[1].first)));
  });
  addSimple(opcodes, "s_barrier", [](Wave& wave, const Operands&) { wave.state = Wave::State::AtBarrier; });
  addSimple(opcodes, "s_endpgm", [](Wave& wave, const Operands&) {
    waitFor(wave, 0, 0);
    wave.state = Wave::State::Ended;
  });
  addSimple(opcodes, "s_trap", [](Wave&, const Operands&) { sim::fail("the kernel ran into a trap"); });
  for (const char* name : {"s_nop", "v_nop", "s_sleep", "s_wakeup", "s_setprio", "s_icache_inv"}) {
    addSimple(opcodes, name, [](Wave&, const Operands&) {});
  }
  opcodes["s_waitcnt"] = decodeWait;
  opcodes["s_getreg_b32"] = opcodes["s_setreg_b32"] = opcodes["s_setreg_imm32_b32"] = decodeHardwareRegister;
  opcodes["s_set_gpr_idx_on"] = decodeIndexingOn;
  addSimple(opcodes, "s_set_gpr_idx_off",
            [](Wave& wave, const Operands&) { wave.mode &= ~(1 << mode_bits::kIndexing); });
  opcodes["s_memtime"] = opcodes["s_memrealtime"] = [](Syntax& syntax) -> Action {
    syntax.loadedOperands = 1;
    return [result = syntax.operands[0]](Wave& wave) {
      wave.issue(Queue::ScalarMemory);
      wave.write(result, std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(10));
    };
  };
}

}  // namespace amdsim

// What moves values between lanes.

#include "fault.h"
#include "instructions/step.h"

namespace amdsim {
namespace {

/// The lane that `lane` reads, or -1. A row is 16 lanes.
using DppRule = int (*)(int lane, int amount);

int inRowOf(int lane, int column) { return column >= 0 && column < 16 ? (lane & ~15) + column : -1; }

constexpr std::pair<const char*, DppRule> kDppRules[] = {
    {"quad_perm", [](int lane, int order) { return (lane & ~3) | (order >> 2 * (lane % 4) & 3); }},
    {"row_shl", [](int lane, int amount) { return inRowOf(lane, (lane % 16) + amount); }},
    {"row_shr", [](int lane, int amount) { return inRowOf(lane, (lane % 16) - amount); }},
    {"row_ror", [](int lane, int amount) { return inRowOf(lane, (lane - amount) & 15); }},
    {"row_mirror", [](int lane, int) { return lane ^ 15; }},
    {"row_half_mirror", [](int lane, int) { return lane ^ 7; }},
    {"row_bcast", [](int lane, int last) { return (lane & ~last) - 1; }},
    {"row_newbcast", [](int lane, int column) { return inRowOf(lane, column); }},
    {"wave_shl", [](int lane, int) { return lane + 1 < kLanes ? lane + 1 : -1; }},
    {"wave_shr", [](int lane, int) { return lane - 1; }},
    {"wave_rol", [](int lane, int) { return (lane + 1) % kLanes; }},
    {"wave_ror", [](int lane, int) { return (lane + kLanes - 1) % kLanes; }},
};

u32 readLane(const Wave& wave, const Operand& operand, int lane) {
  return operand.isVector() ? wave.vectors[operand.first][lane] : wave.read(operand, kFormat<u32>);
}

/// An inactive lane gives zero.
template <typename From>
void gather(Wave& wave, const Operand& destination, const Operand& data, From from) {
  Lanes values{};
  forEachLane(wave.exec(), [&](int lane) {
    const int source = from(lane);
    if (hasLane(wave.exec(), source)) values[lane] = wave.vectors[data.first][source];
  });
  wave.writeLanes(destination.first, values, wave.exec());
}

Action decodeSwizzle(Syntax& syntax) {
  syntax.take("offset");
  syntax.loadedOperands = 1;
  const u32 pattern = bitField(syntax.word, 0, 16);
  if (pattern >= 0xc000) sim::fail("unknown modifier: a swizzle that rotates, or is for an FFT");
  return [pattern, operands = syntax.operands](Wave& wave) {
    wave.issue(Queue::Lds);
    gather(wave, operands[0], operands[1], [&](u32 lane) {
      if (pattern >= 0x8000) return (lane & ~3) | bitField(pattern, 2 * (lane % 4), 2);
      return (lane & 32) | (((lane & bitField(pattern, 0, 5)) | bitField(pattern, 5, 5)) ^ bitField(pattern, 10, 5));
    });
  };
}

Action decodePermute(Syntax& syntax) {
  syntax.loadedOperands = 1;
  const u32 offset = syntax.takeNumber("offset");
  return [offset, pulls = syntax.mnemonic == "ds_bpermute_b32", operands = syntax.operands](Wave& wave) {
    wave.issue(Queue::Lds);
    const auto partner = [&](int lane) { return (readLane(wave, operands[1], lane) + offset) / 4 % kLanes; };
    if (pulls) return gather(wave, operands[0], operands[2], partner);
    Lanes values{};
    forEachLane(wave.exec(), [&](int lane) { values[partner(lane)] = readLane(wave, operands[2], lane); });
    wave.writeLanes(operands[0].first, values, wave.exec());
  };
}

void countLanesBelow(Wave& wave, const std::vector<Operand>& operands, int firstLane) {
  forEachLane(wave.exec(), [&](int lane) {
    const u64 mask = u64{readLane(wave, operands[1], lane)} << firstLane;
    wave.vectors[operands[0].first][lane] =
        std::popcount(mask & ((u64{1} << lane) - 1)) + readLane(wave, operands[2], lane);
  });
}

}  // namespace

LaneMap takeLaneMap(Syntax& syntax) {
  LaneMap map{.enabled = 0, .readsZero = syntax.takeFlag("bound_ctrl")};
  const u32 rows = syntax.takeNumber("row_mask"), banks = syntax.takeNumber("bank_mask");
  for (const auto& [name, rule] : kDppRules) {
    if (!syntax.has(name)) continue;
    const int amount =
        rule == kDppRules[0].second ? syntax.takeList(name, 0, 2) : std::atoi(syntax.take(name)->c_str());
    for (int lane = 0; lane < kLanes; ++lane) {
      map.from[lane] = rule(lane, amount);
      map.enabled |= u64{hasLane(rows, lane / 16) && hasLane(banks, lane / 4 % 4)} << lane;
    }
  }
  return map;
}

void addLaneOpcodes(Opcodes& opcodes) {
  addSimple(opcodes, "v_readfirstlane_b32", [](Wave& wave, const std::vector<Operand>& operands) {
    wave.write(operands[0], readLane(wave, operands[1], std::countr_zero(wave.exec()) % kLanes));
  });
  addSimple(opcodes, "v_readlane_b32", [](Wave& wave, const std::vector<Operand>& operands) {
    wave.write(operands[0], readLane(wave, operands[1], readLane(wave, operands[2], 0) % kLanes));
  });
  addSimple(opcodes, "v_writelane_b32", [](Wave& wave, const std::vector<Operand>& operands) {
    wave.vectors[operands[0].first][readLane(wave, operands[2], 0) % kLanes] = readLane(wave, operands[1], 0);
  });
  addSimple(opcodes, "v_swap_b32", [](Wave& wave, const std::vector<Operand>& operands) {
    Lanes &a = wave.vectors[operands[0].first], &b = wave.vectors[operands[1].first];
    forEachLane(wave.exec(), [&](int lane) { std::swap(a[lane], b[lane]); });
  });
  addSimple(opcodes, "v_mbcnt_lo_u32_b32",
            [](Wave& wave, const auto& operands) { countLanesBelow(wave, operands, 0); });
  addSimple(opcodes, "v_mbcnt_hi_u32_b32",
            [](Wave& wave, const auto& operands) { countLanesBelow(wave, operands, 32); });
  opcodes["ds_swizzle_b32"] = decodeSwizzle;
  opcodes["ds_permute_b32"] = opcodes["ds_bpermute_b32"] = decodePermute;
}

}  // namespace amdsim

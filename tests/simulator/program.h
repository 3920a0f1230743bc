#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "syntax.h"

namespace sim {

class Warp;

/// One bit for each lane of a warp.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

/// The index of a register. Constants and special registers have slots too, so all operands are read alike.
using Slot = uint32_t;

/// Carries out an instruction for the lanes whose guard holds, of which there is at least one.
using Action = std::function<void(Warp&, Mask)>;

struct Instruction {
  /// How the instruction may treat the registers of a wgmma in flight.
  enum class InFlight : uint8_t { Forbidden, Renames, Chains };

  Action action;
  int line = 0;
  bool guarded = false;
  bool guardNegated = false;
  InFlight inFlight = InFlight::Forbidden;
  Slot guard = 0;
  std::vector<Slot> reads;
  std::vector<Slot> writes;
};

/// A module, decoded once. Instructions are numbered as its statements are.
struct Program {
  explicit Program(std::string text);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  Syntax syntax;
  std::vector<Instruction> instructions;
  std::unordered_map<uint64_t, Slot> constants;
  std::unordered_map<std::string_view, Slot> specialRegisters;
};

}  // namespace sim

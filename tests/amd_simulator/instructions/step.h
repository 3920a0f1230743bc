#pragma once

// One operation of the vector ALU with all that modifies it. A packed instruction is two of them.

#include "instructions/operation.h"

namespace amdsim {

/// The bits of a register that SDWA or `op_sel` selects.
struct Part {
  uint8_t first = 0;
  uint8_t count = 32;
};

inline Part halfPart(bool isHigh) { return {static_cast<uint8_t>(isHigh ? 16 : 0), 16}; }

struct Source {
  Operand operand;
  Format format;
  Part part;
  bool widensHalf = false;
};

/// DPP: where each lane finds its first source.
struct LaneMap {
  std::array<int8_t, kLanes> from;  ///< negative if there is no such lane
  u64 enabled;                      ///< by the masks of rows and banks
  bool readsZero;                   ///< a lane with no active source reads 0, and is not disabled
};

/// Takes the DPP modifiers.
LaneMap takeLaneMap(Syntax& syntax);

struct Step {
  /// What becomes of the rest of a register when a part is written.
  enum class Rest : uint8_t { Zeroed, SignExtended, Kept };

  /// Returns the lanes that are to be written.
  u64 compute(const Wave& wave, Results& results) const;
  void write(Wave& wave, Results& results, u64 lanes) const;

  LaneLoop loop;
  Format format;
  std::vector<Source> sources;
  std::optional<LaneMap> laneMap;
  double scale = 1;  ///< `omod`
  bool clamps = false;
  bool narrowsToHalf = false;
  Operand destination;
  Part part;
  Rest rest = Rest::Zeroed;
  Operand flags;  ///< where the mask of a comparison or of carries goes
  std::optional<u32> accepted;
  bool writesExec = false;
};

}  // namespace amdsim

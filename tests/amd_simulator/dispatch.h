#pragma once

#include <vector>

#include "launch.h"
#include "wave.h"

namespace amdsim {

/// What the runtime and the command processor prepare for a launch: the arguments, HSA's dispatch packet, and the
/// first values of each wave's registers.
class Dispatch {
 public:
  explicit Dispatch(const Launch& launch);
  ~Dispatch();

  void start(Wave& wave, Extents block) const;

 private:
  const Launch& launch_;
  std::vector<u32> arguments_;
  std::array<u32, 16> packet_{};
};

}  // namespace amdsim

#include "availability.h"

#include <climits>

#include "fault.h"

namespace sim {
namespace {

/// The instructions that start with `start` and hold `part`, and the targets that have them.
struct Availability {
  std::string_view start;
  std::string_view part;
  int first;
  /// Unless 0, the target must also be a specific one, as sm_90a is, and no later than this.
  int lastSpecific = 0;
};

/// From the notes on each instruction in the PTX manual.
constexpr Availability kAvailabilities[] = {
    {"", ".bf16", 80},
    {"", ".tf32", 80},
    {"", ".NaN", 80},
    {"", ".L2::cache_hint", 80},
    {"", ".L2::256B", 80},
    {"createpolicy", "", 80},
    {"cp.async", "", 80},
    {"cvt.", ".f16x2.f32", 80},
    {"cvt.", ".relu", 80},
    {"max.", ".f16", 80},
    {"min.", ".f16", 80},
    {"mbarrier", "", 80},
    {"mma.", ".m16n8k16", 80},
    {"mma.", ".m16n8k32", 80},
    {"mma.", ".f64", 80},
    {"redux", "", 80},
    {"", ".e4m3", 89},
    {"", ".e5m2", 89},
    {"", "cluster", 90},
    {"add.", ".bf16", 90},
    {"sub.", ".bf16", 90},
    {"mul.", ".bf16", 90},
    {"setp.", ".bf16", 90},
    {"atom.", ".bf16", 90},
    {"atom.", ".v", 90},
    {"red.", ".bf16", 90},
    {"red.", ".v", 90},
    {"cp.async.bulk", "", 90},
    {"cp.reduce", "", 90},
    {"elect", "", 90},
    {"fence.proxy.async", "", 90},
    {"mbarrier", "_tx", 90},
    {"mbarrier.try_wait", "", 90},
    {"stmatrix", "", 90},
    {"setmaxnreg", "", 90, INT_MAX},
    {"tensormap.replace", "", 90, INT_MAX},
    {"wgmma", "", 90, 90},
    {"", ".f32x2", 100},
    {"cvt.", ".e2m1", 100, INT_MAX},
    {"cvt.", ".ue8m0", 100, INT_MAX},
    {"tcgen05", "", 100, 110},
    {"mma.", ".kind::", 120, 121},
};

}  // namespace

void requireAvailable(std::string_view opcode, const Syntax& syntax) {
  for (const auto& [start, part, first, lastSpecific] : kAvailabilities) {
    const bool isAvailable =
        syntax.target >= first && (lastSpecific == 0 || (syntax.isTargetSpecific && syntax.target <= lastSpecific));
    if (!isAvailable && opcode.starts_with(start) && opcode.find(part) != std::string_view::npos)
      fail("sm_%d%s lacks this instruction", syntax.target, syntax.isTargetSpecific ? "a" : "");
  }
}

}  // namespace sim

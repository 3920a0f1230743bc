#include "gpu/fusion_target.h"

#include <algorithm>

#include "gpu/analysis/tensor_cores.h"
#include "gpu/target.h"

namespace despina::gpu {

using namespace ir;

namespace {

bool isOnTensorCores(const Function& fn, const Op& dot) {
  // As `legalize` will have it.
  const DType sum = fn.dtype(dot.result());
  const bool hasNarrowSum = isFloat(sum) && bitWidth(sum) == 16 && byteSize(fn.dtype(dot.lhs())) == 2;
  const Shape& shape = fn.shape(dot.result());
  return shape.size() == 2 && (fitsMma(fn, dot) || (hasNarrowSum && shape[0] >= kMmaRows && shape[1] >= kMmaColumns &&
                                                    fn.shape(dot.lhs())[1] * 2 >= kDepthBytes));
}

/// `mma.sync` and `wgmma` add the same products in the same steps. But only the latter takes fp8, and tf32x3 has a form
/// for each.
bool roundsAlikeWhenLarger(const Function& fn, const Op& dot) {
  const DType type = fn.dtype(dot.lhs());
  const bool isFp8 = isFloat(type) && bitWidth(type) == 8;
  if (isFp8 || isTf32x3(fn, dot)) return fitsWgmma(fn, dot, 0);
  return isOnTensorCores(fn, dot);
}

}  // namespace

std::optional<passes::FusionTarget> fusionTargetFor(const Options& options, int multiprocessors) {
  const TargetInfo& target = options.target;
  if (!target.hasWgmma || options.cooperative || options.standalone || options.maxRegisters > 0 || options.stages < 2)
    return std::nullopt;
  // Two warpgroups, whose threads hold 128 sums each, and four stages.
  return passes::FusionTarget{.leastRows = kWgmmaRows,
                              .mostRows = 2 * kWgmmaRows,
                              .mostColumns = 256,
                              .mostSums = 2 * kWarpsPerGroup * target.warpSize * 128,
                              .mostBytesPerIteration = target.sharedBytes / 4,
                              .processors = multiprocessors,
                              .gainsFromLargerTiles = isOnTensorCores,
                              .roundsAlikeWhenLarger = roundsAlikeWhenLarger};
}

Options withHintsFor(const passes::Fusion& fusion, Options options) {
  if (!fusion.isFused()) return options;
  const bool needsTwoGroups = fusion.tile[0] > kWgmmaRows || elementCount(fusion.tile) > 128 * kWgmmaRows;
  options.warps = needsTwoGroups ? 2 * kWarpsPerGroup : kWarpsPerGroup;
  options.stages = std::max(options.stages, fusion.leastPrograms > 0 ? 4 : 3);
  options.refusesSpills = true;
  return options;
}

}  // namespace despina::gpu

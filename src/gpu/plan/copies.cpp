#include "gpu/plan/copies.h"

namespace despina::gpu {

ShiftedLayouts ShiftedLayouts::of(const AnalyzedKernel& kernel, const Buffer& buffer, ThreadShape threads) {
  const int elementBytes = buffer.panels.elementBytes;
  const int chunkBits = log2(kVectorBytes / elementBytes);
  IndexMap toElement = buffer.panels.plainOffsets();
  for (uint32_t& offset : toElement.bits) offset /= elementBytes;
  const Bits inShared = toElement.inverse().bits;
  const Bits& inGlobal = kernel.patternOf(buffer.load).order;
  const auto rowEnd = inShared.begin() + log2(buffer.panels.rowBytes() / elementBytes);
  return {Layout::blocked({inGlobal.begin() + chunkBits, inGlobal.end()}, 1, threads),
          Layout::blocked({rowEnd, inShared.end()}, 1, threads),
          {inShared.begin() + chunkBits, rowEnd}};
}

std::vector<Layout> copyLayouts(const AnalyzedKernel& kernel, const Buffer& buffer, ThreadShape threads) {
  if (!buffer.isShifted) return {kernel.patternOf(buffer.load).coalesced(threads)};
  const ShiftedLayouts shifted = ShiftedLayouts::of(kernel, buffer, threads);
  return {shifted.chunks, shifted.rows};
}

}  // namespace despina::gpu

#include "gpu/nvidia/async_copies.h"

#include <algorithm>

#include "gpu/lower/global.h"
#include "gpu/nvidia/ptx.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

Addresses addressesToCopy(Role& role, OpId load) {
  role.threads.module.locate(role.fn.op(load).location);
  return {role, load, role.kernel.patternOf(load).coalesced(role.threads.shape)};
}

std::vector<Instruction> asyncCopiesAt(Role& role, OpId load, Addresses& addresses, const SharedTile& shared,
                                       Operand condition) {
  const Layout& layout = addresses.layout;
  const int elementBytes = byteSize(shared.dtype);
  const int bytes = addresses.vector * elementBytes;
  if (bytes < kLeastCopyBytes || role.fn.constantBits(role.fn.op(load).value()) != 0 || addresses.hasRaggedBegin())
    return {};
  Code& code = role.code;
  const Operand guard = code.bitAnd(role.threads.isFirstCopy(layout), condition);
  std::vector<Instruction> copies;
  for (int reg = 0; reg < layout.registerCount(); reg += addresses.vector) {
    // What is not copied is filled with zeros.
    const Operand liveBytes = code.mul(addresses.liveCount(reg), imm(elementBytes));
    const Ptx copy("cp.async.{}.shared.global {}, {}, {}{}", bytes == kVectorBytes ? "cg" : "ca",
                   sharedAddress(role.threads, shared, layout.lanes, layout.warps, layout.indexOf(reg)),
                   addresses.of(reg), bytes, liveBytes.is(bytes) ? Ptx() : Ptx(", {}", liveBytes));
    copies.push_back(copy.instruction({}, guard));
  }
  return copies;
}

}  // namespace

std::vector<Instruction> asyncCopies(Role& role, OpId id, const SharedTile& shared, Operand condition) {
  Addresses addresses = addressesToCopy(role, id);
  return asyncCopiesAt(role, id, addresses, shared, condition);
}

bool copyToShared(Role& role, OpId id, const SharedTile& shared) {
  Addresses addresses = addressesToCopy(role, id);
  const std::vector<Instruction> copies = asyncCopiesAt(role, id, addresses, shared, truth(true));
  for (const Instruction& copy : copies) role.code.append(copy);
  if (copies.empty()) copyThroughRegisters(role, id, addresses, shared);
  return !copies.empty();
}

void DeferredCopies::issue(Code& code, int step, int steps) const {
  // The assembler pads each run of copies that follows a read of shared memory.
  constexpr int kLeastRun = 4;
  // The first quarter of the steps gets the tensor cores going, and hides the arithmetic of the addresses.
  const int first = areUrgent ? 0 : (steps + 2) / 4;
  const int count = static_cast<int>(instructions.size());
  const int run = areUrgent ? count : std::max((count - 1) / (steps - first) + 1, kLeastRun);
  for (int i = 0; i < count; ++i) {
    if (first + i / run != step) continue;
    code.append(instructions[i]);
    if (i + 1 == count) emit(code, "cp.async.commit_group");
  }
}

}  // namespace despina::gpu::nvidia

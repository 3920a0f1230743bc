#include "wave.h"

#include <algorithm>

namespace amdsim {
namespace {

/// A NaN as any float from 16 bits up, and far outside memory as an offset.
constexpr u32 kGarbage = 0x7ff9ffab;

size_t scratchBytesOf(const Descriptor& descriptor) {
  constexpr size_t kHipStackBytes = 1024;
  const bool isEnabled = bitField(descriptor.resources2, 0, 1),
             hasDynamicStack = bitField(descriptor.properties, 11, 1);
  return isEnabled ? std::max<size_t>(descriptor.scratchBytes, hasDynamicStack ? kHipStackBytes : 0) : 0;
}

}  // namespace

Wave::Wave(Kernel& kernel, Lds& lds, int index)
    : kernel(kernel),
      lds(lds),
      index(index),
      vectors(kernel.descriptor.vectorRegisters()),
      scratchBytes(scratchBytesOf(kernel.descriptor)),
      scratch(kLanes * scratchBytes) {}

void Wave::reset() {
  const u32 resources = kernel.descriptor.resources1;

  mode = bitField(resources, 12, 8) | bitField(resources, 21, 1) << mode_bits::kDx10Clamp |
         bitField(resources, 23, 1) << mode_bits::kIeee | bitField(resources, 26, 1) << mode_bits::kHalfOverflow;
  state = State::Running;
  pc = kernel.entry;
  current = nullptr;
  scalars.fill(kGarbage);
  for (Lanes& vector : vectors) vector.fill(kGarbage);
  std::ranges::fill(scratch, std::byte{0xff});
}

void Wave::run() {
  constexpr int kTimeSlice = 4096;
  for (int step = 0; step < kTimeSlice && state == State::Running; ++step) {
    Instruction* next = current == nullptr ? nullptr : current->successor;
    if (next == nullptr || next->address != pc) next = &kernel.instructionAt(pc);
    if (current != nullptr) current->successor = next;
    current = next;
    pc = current->nextAddress;
    ++current->executions;
    scoreboard.check(*current);
    current->action(*this);
  }
}

void Wave::issue(Queue queue) {
  scoreboard.issue(queue, *current);
  if (queue == Queue::Lds) lds.beginInstruction(index);
}

}  // namespace amdsim

#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "instruction.h"
#include "llvm_tools.h"

namespace amdsim {

inline uint32_t bitField(uint64_t word, int first, int count) { return (word >> first) & ((uint64_t{1} << count) - 1); }

/// The 64 bytes at a kernel's `.kd` symbol, from which the hardware sets up each wave. See LLVM's AMDGPUUsage.
struct Descriptor {
  uint32_t ldsBytes;
  uint32_t scratchBytes;
  uint32_t argumentBytes;
  uint32_t reserved0;
  int64_t entryOffset;
  uint32_t reserved1[5];
  uint32_t resources3;
  uint32_t resources1;
  uint32_t resources2;
  uint16_t properties;
  uint16_t preload;
  uint32_t reserved2;

  /// VGPRs and AGPRs together: they share one file, in which the AGPRs come second.
  int vectorRegisters() const { return 8 * (bitField(resources1, 0, 6) + 1); }
  int firstAccumulator() const { return 4 * (bitField(resources3, 0, 6) + 1); }
};
static_assert(sizeof(Descriptor) == 64);

class Kernel {
 public:
  Kernel(KernelMetadata metadata, const Descriptor& descriptor, std::span<const std::byte> text, uint64_t entry)
      : metadata(std::move(metadata)), descriptor(descriptor), entry(entry), text_(text) {}

  /// Decodes on first use, so that data among the code does no harm.
  Instruction& instructionAt(uint64_t address);

  /// The instructions that have been reached so far, by address.
  const std::unordered_map<uint64_t, Instruction>& decoded() const { return decoded_; }

  const KernelMetadata metadata;
  const Descriptor descriptor;
  const uint64_t entry;

 private:
  std::span<const std::byte> text_;
  std::unordered_map<uint64_t, Instruction> decoded_;
};

/// A shared object for gfx942, loaded into device memory. It refuses whatever ROCm's loader refuses or would misread.
class CodeObject {
 public:
  explicit CodeObject(const void* image);
  ~CodeObject();

  std::deque<Kernel> kernels;

 private:
  struct alignas(256) Page {
    std::byte bytes[256];
  };
  std::vector<Page> memory_;
};

}  // namespace amdsim

#pragma once

// All that the simulator takes from LLVM: the disassembler, and the reader of a code object's metadata.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace amdsim {

struct Disassembly {
  std::string text;
  size_t size;  ///< in bytes; 0 if they are no instruction
};

/// The first instruction of `code`.
Disassembly disassemble(std::span<const std::byte> code);

struct Argument {
  std::string kind;  ///< such as "by_value" or "hidden_block_count_x"
  uint64_t offset;
  uint64_t size;
};

struct KernelMetadata {
  std::string name;
  std::string symbol;
  std::vector<Argument> arguments;
  uint64_t argumentBytes;
  uint64_t ldsBytes;
  uint64_t scratchBytes;
  uint64_t maxThreads;
  std::vector<uint64_t> requiredBlock;  ///< empty if any will do
};

/// Reads the MessagePack of an NT_AMDGPU_METADATA note, and faults unless it is valid.
std::vector<KernelMetadata> readMetadata(std::string_view note);

}  // namespace amdsim

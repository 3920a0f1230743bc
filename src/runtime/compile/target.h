#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "despina/kernel.h"
#include "gpu/gpu.h"
#include "runtime/compile/assembler.h"

namespace despina::runtime {

/// A reader who asks for a chip's code gets its best, even untested. A program that will run it somewhere does not.
enum class Audience : uint8_t { Reader, Program };

/// What code is made for.
struct Target {
  gpu::Vendor vendor = gpu::Vendor::Nvidia;
  int architecture = 0;  ///< as in gpu::TargetInfo; 0 for a CPU
  /// The architecture of the GPU that will run the code, and the most shared memory that a block may have there.
  int chip = 0;
  int sharedMemoryLimit = 0;
  bool avoidsUnprovenInstructions = false;
  /// It decides only which grids count as large. With no device to ask, it is an H100's.
  int multiprocessors = 132;
  std::string processor;       ///< such as x86-64-v3; empty for this machine's
  bool runsElsewhere = false;  ///< in a process that Despina has not prepared
  /// For `chip`, if that is NVIDIA's.
  std::optional<Assembler> assembler;

  static Target of(Device device, const CompileOptions& options);
  /// From "cpu", "cpu:x86-64-v3", or a GPU's name such as "sm_90" or "gfx942".
  static Target named(std::string_view name);
  /// The same for code that leaves Despina's hands. If a GPU here can test its unproven instructions, that decides.
  static Target named(std::string_view name, const CompileOptions& options, Audience audience);

  bool isGpu() const { return architecture != 0; }
  bool isAmd() const { return vendor == gpu::Vendor::Amd; }
  /// "sm_90" or "gfx942".
  std::string gpuName() const;
  /// One of the kind that would run the code. It need not exist.
  Device typicalDevice() const;
  /// What a GPU's code may use.
  gpu::TargetInfo info() const;
  /// Throws Error unless Despina can write C that launches the code.
  void requireExportable() const;

  /// The names of two forms of a GPU's code: a program's text, and what is assembled from that.
  std::string_view textForm() const { return isAmd() ? "llvm" : "ptx"; }
  std::string_view binaryForm() const { return isAmd() ? "hsaco" : "cubin"; }
  /// These two are as in Assembler, and give nothing if there is no `ptxas`. No driver can assemble AMD's code, so
  /// there both throw.
  std::optional<Assembly> assemble(const gpu::Program& program) const;
  std::optional<Assembly> tryAssembling(const gpu::Program& program) const;
};

}  // namespace despina::runtime

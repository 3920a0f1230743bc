#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "despina/grid.h"
#include "ir/function.h"

namespace despina::cpu {

/// Code for a matrix unit runs only in a process that has asked for it, as `compile` and `describeTarget` do.
enum class MatrixUnit : uint8_t { IfGranted, Unused, Assumed };

struct Options {
  /// "x86-64", or that with "-v2", "-v3" (AVX2) or "-v4" (AVX-512); "aarch64", or that with "-v8.2" (products of bytes)
  /// or "-v8.6" (of bfloat16 too). Empty means this very machine.
  std::string processor;
  MatrixUnit matrixUnit = MatrixUnit::IfGranted;
};

/// Names the processor and features that `options` stand for, and LLVM's version. It belongs in a cache's key.
std::string describeTarget(const Options& options = {});

/// Whether this process has the instruction set that `options` stand for.
bool isNative(const Options& options);

/// Told the text of each intermediate form: "cpu" (the IR as it is lowered), "llvm" and "asm". Making them takes time.
using Observer = std::function<void(std::string_view stage, const std::string& text)>;

/// Compiles an optimised function to an object file, whose bytes are all that `Kernel` needs. Several threads may
/// compile at once. Throws Error for what the CPU cannot do. `programsPerBlock` is that of passes::Fusion.
std::string compile(ir::Function fn, const Options& options = {}, const Observer& observe = {},
                    Grid programsPerBlock = {});

/// Machine code, loaded and ready. Several threads may run it at once.
class Kernel {
 public:
  /// Throws the Error "bad-object" unless `object` came from this version's `compile`. `name` is said if it crashes.
  explicit Kernel(std::string_view object, std::string_view name = "kernel");
  ~Kernel();

  /// Runs the grid on all cores and waits for it. Each argument is a bit pattern, zero-extended. Throws the Error
  /// "assertion-failed" if a program's assertion does. In a long launch the calling thread asks `isInterrupted` every
  /// 50 ms or so; once it says true, the launch stops with the Error "interrupted". It must not throw.
  void run(std::span<const uint64_t> arguments, Grid grid, const std::function<bool()>& isInterrupted = {}) const;
  /// The same with a thread for each program, so that any may wait for any other. Throws the Error "out-of-resources"
  /// if there are too many.
  void runCooperatively(std::span<const uint64_t> arguments, Grid grid,
                        const std::function<bool()>& isInterrupted = {}) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

/// How many threads a launch may use.
int threadCount();
/// How many processors the process may keep busy, whatever OpenMP has been told.
int processorCount();

}  // namespace despina::cpu

#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "despina/argument.h"
#include "despina/device.h"
#include "despina/error.h"
#include "despina/export.h"
#include "despina/grid.h"
#include "despina/host.h"

namespace despina {

/// How a float32 `dot` that names no precision is computed. The default is TF32 on a GPU and IEEE on a CPU.
enum class DotPrecision : uint8_t { Default, Ieee, Tf32, Tf32x3 };

/// What a kernel's code depends on, besides its arguments and its device.
struct CompileOptions {
  int numWarps = 4;
  int numStages = 3;
  int maxRegisters = 0;  ///< for each thread; 0 leaves it to the compiler
  /// Compiles for this compute capability, times ten, in place of the GPU's own.
  int architecture = 0;
  bool debug = false;  ///< whether assertions are compiled
  bool allowsContraction = true;
  bool interprets = false;  ///< runs on the reference evaluator
  /// Runs there too, and throws Error at an access out of bounds, a race, a false hint or a division by zero.
  /// An offset that would overflow under Triton is a warning.
  bool checks = false;
  DotPrecision dotPrecision = DotPrecision::Default;
  /// Runs all programs at once, so that any may wait for any other. A grid that is too large for that is refused.
  bool cooperative = false;
  /// Makes GPU code that any launcher can run, on a block for each program and with the kernel's own arguments. It
  /// assumes nothing about them but their alignment, where a parameter specialises on that.
  bool standalone = false;
  /// Whether a launch on a large grid may compile a second version, in which neighbouring programs run as one. Both
  /// give the same bits.
  bool fusesLargeGrids = true;
  /// A compute capability, times ten. A launch on the CPU is also compiled for that GPU, and has its code, its
  /// resources, its errors and its rounding of a float32 `dot`.
  int emulates = 0;
  /// Refuses what Triton 3.6 would refuse, and warns where its result would differ.
  bool strict = false;
  /// Keeps to `mma.sync` and `cp.async` on a chip whose own instructions have run only on Despina's simulator.
  bool avoidsUnprovenInstructions = false;
  /// Follows Triton 3.7, in which a number that a jit function returns stays a compile-time value. In 3.6 it becomes a
  /// tensor.
  bool followsTriton37 = false;

  /// The defaults, changed by DESPINA_CHECK, DESPINA_STRICT, TRITON_INTERPRET, TRITON_DEBUG, TRITON_OVERRIDE_ARCH,
  /// TRITON_F32_DEFAULT and TRITON_DEFAULT_FP_FUSION.
  DESPINA_API static CompileOptions fromEnvironment();
  /// Takes whichever of the last two are set now.
  DESPINA_API void followPrecisionSettings();
};

/// A program that has reached `breakpoint()` on the evaluator.
struct Breakpoint {
  SourceExcerpt where;
  /// In their values, each tensor is a Placeholder. Floats that C++ has no type for have become fp32.
  Host::Keywords variables;
  /// For each of those in turn, depth first, the bit patterns of its elements in row-major order.
  std::vector<std::vector<uint64_t>> tensors;
};

/// Lets an interpreter that launches kernels release its lock, and deliver its signals.
class DESPINA_API Caller {
 public:
  virtual ~Caller();
  /// Runs work that may take long, and that may call Hosts from this thread or wait for another thread that does.
  virtual void block(const std::function<void()>& work) { work(); }
  /// Asked during a long run on the CPU, from inside `block`. True stops it with the Error "interrupted".
  virtual bool isInterrupted() noexcept { return false; }
  /// These two are called from inside `block`. By default a warning goes to standard error, and a breakpoint is passed.
  virtual void warn(const Diagnostic& warning);
  virtual void pause(const Breakpoint& /*breakpoint*/) {}
};

class Report;
class Trials;

struct LaunchOptions {
  /// Where to run, unless an argument says where it lives.
  Device device;
  void* stream = nullptr;  ///< a CUstream, cudaStream_t or hipStream_t
  CompileOptions compile;
  Caller* caller = nullptr;
  /// Explains the launch there, and times it.
  Report* report = nullptr;
  /// The other streams on which the arguments are in use. The launch follows their work, and their later work follows
  /// it.
  std::span<void* const> otherStreams;
  /// Makes the launch one of these, which leave no trace.
  Trials* trials = nullptr;
  /// Asked when code is compiled, for the name that profilers will show. By default that is the kernel's.
  std::function<std::string()> codeName;
  /// For a launch on an empty grid, which only compiles: the grid to compile for. It is called only if that matters.
  std::function<Grid()> expectedGrid;
};

struct Parameter {
  std::string name;
  bool isConstexpr = false;
  std::optional<Constant> defaultValue;
  /// What a number is converted to, which must hold it; or what a tensor's address is taken for.
  std::optional<KernelType> annotation;
  bool readOnly = false;
  /// Whether a launch may compile code of its own for an integer that is 1 or not negative, and for alignment.
  bool specialisesOnValue = true;
  bool specialisesOnAlignment = true;
  /// The annotation is Python's `int`, which has no one width: it only makes a bool an i32.
  bool promotesBool = false;
};

/// One specialisation of a kernel, for one device.
class DESPINA_API CompiledKernel {
 public:
  struct Resources {
    int threads = 0;
    int sharedBytes = 0;
    int registers = 0;
    int spilledBytes = 0;
  };

  virtual ~CompiledKernel();

  virtual Device device() const = 0;
  /// Names the code: equal only if everything that went into it is.
  virtual std::string hash() const = 0;
  /// All zero on a CPU.
  virtual Resources resources() const = 0;
  /// The program at each step, by name: "ir" and "optimized"; then "ptx" and "cubin" for NVIDIA, "llvm", "asm" and
  /// "hsaco" for AMD, or "llvm" and "asm" for a CPU. This compiles again.
  virtual std::map<std::string, std::string> forms() const = 0;
};

/// A function marked `jit`. It is compiled when a launch first needs a specialisation. Copies share their compiled
/// code, and any number of threads may use one at once. Mistakes are thrown as Error.
class DESPINA_API Kernel {
 public:
  /// Reads a Python file without running it. The name may be left out if the file has just one jit function.
  static Kernel fromFile(const std::string& path, std::string_view name = {});
  /// `path` is for messages, and for finding the files that the text imports.
  static Kernel fromSource(std::string text, std::string_view name = {}, std::string path = "<string>");

  Kernel(std::string name, std::shared_ptr<const Host> function, std::vector<Parameter> parameters);

  const std::string& name() const;
  const std::vector<Parameter>& parameters() const;

  /// Runs the grid: on a CPU until it is done, on a GPU asynchronously. An empty grid only compiles. The result lives
  /// as long as this kernel.
  const CompiledKernel& launch(Grid grid, std::span<const Argument> arguments, const LaunchOptions& options = {}) const;
  const CompiledKernel& launch(Grid grid, std::initializer_list<Argument> arguments,
                               const LaunchOptions& options = {}) const {
    return launch(grid, std::span(arguments), options);
  }

  /// Compiles for `target` ("cpu", "sm_90", "gfx942", ...), which this machine need not have, and gives one of the
  /// forms that CompiledKernel lists; or, but for AMD, "c" and "h", a C launch function and its header.
  /// `signature` lists a type or a value for each parameter, as in "*fp32:16, i32, 1024", where `:16` promises a
  /// multiple of 16 and `:1` the value 1. `function` names the C function, in place of "launch_" and the kernel's name.
  std::string emit(std::string_view form, std::string_view signature, std::string_view target,
                   const CompileOptions& options = {}, std::string_view function = {}) const;

 private:
  friend class Autotuner;
  friend class Report;
  friend class Specialization;
  friend class Variants;
  std::string sourceText() const;

  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace despina

#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "despina/host.h"
#include "ir/function.h"

namespace despina::frontend {

enum class Vendor : uint8_t { Nvidia, Amd };

/// All that the IR of a kernel depends on, besides its source and its arguments.
struct Options {
  /// Of the GPU, if there is one.
  Vendor vendor = Vendor::Nvidia;
  /// Its compute capability, such as 90, or the number in AMD's name for it, such as 942. 0 for a CPU.
  int capability = 0;
  /// The kernel is told of that GPU, but its IR is for a CPU.
  bool isEmulated = false;
  /// Whether the tensor cores can apply block scales, so that `dot_scaled` is worth keeping as one operation.
  bool keepsBlockScales = false;
  int numWarps = 4;
  /// Whether `assert` and `tl.device_assert` are compiled.
  bool debug = false;
  bool allowsContraction = true;
  /// Whether the kernel will run on the evaluator, the only place for `breakpoint()`.
  bool isInterpreted = false;
  /// For a float32 `dot` that names none: TF32 on an NVIDIA GPU and IEEE elsewhere, unless set.
  std::optional<ir::Precision> dotPrecision;
  /// Whether a number that a jit function returns stays a compile-time value, as from Triton 3.7 on.
  bool returnsConstants = false;
  /// Refuses what Triton would; see portability/portability.h.
  bool strict = false;
  /// For that, what is known about the IR's parameters, if anything.
  std::span<const ir::Facts> facts;

  bool isGpu() const { return capability != 0 && !isEmulated; }
  /// Whether the kernel is told of that vendor's GPU, though it may be emulated.
  bool targets(Vendor wanted) const { return capability != 0 && vendor == wanted; }
  /// Whether the IR is for that vendor's back end.
  bool runsOn(Vendor wanted) const { return isGpu() && vendor == wanted; }
};

/// A value from outside that went into a kernel: a global of a function, an attribute of an object, or with no `owner`
/// the result of the host's own code.
struct Read {
  std::shared_ptr<const Host> owner;
  std::string name;
  bool isAttribute = false;
  std::optional<Constant> value;  ///< nothing if it was missing
  Host::Guard isUntouched;

  /// False once the value has changed, and the kernel must be compiled again.
  bool stillHolds() const;
};

/// A call of `breakpoint()`, which in the IR is a barrier.
struct Breakpoint {
  ir::OpId op;
  /// In their values, each tensor is a Placeholder.
  Host::Keywords variables;
  /// Those tensors in turn, depth first.
  ir::Values tensors;
};

struct Translation {
  ir::Function function;
  std::vector<Read> reads;
  std::vector<Breakpoint> breakpoints;
  /// Those with a mask and no `other`.
  std::set<ir::OpId> loadsWithoutOther;
  std::vector<Diagnostic> warnings;
};

/// Turns a kernel into IR, with one argument for each of its parameters: a placeholder, a compile-time value, or a
/// sequence of either. Trailing ones may be left to their defaults. The IR's parameters are the placeholders, depth
/// first. A bool arrives as i1. Throws Error. Several threads may translate at once.
Translation translate(const std::shared_ptr<const Host>& kernel, const std::vector<Constant>& arguments,
                      const Options& options);

struct Parameter {
  std::string name;
  bool isConstexpr = false;
  std::optional<Constant> defaultValue;
  std::optional<KernelType> annotation;
  bool readOnly = false;
  bool promotesBool = false;
};

/// A kernel's parameters, as its text declares them.
std::vector<Parameter> parametersOf(const std::shared_ptr<const Host>& kernel);

/// Splits at the commas outside brackets and quotes.
std::vector<std::string_view> splitList(std::string_view text);

/// Reads arguments from text such as "*fp32, i32, 1024, True, 'relu', tl.float16, (i32, 4), tensordesc<fp16[64, 32]>".
/// A type is a placeholder, and anything else an expression that may use `tl`.
std::vector<Constant> parseArguments(std::string_view signature);

}  // namespace despina::frontend

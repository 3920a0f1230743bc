#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "despina/error.h"
#include "despina/export.h"
#include "despina/kernel.h"

// Kernels as C that needs nothing of Despina. `python -m despina --export` is made of this.

namespace despina {

/// The variants of a kernel that serve one launch, and others like it, on one target.
class DESPINA_API Variants {
 public:
  enum class Scope : uint8_t {
    /// The launch's own code; one for other sizes; one for any alignment too; and one that assumes only the types.
    All,
    AllButItsOwn,
  };

  /// One of the code's parameters: a number or a pointer among the arguments, depth first.
  struct Value {
    KernelType type;
    uint64_t bits = 0;
    bool isWritten = false;
  };

  /// Reads the kernel's globals now, but compiles later. The arguments' memory is not touched, and they name no device.
  /// `target` is as for Kernel::emit.
  Variants(const Kernel& kernel, std::span<const Argument> arguments, Grid grid, std::string_view target,
           const CompileOptions& options, Scope scope = Scope::All);

  /// Throws Error if there is no such target.
  static void checkTarget(std::string_view target);

  const std::vector<Value>& values() const;
  /// Equal if two launches on one target run the same program, whatever their sizes and tuning hints.
  const std::string& meaning() const;
  /// Whether the arguments and their memory decide the result, but for rounding.
  bool isReproducible() const;

 private:
  friend struct CSource;
  struct State;
  std::shared_ptr<const State> state_;
};

/// A translation unit whose names are all its own. It defines `despina_launch`, and `despina_table_N` for it to choose
/// from: see src/runtime/export/c/variants.c.
struct DESPINA_API CSource {
  struct Omission {
    size_t table = 0;
    std::string target;
    Error error;
  };

  std::string text;
  /// The general variants that did not compile.
  std::vector<Omission> omissions;

  /// Compiles in parallel. The variants of one table have the same types and constants. `name` keeps the symbols apart
  /// from those of other sources.
  static CSource of(std::string_view name, const std::vector<std::vector<Variants>>& tables);

  /// The types that callers need, for a header.
  static std::string_view interface();
  /// A string literal.
  static std::string quote(std::string_view text);
  /// The text with nothing but ASCII letters, digits and underscores.
  static std::string identifier(std::string_view text);
  /// Whether it is an identifier to which neither C nor C++ gives a meaning.
  static bool isFreeName(std::string_view name);
};

/// The memory's contents, once the stream's work is done. Nothing while the stream is being captured in a CUDA graph.
DESPINA_API std::optional<std::string> contentsOf(std::span<const std::byte> memory, Device device, void* stream);

}  // namespace despina

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "despina/export.h"
#include "despina/kernel.h"

// Autotuning, for configurations of any kind. Autotuner and Python's `autotune` are both made of this.

namespace despina {

/// Launches that are made only to be timed, and that leave memory as they found it. One is a launch whose options name
/// this object. Only one thread may use it at a time.
///
/// The kernel gets a copy of each tensor's storage that it may write. Where that cannot be, as when the GPU has no
/// room, the memory is saved, on the host if need be, and put back afterwards. A launch that can do neither throws an
/// Error, before it runs, that `choose` understands.
class DESPINA_API Trials {
 public:
  struct Options {
    /// About how long `time` may spend on a promising configuration.
    double budgetSeconds = 0.02;
    /// Lets the caller see what a launch wrote, until `undo`, in tensors that have their storage to themselves.
    bool showsResults = false;
    /// Says that the caller puts back what cannot be saved: memory behind bare pointers, or pointers from a table.
    bool callerRestores = false;
  };

  explicit Trials(Options options);
  ~Trials();

  /// Puts back what the last launch was allowed to show.
  void undo();

  /// The seconds that some calls of `launch` took, shortest first. Each comes after `prepare`, and on a GPU finds the
  /// L2 cache empty. A configuration that is far behind the best so far gets few calls.
  std::vector<double> time(const std::function<void()>& launch, const std::function<void()>& prepare = {});

 private:
  friend class Kernel;
  struct State;
  std::unique_ptr<State> state_;
};

/// Configurations to choose from, by number.
struct Search {
  /// Its name, for messages.
  std::string kernel;
  size_t count = 0;
  Device device;
  /// Called from several threads at once. An Error here is left for `measure` to throw again.
  std::function<void(size_t)> compile;
  /// Gives seconds.
  std::function<double(size_t)> measure;
  /// Names the kernel, its key and the configurations in the disk cache. If it is empty, nothing is remembered.
  std::string record;
  /// Set when the remembered winner has failed.
  bool ignoresRecord = false;
  /// Cleared where times mean nothing, as for an emulated GPU. The first that compiles is then chosen.
  bool isTimed = true;
  /// Gets the warning if nothing can be timed.
  Caller* caller = nullptr;
};

struct Choice {
  enum class Basis : uint8_t {
    Timed,
    Remembered,
    /// The first that compiles, since timing would have changed the caller's data, or was not asked for.
    Untimed,
    /// The same, since a CUDA graph is being captured. Choose again next time.
    Provisional,
  };

  size_t index = 0;
  Basis basis = Basis::Timed;
  double seconds = 0;
};

/// The remembered winner, or else the fastest. If every configuration is ruled out, throws the first one's Error.
DESPINA_API Choice choose(const Search& search);

/// Compiles in parallel, and passes over the configurations that are ruled out, unless all are.
DESPINA_API void compileAll(size_t count, const std::function<void(size_t)>& compile);

/// Whether the failure belongs to one configuration, so that others may still do.
DESPINA_API bool rulesOutConfig(const Error& error);

}  // namespace despina

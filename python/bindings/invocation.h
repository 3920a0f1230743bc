#pragma once

#include <map>
#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "helpers.h"

namespace despina::python {

/// `kernel[grid](...)` on its way through a kernel's decorators, each of which may add keywords.
class Invocation {
 public:
  struct Keyword {
    nb::object name;
    nb::object value;
  };

  /// From the arguments of a vector call.
  Invocation(PyObject* const* arguments, size_t positionalCount, PyObject* keywordNames);

  /// Null if there is none of that name.
  Keyword* findKeyword(nb::handle name);
  /// Removes it; null if there is none.
  nb::object takeKeyword(nb::handle name);
  /// The argument for one of `parameterNames`, or null.
  nb::handle findArgument(nb::handle name, nb::handle parameterNames);

  nb::dict keywordDict() const;
  /// Every argument, by name.
  nb::dict named(nb::handle parameterNames) const;

 private:
  std::byte storage_[1 << 13];

 public:
  std::pmr::monotonic_buffer_resource arena{storage_, sizeof storage_};
  std::span<PyObject* const> positional;
  std::pmr::vector<Keyword> keywords{&arena};
  nb::object grid = nb::none();
  nb::handle stream;  ///< null or None for the arguments' own
  bool onlyCompiles = false;
};

/// Does what `kernel.run(...)` does. It calls that method only if someone has replaced it.
nb::object dispatch(nb::handle kernel, Invocation& invocation);

// The `run` methods of JITFunction, Autotuner and Heuristics.
nb::object runJit(nb::handle function, Invocation& invocation);
nb::object runAutotuner(nb::handle tuner, Invocation& invocation);
nb::object runHeuristics(nb::handle heuristics, Invocation& invocation);

/// A launch that goes straight to a Launcher of the function.
nb::object runLauncher(nb::handle launcher, nb::handle function, Invocation& invocation);

/// Adds `bind_grid`, `run_jit`, `run_autotuner`, `run_heuristics` and `run_compiled` to the module.
void bindInvocation(nb::module_& module);
/// Adds `Settings`, `Launcher` and `CompiledKernel`.
void bindKernel(nb::module_& module);
/// Adds `Specialization`.
void bindSpecialization(nb::module_& module);

/// The forms of a program, as text but for the cubin.
nb::dict formsToPython(const std::map<std::string, std::string>& forms);

}  // namespace despina::python

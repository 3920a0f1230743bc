#include "exporting.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arguments.h"
#include "despina/c_source.h"
#include "interpreter.h"

namespace despina::python {
namespace {

/// Outermost first. Their scopes' callers keep them alive.
thread_local std::vector<std::pair<nb::handle, nb::handle>> enteredDecorators;

nb::list valuesOf(const Variants& variants) {
  nb::list values;
  for (const auto& [type, bits, isWritten] : variants.values())
    values.append(nb::make_tuple(toString(type), bits, isWritten));
  return values;
}

nb::tuple sourceOf(const std::string& name, const std::vector<std::vector<Variants>>& tables) {
  CSource source;
  interpreter().block([&] { source = CSource::of(name, tables); });
  nb::list omissions;
  for (const auto& [table, target, error] : source.omissions) {
    const std::string_view reason = error.what();
    omissions.append(
        nb::make_tuple(table, target, checked(PyUnicode_DecodeUTF8(reason.data(), std::ssize(reason), "replace"))));
  }
  return nb::make_tuple(source.text, omissions);
}

nb::object memoryContents(uintptr_t address, size_t size, int gpu, uintptr_t stream) {
  const Device device = deviceAt(gpu);
  std::optional<std::string> contents;
  interpreter().block([&] {
    contents = contentsOf({reinterpret_cast<const std::byte*>(address), size}, device, reinterpret_cast<void*>(stream));
  });
  return contents ? nb::object(nb::bytes(contents->data(), contents->size())) : nb::none();
}

}  // namespace

nb::handle launchRecorder;

void DecoratorScope::enter(nb::handle decorator, nb::handle config) {
  enteredDecorators.emplace_back(decorator, config);
  isEntered_ = true;
}

void DecoratorScope::leave() { enteredDecorators.pop_back(); }

nb::object recordLaunch(nb::handle compiled, const nb::dict& arguments, const Invocation& invocation, Grid grid,
                        const LaunchOptions& options) {
  if (!launchRecorder) return nb::none();  // compiling lets other threads remove it
  nb::list decorators;
  for (const auto& [decorator, config] : enteredDecorators) decorators.append(nb::make_tuple(decorator, config));
  const nb::object recorder = nb::borrow(launchRecorder);
  return recorder(compiled, arguments, invocation.positional.size(), invocation.keywordDict(), decorators,
                  invocation.grid, nb::make_tuple(grid.x, grid.y, grid.z),
                  nb::cast(options.compile, nb::rv_policy::copy), options.device.isGpu() ? options.device.index : -1,
                  reinterpret_cast<uintptr_t>(options.stream));
}

void bindExporting(nb::module_& module) {
  nb::class_<Variants>(module, "Variants")
      .def_prop_ro("values", valuesOf)
      .def_prop_ro("meaning", &Variants::meaning)
      .def_prop_ro("is_reproducible", &Variants::isReproducible);
  module.def(
      "record_launches",
      [](nb::handle recorder) {
        std::exchange(launchRecorder, recorder.is_none() ? nb::handle() : recorder.inc_ref()).dec_ref();
      },
      nb::arg().none());
  module.def("check_target", Variants::checkTarget);
  module.def("c_source", sourceOf);
  module.def("c_interface", CSource::interface);
  module.def("c_literal", [](const nb::bytes& text) { return CSource::quote({text.c_str(), text.size()}); });
  module.def("c_identifier", [](const nb::bytes& text) { return CSource::identifier({text.c_str(), text.size()}); });
  module.def("is_free_c_name", CSource::isFreeName);
  module.def("memory_contents", memoryContents);
}

}  // namespace despina::python

// Compiling with no device.

#include "despina/specialization.h"

#include <nanobind/stl/string.h>

#include "interpreter.h"
#include "invocation.h"

namespace despina::python {
namespace {

nb::tuple compile(const Specialization& specialization) {
  Artifact artifact;
  interpreter().block([&] { artifact = specialization.compile(); });
  const auto& [origin, contents, entry, threads, sharedBytes] = artifact;
  return nb::make_tuple(origin, nb::bytes(contents.data(), contents.size()), entry, threads, sharedBytes);
}

nb::list memoryUses(const Specialization& specialization) {
  nb::list uses;
  for (const MemoryUse& use : specialization.memoryUses()) uses.append(nb::make_tuple(use.reads, use.writes));
  return uses;
}

void adopt(const Specialization& specialization, const std::string& origin, const nb::bytes& contents) {
  specialization.adopt({origin, {contents.c_str(), contents.size()}});
}

nb::bytes binaryOf(const nb::bytes& contents) {
  const std::string binary = Specialization::binaryOf({.contents = {contents.c_str(), contents.size()}});
  return nb::bytes(binary.data(), binary.size());
}

}  // namespace

nb::dict formsToPython(const std::map<std::string, std::string>& forms) {
  nb::dict result;
  for (const auto& [name, contents] : forms) {
    const bool isBinary = name == "cubin" || name == "hsaco";
    result[name.c_str()] = isBinary ? nb::bytes(contents.data(), contents.size()) : nb::cast(contents);
  }
  return result;
}

void bindSpecialization(nb::module_& module) {
  nb::class_<Specialization>(module, "Specialization")
      .def("hash", &Specialization::hash)
      .def("forms", [](const Specialization& specialization) { return formsToPython(specialization.forms()); })
      .def("memory_uses", memoryUses)
      .def("compile", compile)
      .def_static("binary_of", binaryOf)
      .def("adopt", adopt);
}

}  // namespace despina::python

#pragma once

#include <nanobind/nanobind.h>

#include "despina/host.h"

// The compiler's view of live Python objects. These functions need the GIL; the Hosts that they make take it
// themselves.

namespace despina::python {

namespace nb = nanobind;

/// Numbers, strings, dtypes, tuples and the language's own names by value, and anything else as a Host.
Constant toConstant(nb::handle object);
nb::object toPython(const Constant& constant);

/// `contents` is what despina.language._contents.snapshot gives, if the object stands for its contents.
std::shared_ptr<const Host> hostOf(nb::handle object, nb::handle contents = nb::none());
/// The object behind a Host that `hostOf` made.
nb::handle objectOf(const Host& host);

/// The module despina.language._host, which does the part of the work that is plainer in Python.
nb::handle languageSupport();

void bindLanguage(nb::module_& module);

}  // namespace despina::python

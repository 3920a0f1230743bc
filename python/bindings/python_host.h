#pragma once

#include <nanobind/nanobind.h>

#include "despina/host.h"

namespace despina::python {

namespace nb = nanobind;

Constant toConstant(nb::handle object);
std::shared_ptr<const Host> hostOf(nb::handle object);
void bindLanguage(nb::module_& module);

}  // namespace despina::python

#include "python_host.h"

namespace despina::python {

Constant toConstant(nb::handle) { return {}; }
std::shared_ptr<const Host> hostOf(nb::handle) { return {}; }
__attribute__((weak)) void bindLanguage(nb::module_&) {}

}  // namespace despina::python

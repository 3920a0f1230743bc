// Each kernel in any text either compiles to PTX, or gets an Error. An InternalError is a failure.

#include <cctype>

#include "frontend/file_host.h"
#include "frontend/frontend.h"
#include "gpu/gpu.h"
#include "ir/verifier.h"
#include "passes/passes.h"
#include "support/format.h"

namespace despina {
namespace {

/// A name that starts with a capital gets a pointer.
std::string_view argumentFor(const frontend::Parameter& parameter) {
  if (parameter.isConstexpr) return "16";
  return std::isupper(static_cast<unsigned char>(parameter.name[0])) != 0 ? "*fp16" : "i32";
}

void compile(const std::shared_ptr<const Host>& kernel) {
  const auto arguments = frontend::parseArguments(join(frontend::parametersOf(kernel), ",", argumentFor));
  ir::Function fn = frontend::translate(kernel, arguments, {.capability = 90}).function;
  ir::verify(fn);
  passes::widenOffsets(fn);
  passes::optimize(fn, {});
  ir::verify(fn);
  gpu::compile(std::move(fn), {});
}

}  // namespace
}  // namespace despina

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace despina;
  try {
    const frontend::KernelFile file(
        {"/nowhere/fuzz.py", "import triton, triton.language as tl\n" + std::string(data, size)});
    for (const std::string& name : file.kernelNames()) compile(file.kernel(name));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

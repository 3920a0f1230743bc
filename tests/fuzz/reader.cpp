// Any bytes are refused by the IR's reader or by its verifier, or else survive being printed and read back.

#include "ir/reader.h"

#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/check.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace despina;
  std::string printed;
  try {
    const ir::Function fn = ir::read({data, size});
    ir::verify(fn);
    printed = ir::print(fn);
  } catch (const Error&) {
    return 0;
  } catch (const InternalError&) {
    return 0;
  }
  DESPINA_CHECK(ir::print(ir::read(printed)) == printed);
  return 0;
}

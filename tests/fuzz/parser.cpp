// Any bytes either parse, or get an Error.

#include "syntax/parser.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace despina;
  try {
    syntax::parse(std::make_shared<SourceFile>(SourceFile{"fuzz.py", {data, size}}));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

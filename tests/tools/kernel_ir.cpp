// Prints the IR that the front end makes of a kernel, before any pass.

#include <cstdio>

#include "frontend/file_host.h"
#include "frontend/frontend.h"
#include "ir/printer.h"
#include "ir/verifier.h"

int main(int count, char** words) {
  using namespace despina;
  if (count != 5) {
    std::fputs("usage: kernel_ir FILE KERNEL \"*fp32,*fp32,i32,1024\" cpu|gpu|amd\n", stderr);
    return 2;
  }
  try {
    const auto kernel = frontend::KernelFile::open(words[1]).kernel(words[2]);
    const std::string_view target = words[4];
    frontend::Options options{.capability = target == "gpu" ? 90 : 0};
    if (target == "amd") options = {.vendor = frontend::Vendor::Amd, .capability = 942};
    const ir::Function function = frontend::translate(kernel, frontend::parseArguments(words[3]), options).function;
    ir::verify(function);
    std::fputs(ir::print(function).c_str(), stdout);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

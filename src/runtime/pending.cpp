// Stand-ins for stages that are not in the build yet. A stage's own definitions replace these weak ones.

#include "cpu/cpu.h"
#include "despina/error.h"
#include "frontend/file_host.h"
#include "frontend/frontend.h"
#include "gpu/gpu.h"
#include "passes/passes.h"

#define WEAK __attribute__((weak))

namespace despina {
[[noreturn]] static void missing(const std::string& stage) { throw Error("not-built", stage + " is not built yet"); }

WEAK void passes::widenOffsets(ir::Function&) {}
WEAK void passes::optimize(ir::Function&, const Observer&) {}
WEAK gpu::Program gpu::compile(ir::Function, const Options&, const Observer&) { missing("the GPU back end"); }
WEAK std::string cpu::describeTarget(const Options&) { return "none"; }
WEAK std::string cpu::compile(ir::Function, const Options&, const Observer&) { missing("the CPU back end"); }
WEAK int cpu::threadCount() { return 1; }
struct cpu::Kernel::Loaded {};
WEAK cpu::Kernel::Kernel(std::string_view) {}
WEAK cpu::Kernel::~Kernel() = default;
WEAK void cpu::Kernel::run(std::span<const uint64_t>, Grid, const std::function<bool()>&) const {}
namespace frontend {
WEAK bool Read::stillHolds() const { return true; }
WEAK Translation translate(const std::shared_ptr<const Host>&, const std::vector<Constant>&, const Options&) {
  missing("the front end");
}
WEAK std::vector<Parameter> parametersOf(const std::shared_ptr<const Host>&) { missing("the front end"); }
WEAK std::vector<Constant> parseArguments(std::string_view) { missing("the front end"); }
WEAK KernelFile::KernelFile(SourceFile) { missing("the file host"); }
WEAK KernelFile KernelFile::open(const std::string&) { missing("the file host"); }
WEAK std::shared_ptr<const Host> KernelFile::kernel(std::string_view) const { missing("the file host"); }
}  // namespace frontend
}  // namespace despina

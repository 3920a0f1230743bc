// Launches on the reference evaluator, whatever device the tensors are on.

#include "ir/compute.h"
#include "ir/printer.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/host_view.h"

namespace despina::runtime {
namespace {

bool isNarrowFloat(DType type) { return isFloat(type) && type != DType::F16 && bitWidth(type) < 32; }

void widenFloats(Constant& value) {
  if (auto* placeholder = std::get_if<Placeholder>(&value.value)) {
    KernelType& type = placeholder->type;
    if (type.indirection == 0 && isNarrowFloat(type.scalar)) type.scalar = DType::F32;
  } else if (auto* sequence = std::get_if<Sequence>(&value.value)) {
    for (Constant& item : sequence->items) widenFloats(item);
  }
}

Breakpoint snapshot(const ir::Function& fn, const frontend::Breakpoint& site, const eval::Tiles& tiles) {
  Breakpoint breakpoint{fn.diagnose(fn.op(site.op).location, "", "").where, site.variables};
  for (auto& [name, value] : breakpoint.variables) widenFloats(value);
  for (const ir::ValueId tensor : site.tensors) {
    std::vector<uint64_t>& elements = breakpoint.tensors.emplace_back(tiles[tensor]);
    if (!isNarrowFloat(fn.dtype(tensor))) continue;
    for (uint64_t& bits : elements) bits = ir::convert(bits, fn.dtype(tensor), DType::F32);
  }
  return breakpoint;
}

class Interpreted final : public Executable {
 public:
  Interpreted(Job source, Device device, DebugInfo debugInfo)
      : Executable(std::move(source), device), debugInfo_(std::move(debugInfo)) {
    if (const Observer dump = dumper(job())) showForms(dump);
  }

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    Caller nobody;
    Caller& caller = options.caller != nullptr ? *options.caller : nobody;
    HostView view(call);
    if (device().isGpu()) view.copyFromGpu(options.stream);
    eval::Options how{.isInterrupted = interruptionOf(options.caller),
                      .checks = options.compile.checks,
                      .isConfined = device().isGpu(),
                      .storages = view.storages,
                      .widened = debugInfo_.widened,
                      .loadsWithoutOther = debugInfo_.loadsWithoutOther,
                      .warn = [&](const Diagnostic& warning) { caller.warn(warning); }};
    for (const frontend::Breakpoint& site : debugInfo_.breakpoints) {
      how.stops.push_back({site.op, site.tensors,
                           [&](const eval::Tiles& tiles) { caller.pause(snapshot(job().function, site, tiles)); }});
    }
    eval::run(job().function, view.values, grid, how);
    if (device().isGpu()) view.copyBack();
  }

 private:
  void showForms(const Observer& observe) const override {
    observe("ir", ir::print(job().function, {.locations = true}));
  }

  DebugInfo debugInfo_;
};

}  // namespace

std::unique_ptr<Executable> makeInterpreted(Job job, Device device, DebugInfo debugInfo) {
  return std::make_unique<Interpreted>(std::move(job), device, std::move(debugInfo));
}

}  // namespace despina::runtime

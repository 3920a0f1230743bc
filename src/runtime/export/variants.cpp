// From a launch to the variants that an export holds for it.

#include <algorithm>

#include "analysis/spans.h"
#include "analysis/structure.h"
#include "cpu/cpu.h"
#include "despina/c_source.h"
#include "ir/element.h"
#include "ir/printer.h"
#include "runtime/cache/digest.h"
#include "runtime/export/other_sizes.h"
#include "runtime/export/signature.h"
#include "runtime/export/tables.h"
#include "runtime/gpu.h"
#include "runtime/launch/kernel_state.h"
#include "support/format.h"

namespace despina {
namespace {

/// This machine's processor is taken as a launch would take it, since C can ask for the matrix unit too.
runtime::Target exportTarget(std::string_view name, const CompileOptions& options) {
  return name == "cpu" ? runtime::Target::of(Device::cpu(), {})
                       : runtime::Target::named(name, options, runtime::Audience::Program);
}

bool isNearLimit(const KernelType& type, uint64_t bits) {
  if (type.indirection > 0 || !isInteger(type.scalar)) return false;
  const int64_t limit = bitWidth(type.scalar) == 64 ? int64_t{1} << 60 : ir::kModerateLimit;
  const int64_t number = ir::decodeInteger(type.scalar, bits);
  return number <= -limit || number >= limit;
}

bool fitsSafeGrid(const ir::Function& fn, Grid grid) {
  const Grid safe = analysis::largestSafeGrid(fn);
  return grid.x <= safe.x && grid.y <= safe.y && grid.z <= safe.z;
}

/// Whether a program looks at what an atomic found, which depends on the order in which programs run.
bool observesOrder(const ir::Function& fn) {
  const analysis::Structure structure(fn);
  bool observes = false;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    observes |= op.isAtomic() && !structure.uses(op.result()).empty();
  });
  return observes;
}

std::vector<ir::Facts> forAnyAlignment(std::vector<ir::Facts> facts, const runtime::Signature& signature) {
  for (size_t i = 0; i < facts.size(); ++i) facts[i].divisor = std::min(facts[i].divisor, signature.facts[i].divisor);
  return facts;
}

}  // namespace

struct Variants::State {
  std::vector<runtime::CVariant> variants;
  std::vector<Value> values;
  std::string meaning;
  bool isReproducible = false;
};

Variants::Variants(const Kernel& kernel, std::span<const Argument> arguments, Grid grid, std::string_view target,
                   const CompileOptions& launchOptions, Scope scope) {
  CompileOptions options = launchOptions;
  options.interprets = options.checks = options.standalone = false;
  options.emulates = 0;
  const runtime::Target machine = exportTarget(target, options);
  runtime::Call call(kernel.name(), kernel.parameters(), arguments,
                     {.device = machine.typicalDevice(), .compile = options});
  const std::vector<Constant> signature = call.signature();
  runtime::Signature flat;
  for (const Constant& argument : signature) flat.flatten(argument, {});
  std::vector<runtime::ParameterTerms> terms;
  for (size_t i = 0; i < flat.types.size(); ++i)
    terms.push_back({flat.types[i], flat.facts[i], isNearLimit(flat.types[i], call.values()[i])});

  State state;
  const auto translate = [&](std::span<const ir::Facts> facts) {
    return kernel.state_->translate(signature, facts, machine, options).function;
  };
  const auto add = [&](ir::Function function, bool isGeneral) {
    std::vector<runtime::Assumption> assumptions = runtime::assumptionsOf(function, terms, true);
    state.variants.push_back(
        {{std::move(function), machine, options}, std::string(target), std::move(assumptions), isGeneral});
  };
  ir::Function anyCall = translate(flat.withAnyIntegers());
  const std::vector<ir::Facts> otherSizes = runtime::factsForOtherSizes(anyCall, call.facts(), flat.facts);
  add(translate(otherSizes), false);
  add(translate(forAnyAlignment(otherSizes, flat)), false);
  if (!fitsSafeGrid(state.variants[0].job.function, grid)) call.forgetSpans(options);
  if (scope == Scope::All) {
    add(translate(call.facts()), false);
    if (std::optional<runtime::CVariant> fused = runtime::forLargeGrids(state.variants.back(), grid))
      state.variants.push_back(*std::move(fused));
  }
  for (runtime::ParameterTerms& each : terms) each.mayBeExtreme = true;
  add(std::move(anyCall), true);

  const ir::Function& general = state.variants.back().job.function;
  const runtime::MemoryEffects effects = runtime::memoryEffectsOf(general);
  for (size_t i = 0; i < terms.size(); ++i)
    state.values.push_back({flat.types[i], call.values()[i], effects.parameters[i].writes || effects.elsewhere.writes});
  state.meaning =
      runtime::digest(format("{} {} {}", general.allowsContraction, options.cooperative, ir::print(general)));
  state.isReproducible = !effects.elsewhere.reads && !effects.elsewhere.writes && !observesOrder(general);
  state_ = std::make_shared<const State>(std::move(state));
}

void Variants::checkTarget(std::string_view target) {
  const runtime::Target machine = runtime::Target::named(target);
  machine.requireExportable();
  if (!machine.isGpu()) cpu::describeTarget({machine.processor});
}

const std::vector<Variants::Value>& Variants::values() const { return state_->values; }

const std::string& Variants::meaning() const { return state_->meaning; }

bool Variants::isReproducible() const { return state_->isReproducible; }

CSource CSource::of(std::string_view name, const std::vector<std::vector<Variants>>& tables) {
  std::vector<std::vector<const runtime::CVariant*>> flat(tables.size());
  for (size_t table = 0; table < tables.size(); ++table) {
    for (const Variants& variants : tables[table]) {
      for (const runtime::CVariant& variant : variants.state_->variants) flat[table].push_back(&variant);
    }
  }
  return runtime::writeTables(name, flat, runtime::DriverAccess::Opened);
}

std::optional<std::string> contentsOf(std::span<const std::byte> memory, Device device, void* stream) {
  if (!device.isGpu()) return std::string(reinterpret_cast<const char*>(memory.data()), memory.size());
  if (runtime::isBeingCaptured(device, stream)) return std::nullopt;
  const auto gpu = runtime::Gpu::enter(device);
  std::string contents(memory.size(), '\0');
  gpu->waitFor(stream);
  gpu->download(reinterpret_cast<std::byte*>(contents.data()), memory);
  return contents;
}

}  // namespace despina

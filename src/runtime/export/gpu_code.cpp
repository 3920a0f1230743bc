#include "despina/c_source.h"
#include "runtime/cache/digest.h"
#include "runtime/compile/artifact.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/export/c_text.h"
#include "runtime/export/code.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// As a uint64_t, which wraps as a launch's own arithmetic does.
std::string spellInC(const gpu::LaunchExpression& expression, const ir::Function& fn) {
  using Kind = gpu::LaunchExpression::Kind;
  const auto& [kind, value, operands] = expression;
  const auto spell = [&](const gpu::LaunchExpression& operand) { return spellInC(operand, fn); };
  switch (kind) {
    case Kind::Constant: return format("UINT64_C({})", static_cast<uint64_t>(value));
    case Kind::Parameter:
      return "(uint64_t)" +
             integerInC(fn.dtype(fn.block(ir::Function::body()).arguments[value]), format("values[{}]", value));
    case Kind::Sum: return operands.empty() ? "0" : format("({})", join(operands, " + ", spell));
    case Kind::Product: return operands.empty() ? "1" : format("({})", join(operands, " * ", spell));
    case Kind::Minimum: return format("despina_minimum({})", join(operands, ", ", spell));
    case Kind::Maximum: return format("despina_maximum({})", join(operands, ", ", spell));
    case Kind::Quotient: break;
  }
  return format("despina_quotient({})", join(operands, ", ", spell));
}

/// The body of `describe_maps`.
std::string describeMaps(const std::vector<gpu::TensorMap>& maps, const ir::Function& fn) {
  std::string text = "  (void)values;\n";
  for (size_t i = 0; i < maps.size(); ++i) {
    const auto& [base, element, swizzleBytes, box, extents, strides] = maps[i];
    text += format(
        "  maps[{}] = (despina_tiling){{{}, {}, {}, {}, {{{}}},\n      {{{}}},\n      {{{}0}}}};\n", i, base,
        static_cast<int>(element), cuda::swizzleOf(swizzleBytes), box.size(), join(box, ", "),
        join(extents, ", ", [&](const auto& extent) { return format("despina_extent({})", spellInC(extent, fn)); }),
        join(strides, "", [&](const auto& stride) { return spellInC(stride, fn) + ", "; }));
  }
  return text;
}

/// A target with a suffix, such as sm_90a, has instructions that later chips lack.
bool runsOnLaterChips(std::string_view ptx) {
  constexpr std::string_view kDirective = ".target sm_";
  const char after = ptx[ptx.find_first_not_of("0123456789", ptx.find(kDirective) + kDirective.size())];
  return after < 'a' || after > 'z';
}

/// The members of a `despina_gpu_code` that say how to launch it.
std::string recipeOf(const gpu::Program& program, const Job& job) {
  // A new part of the recipe fails to compile until it is listed here.
  const auto& [entry, ptx, threads, sharedBytes, perBlock, scheduler, usesMulticast, tensorMaps, externals, printSites,
               dotInstructions, assembly] = program;
  const auto& [isPersistent, rounds, groupAxis, clusterAxis] = scheduler;
  return format(
      "    .entry = {}, .architecture = {}, .runs_on_later = {},\n"
      "    .threads = {}, .shared_bytes = {}, .parameter_count = {}, .map_count = {},\n"
      "    .is_cooperative = {}, .is_persistent = {}, .uses_multicast = {},\n"
      "    .rounds = {}, .group_axis = {}, .least_group_size = {}, .cluster_axis = {},\n"
      "    .programs_per_block = {{{}, {}, {}}},\n",
      CSource::quote(entry), job.target.architecture, runsOnLaterChips(ptx), threads, sharedBytes,
      job.function.parameters.size(), tensorMaps.size(), job.options.cooperative, isPersistent, usesMulticast, rounds,
      groupAxis, gpu::TileScheduler::kLeastGroupSize, clusterAxis, perBlock.x, perBlock.y, perBlock.z);
}

}  // namespace

CodeInC gpuCodeInC(const Job& job) {
  const GpuBinary binary = deserialize(codeOf(job));
  const gpu::Program& program = binary.program;
  std::string members = recipeOf(program, job);
  const std::string maps = describeMaps(program.tensorMaps, job.function);
  const std::string name = format("despina_{}_{}", CSource::identifier(job.function.name),
                                  digest(program.text + members + maps).substr(0, 16));

  std::string text = format("static const char {}_ptx[] ={};\n", name, linesInC(program.text));
  members += format("    .ptx = {}_ptx,\n", name);
  if (!binary.image.empty()) {
    text += format("static _Alignas(16) const char {}_cubin[] ={};\n", name, bytesInC(binary.image));
    members += format("    .cubin = {}_cubin,\n", name);
  }
  if (!program.tensorMaps.empty()) {
    text += format("static void {}_maps(const uint64_t* values, despina_tiling* maps) {{\n{}}}\n", name, maps);
    members += format("    .describe_maps = {}_maps,\n", name);
  }
  if (program.hasAnchor()) members += format("    .anchor = \"{}\",\n", gpu::kTensorMapAnchor);
  return {.name = name,
          .definitions = text + format("static despina_gpu_code {} = {{\n{}}};\n", name, members),
          .rank = job.target.architecture,
          .tensorMaps = program.tensorMaps.size()};
}

}  // namespace despina::runtime

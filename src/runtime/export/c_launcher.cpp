#include "runtime/export/c_launcher.h"

#include <algorithm>

#include "despina/error.h"
#include "runtime/export/c_text.h"
#include "runtime/export/tables.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

constexpr std::string_view kBanner = "/* Made by `despina compile`. */\n";

}  // namespace

CLauncher::CLauncher(const Job& job, std::vector<KernelType> types, std::string_view name)
    : job_(job),
      types_(std::move(types)),
      name_(name.empty() ? "launch_" + CSource::identifier(job.function.name) : name) {
  if (!CSource::isFreeName(name_))
    throw Error("bad-argument", format("'{}' cannot be the name of a C function", name_));
  // The suffix keeps a parameter's name clear of C's keywords, of its macros and of the launcher's own names.
  for (const ir::Parameter& parameter : job.function.parameters) {
    std::string unique = CSource::identifier(parameter.name) + "_";
    while (std::ranges::count(parameterNames_, unique) > 0) unique += '_';
    parameterNames_.push_back(unique);
  }
}

std::string CLauncher::prototype() const {
  std::string text = format("int {}({}int32_t grid_x, int32_t grid_y, int32_t grid_z", name_,
                            job_.target.isGpu() ? "void* stream, " : "");
  for (size_t i = 0; i < types_.size(); ++i) text += format(", {} {}", typeInC(types_[i]), parameterNames_[i]);
  return text + ")";
}

std::string CLauncher::header() const {
  const std::string usage =
      job_.target.isGpu()
          ? format(
                "/* Launches on a stream of the current CUDA context, for an sm_{}. Link with -lcuda.\n"
                "   Gives 0, or -1 if an argument breaks a promise of the signature, -4 on a GPU that the code is not "
                "for,\n"
                "   or the driver's CUresult. */",
                job_.target.architecture)
          : "/* Runs the grid: on all cores if compiled with -fopenmp. Link with -lm.\n"
            "   Gives 0, or -1 if an argument breaks a promise of the signature, -2 if an assertion fails,\n"
            "   -3 if memory runs out, -4 on a processor that the code is not for. */";
  return format("{}#pragma once\n\n#include <stdint.h>\n\n{}\n#ifdef __cplusplus\nextern \"C\"\n#endif\n{};\n", kBanner,
                usage, prototype());
}

std::string CLauncher::source(const std::vector<CVariant>& variants) const {
  std::vector<const CVariant*> table;
  table.reserve(variants.size());
  for (const CVariant& variant : variants) table.push_back(&variant);
  const CSource tables = writeTables(name_, {table}, DriverAccess::Linked);
  if (!tables.omissions.empty()) throw Error(tables.omissions[0].error);

  std::string body = format("  uint64_t values[{} + 1] = {{0}};\n", types_.size());
  for (size_t i = 0; i < types_.size(); ++i)
    body += format("  memcpy(&values[{0}], &{1}, sizeof {1});\n", i, parameterNames_[i]);
  body +=
      format("  const despina_call call = {{{}, {}, {{grid_x, grid_y, grid_z}}, values, NULL}};\n",
             CSource::quote(job_.function.name), job_.target.isGpu() ? "despina_cuda(-1, stream)" : "despina_cpu()");
  return format("{}{}\n{} {{\n{}  return despina_launch(despina_table_0, &call);\n}}\n", kBanner, tables.text,
                prototype(), body);
}

}  // namespace despina::runtime

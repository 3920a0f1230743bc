#include "runtime/export/tables.h"

#include <algorithm>
#include <set>

#include "despina/error.h"
#include "despina/tuning.h"
#include "runtime/export/code.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

#include "c_runtime.inc"

struct TableEntry {
  size_t table = 0;
  size_t position = 0;
  const CVariant* variant = nullptr;
  std::optional<CodeInC> code;
  std::optional<Error> failure;
};

std::vector<TableEntry> distinctEntries(const std::vector<std::vector<const CVariant*>>& tables) {
  std::vector<TableEntry> entries;
  for (size_t table = 0; table < tables.size(); ++table) {
    const auto first = std::ssize(entries);
    for (const CVariant* variant : tables[table]) {
      const auto twin = std::find_if(entries.begin() + first, entries.end(), [&](const TableEntry& other) {
        return other.variant->target == variant->target && other.variant->assumptions == variant->assumptions;
      });
      if (twin == entries.end()) {
        entries.push_back({table, entries.size(), variant});
      } else if (variant->isGeneral && !twin->variant->isGeneral) {
        twin->variant = variant;
      }
    }
  }
  return entries;
}

void compileEntry(TableEntry& entry, std::string_view name) {
  const Job& job = entry.variant->job;
  try {
    entry.code = job.target.isGpu() ? gpuCodeInC(job) : cpuCodeInC(job, name);
  } catch (const Error& error) {
    entry.failure = error;
  }
}

/// The fastest comes first.
std::tuple<int, int, size_t> precedenceOf(const TableEntry& entry) {
  int weight = 0;
  for (const Assumption& assumption : entry.variant->assumptions) weight += assumption.weight;
  return {entry.code ? -entry.code->rank : 0, -weight, entry.position};
}

std::string guarded(const std::string& guard, const std::string& text) {
  return guard.empty() ? text : format("#if {}\n{}#endif\n", guard, text);
}

class TableWriter {
 public:
  explicit TableWriter(size_t tableCount) : rows_(tableCount) {}

  void add(size_t table, const CVariant& variant, const CodeInC& code) {
    const bool isGpu = variant.job.target.isGpu();
    (isGpu ? hasGpuCode_ : hasCpuCode_) = true;
    mostParameters_ = std::max(mostParameters_, variant.job.function.parameters.size());
    mostMaps_ = std::max(mostMaps_, code.tensorMaps);
    if (!isGpu && defined_.insert(code.processor).second) definitions_ += "\n" + guarded(code.guard, code.processor);
    if (defined_.insert(code.name).second) definitions_ += "\n" + guarded(code.guard, code.definitions);
    rows_[table] += guarded(code.guard, format("    {{{}, .{} = &{}}},\n", misfitFunction(variant.assumptions),
                                               isGpu ? "gpu" : "cpu", code.name));
  }

  std::string text(DriverAccess driver) const {
    std::string text = "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n";
    if (hasCpuCode_) text += "#define DESPINA_HAS_CPU_CODE\n";
    if (hasGpuCode_) {
      text += format("#define DESPINA_HAS_GPU_CODE\n#define DESPINA_MOST_PARAMETERS {}\n#define DESPINA_MOST_MAPS {}\n",
                     mostParameters_, mostMaps_);
      if (driver == DriverAccess::Linked) text += "#define DESPINA_LINKS_DRIVER\n";
    }
    text += format("\n{}\n{}", kInterfaceInC, kVariantsInC);
    if (hasCpuCode_) text += format("\n{}", kCpuInC);
    if (hasGpuCode_) text += format("\n{}\n{}", kDriverInC, kGpuInC);
    text += definitions_;
    for (size_t table = 0; table < rows_.size(); ++table) {
      text += format("\nstatic const despina_variant despina_table_{}[] = {{\n{}    {{NULL, NULL, NULL}},\n}};\n",
                     table, rows_[table]);
    }
    return text;
  }

 private:
  std::string misfitFunction(const std::vector<Assumption>& assumptions) {
    const std::string tests = join(assumptions, "", [](const Assumption& assumption) {
      return format("  if (!({})) return {};\n", assumption.holds, CSource::quote(assumption.complaint));
    });
    const auto [found, isNew] = misfits_.emplace(tests, format("despina_misfit_{}", misfits_.size()));
    if (isNew) {
      definitions_ += format(
          "\n__attribute__((unused)) static const char* {}(const despina_call* call) {{\n"
          "  __attribute__((unused)) const uint64_t* values = call->values;\n{}  return NULL;\n}}\n",
          found->second, tests);
    }
    return ".misfit = " + found->second;
  }

  std::vector<std::string> rows_;
  std::string definitions_;
  std::set<std::string> defined_;
  std::map<std::string, std::string> misfits_;  ///< their names, by their bodies
  bool hasCpuCode_ = false;
  bool hasGpuCode_ = false;
  size_t mostParameters_ = 0;
  size_t mostMaps_ = 1;  ///< C has no empty arrays
};

}  // namespace

CSource writeTables(std::string_view name, const std::vector<std::vector<const CVariant*>>& tables,
                    DriverAccess driver) {
  std::vector<TableEntry> entries = distinctEntries(tables);
  compileAll(entries.size(), [&](size_t index) { compileEntry(entries[index], name); });
  std::ranges::sort(entries, {}, precedenceOf);

  CSource source;
  TableWriter writer(tables.size());
  for (const auto& [table, position, variant, code, failure] : entries) {
    if (code) writer.add(table, *variant, *code);
    if (failure && variant->isGeneral) source.omissions.push_back({table, variant->target, *failure});
  }
  source.text = writer.text(driver);
  return source;
}

}  // namespace despina::runtime

std::string_view despina::CSource::interface() { return runtime::kInterfaceInC; }

#include <algorithm>
#include <cctype>
#include <set>
#include <sstream>

#include "cpu/machine/detection.h"
#include "cpu/run/frame.h"
#include "cpu/run/manifest.h"
#include "despina/c_source.h"
#include "despina/cache.h"
#include "despina/error.h"
#include "runtime/cache/digest.h"
#include "runtime/export/c_text.h"
#include "runtime/export/code.h"
#include "runtime/launch/effects.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

static_assert(sizeof(cpu::Frame) == 72, "c/cpu.c repeats this structure");

/// The assembly, and the package that holds its manifest. They come from the disk cache, or are left there.
std::pair<std::string, cpu::Manifest> assemblyOf(const Job& job) {
  const std::string key = job.cacheKey();
  const std::string assemblyKey = "assembly\n" + key;
  std::optional<std::string> assembly = cache::load(assemblyKey);
  std::optional<std::string> package = cache::load(key);
  if (!assembly || !package) {
    package = job.compileForCpu([&](std::string_view form, const std::string& text) {
      if (form == "asm") assembly = text;
    });
    cache::store(key, *package);
    cache::store(assemblyKey, assembly.value_or(""));
  }
  return {assembly.value_or(""), cpu::Package::fromBytes(*package).manifest};
}

/// The directives that describe a whole file would clash with the C compiler's own.
bool isFileWide(std::string_view line) {
  constexpr std::string_view kFileWide[] = {"\t.file", "\t.ident", "\t.addrsig", "\t.globl", "\t.section\t\".note"};
  return std::ranges::any_of(kFileWide, [&](auto directive) { return line.starts_with(directive); });
}

/// Makes assembly fit to share a file with other code, by putting `prefix` before every name that it defines.
std::string embeddable(const std::string& assembly, const std::string& prefix) {
  const auto isInSymbol = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  std::string kept;
  std::set<std::string, std::less<>> labels;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    const auto end = std::ranges::find_if_not(line, isInSymbol);
    if (end != line.end() && *end == ':') labels.emplace(line.begin(), end);
    if (!isFileWide(line)) kept += line + '\n';
  }
  std::string renamed;
  for (auto start = kept.begin(); start != kept.end();) {
    const auto end = std::find_if_not(start, kept.end(), isInSymbol);
    const std::string_view word(start, end);
    if (word.starts_with(".L")) renamed += ".L";  // which keeps it out of the symbol table
    if (word.starts_with(".L") || labels.contains(word)) renamed += prefix;
    start = std::find_if(end, kept.end(), isInSymbol);
    renamed.append(word).append(end, start);
  }
  return renamed;
}

/// A function of libdevice in terms of C's own library, on the doubles `x0`, `x1` and `x2`.
std::optional<std::string> mathInC(const cpu::Manifest::Math& math) {
  constexpr std::string_view kLibm =
      " acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor fmax"
      " fmin fmod hypot j0 j1 lgamma llrint llround log log10 log1p log2 logb nearbyint pow remainder rint round"
      " sin sinh sqrt tan tanh tgamma trunc y0 y1 ";
  static const std::map<std::string_view, std::string_view> kFormulas = {
      {"exp10", "pow(10, x0)"},
      {"ilogb", "fmin(fmax(logb(x0), INT32_MIN), INT32_MAX)"},
      {"ldexp", "ldexp(x0, (int)fmin(fmax(x1, -1e5), 1e5))"},
      {"normcdf", "erfc(-x0 / M_SQRT2) / 2"},
      {"powi", "pow(x0, x1)"},
      {"rcbrt", "1 / cbrt(x0)"},
      {"rhypot", "1 / hypot(x0, x1)"},
      {"rsqrt", "1 / sqrt(x0)"},
  };
  const auto isNative = [](DType type) { return bitWidth(type) >= 32; };
  if (!isNative(math.result) || !std::ranges::all_of(math.operands, isNative)) return std::nullopt;
  if (math.name == "fma")
    return math.result == DType::F32 ? "fmaf((float)x0, (float)x1, (float)x2)" : "fma(x0, x1, x2)";
  if (const auto found = kFormulas.find(math.name); found != kFormulas.end()) return std::string(found->second);
  if (kLibm.find(" " + math.name + " ") == std::string_view::npos) return std::nullopt;
  return format("{}({})", math.name, math.operands.size() == 1 ? "x0" : "x0, x1");
}

std::string mathCase(size_t site, const cpu::Manifest::Math& math) {
  const std::optional<std::string> formula = mathInC(math);
  if (!formula) {
    throw Error("unsupported-in-c",
                format("C's own library has no {}, so this kernel needs Despina to run", math.name));
  }
  std::string text = format("    if (site == {}) {{\n", site);
  for (size_t n = 0; n < math.operands.size(); ++n) {
    text += format(
        "      {0} operand{1};\n"
        "      memcpy(&operand{1}, &bits[{1} * lanes + lane], sizeof operand{1});\n"
        "      const double x{1} = (double)operand{1};\n",
        typeInC({math.operands[n]}), n);
  }
  return text + format(
                    "      const {0} result = ({0})({1});\n"
                    "      bits[lane] = 0;\n"
                    "      memcpy(&bits[lane], &result, sizeof result);\n"
                    "    }}\n",
                    typeInC({math.result}), *formula);
}

std::string mathFunction(const std::string& name, const std::vector<cpu::Manifest::Math>& maths) {
  std::string cases;
  for (size_t site = 0; site < maths.size(); ++site) cases += mathCase(site, maths[site]);
  return format(
      "static void {}(despina_frame* frame, int64_t site, int64_t lanes, uint64_t* bits) {{\n"
      "  (void)frame;\n"
      "  for (int64_t lane = 0; lane < lanes; ++lane) {{\n{}  }}\n}}\n",
      name, cases);
}

}  // namespace

CodeInC cpuCodeInC(const Job& job, std::string_view owner) {
  if (job.options.cooperative && programsMayWait(job.function))
    throw Error("unsupported-in-c", "a cooperative launch needs Despina to run on a CPU");
  const auto [assembly, manifest] = assemblyOf(job);
  if (!manifest.prints.empty()) throw Error("unsupported-in-c", "a kernel that prints needs Despina to run on a CPU");
  const cpu::Detection detection = cpu::detectionOf(job.cpuOptions());
  const std::string processor = "despina_processor_" + digest(detection.test).substr(0, 8);
  const std::string assertions = join(manifest.assertions, ", ", [](const Diagnostic& assertion) {
    return CSource::quote(format("{}:{}: {}", assertion.where.file, assertion.where.line, assertion.message));
  });
  const std::string maths = mathFunction("", manifest.maths);
  const std::string contents = format("{} {} {} {} {} {} {}", owner, processor, assembly, assertions, maths,
                                      manifest.arenaBytes, manifest.mayWait);
  const std::string name =
      format("despina_{}_{}", CSource::identifier(job.function.name), digest(contents).substr(0, 16));

  // Global, since with link-time optimisation the assembly and its caller may end up in different objects.
  const std::string entry = format("{}_{}", name, cpu::kEntryName);
  const std::string embedded =
      format(".pushsection .text\n.globl {0}\n.hidden {0}\n{1}.popsection\n", entry, embeddable(assembly, name + "_"));
  std::string text = format("__asm__({});\n", linesInC(embedded));
  // The function is never called. A directive in its place would also bind the C compiler's own code after it.
  if (!detection.targetAttribute.empty()) {
    text = format("__attribute__((used, target(\"{}\"))) static void {}_holder(void) {{\n{}}}\n",
                  detection.targetAttribute, name, text);
  }
  text += format("__attribute__((visibility(\"hidden\"))) void {}(despina_frame*, void* arena);\n", entry);
  std::string members = format(".processor = &{}, .entry = {}, .arena_bytes = {}, .may_wait = {}", processor, entry,
                               manifest.arenaBytes, manifest.mayWait);
  if (const auto [x, y, z] = manifest.programsPerBlock; x * y * z > 1) {
    members +=
        format(", .programs_per_block = {{{}, {}, {}}}, .fused_parameters = {}", x, y, z, manifest.parameterCount);
  }
  if (!manifest.maths.empty()) {
    text += mathFunction(name + "_math", manifest.maths);
    members += format(", .math = {}_math", name);
  }
  if (!assertions.empty()) {
    text += format("static const char* const {}_assertions[] = {{{}}};\n", name, assertions);
    members += format(", .assertions = {}_assertions", name);
  }
  return {
      .name = name,
      .definitions = text + format("static despina_cpu_code {} = {{{}}};\n", name, members),
      .rank = detection.rank,
      .guard = detection.guard,
      .processor = format("{0}static bool {1}_test(void) {{\n{2}}}\nstatic despina_processor {1} = {{{1}_test, 0}};\n",
                          detection.includes, processor, detection.test)};
}

}  // namespace despina::runtime

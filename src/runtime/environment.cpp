#include "runtime/environment.h"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "despina/error.h"
#include "despina/kernel.h"
#include "gpu/target.h"
#include "support/format.h"

namespace despina {
namespace {

std::string lowerCase(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

bool flag(const char* name, bool otherwise) {
  const std::string text = lowerCase(runtime::setting(name));
  if (text.empty()) return otherwise;
  return text == "1" || text == "true" || text == "on" || text == "yes" || text == "y";
}

DotPrecision dotPrecisionSetting() {
  const std::string text = runtime::setting("TRITON_F32_DEFAULT");
  if (text.empty()) return DotPrecision::Default;
  if (text == "ieee") return DotPrecision::Ieee;
  if (text == "tf32") return DotPrecision::Tf32;
  if (text == "tf32x3") return DotPrecision::Tf32x3;
  throw Error("bad-setting", format("TRITON_F32_DEFAULT is '{}', but must be ieee, tf32 or tf32x3", text));
}

/// It is found as the library loads, since its path may be relative to a folder that the program then leaves.
const std::string kLibraryFolder = [] {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&lowerCase), &self);
  std::error_code unknown;
  return std::filesystem::absolute(self.dli_fname, unknown).parent_path().string();
}();

}  // namespace

std::string runtime::setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<uint64_t> runtime::sizeSetting(const char* name) {
  const std::string text = setting(name);
  if (text.empty()) return std::nullopt;
  double number = -1;
  std::string unit = lowerCase(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  std::erase(unit, ' ');
  if (unit.empty()) unit = "m";
  const size_t power = std::string_view("bkmgt").find(unit[0]);
  const bool isUnit = unit.size() == 1 || (power > 0 && (unit.substr(1) == "b" || unit.substr(1) == "ib"));
  if (!(number >= 0) || power == std::string_view::npos || !isUnit) {
    throw Error("bad-setting",
                format("{} is '{}', but must be a number of megabytes, or a size such as 500M or 10G", name, text));
  }
  return static_cast<uint64_t>(std::min(std::ldexp(number, 10 * static_cast<int>(power)), 0x1p60));
}

std::string runtime::programPath() { return kLibraryFolder + "/../bin/despina"; }

std::string runtime::packagesFolder() { return kLibraryFolder + "/../../"; }

std::string runtime::toolkitFolder() {
  return (setting("CUDA_HOME").empty() ? "/usr/local/cuda" : setting("CUDA_HOME")) + "/";
}

int runtime::parseArchitecture(std::string_view text, std::string_view what) {
  if (text.starts_with("gfx"))
    throw Error("bad-target", format("{} is '{}', but must be one of NVIDIA's, such as sm_90", what, text));
  std::string_view digits = text.starts_with("sm") ? text.substr(text.starts_with("sm_") ? 3 : 2) : "";
  if (digits.ends_with('a')) digits.remove_suffix(1);
  int architecture = 0;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, architecture).ptr != end ||
      architecture < gpu::TargetInfo::kEarliestArchitecture) {
    throw Error("bad-target", format("{} is '{}', but a GPU is named as sm_75, sm_90 or later", what, text));
  }
  return architecture;
}

CompileOptions CompileOptions::fromEnvironment() {
  const std::string architecture = runtime::setting("TRITON_OVERRIDE_ARCH");
  return {.architecture = architecture.empty() ? 0 : runtime::parseArchitecture(architecture, "TRITON_OVERRIDE_ARCH"),
          .debug = flag("TRITON_DEBUG", false),
          .allowsContraction = flag("TRITON_DEFAULT_FP_FUSION", true),
          .interprets = flag("TRITON_INTERPRET", false),
          .checks = flag("DESPINA_CHECK", false),
          .dotPrecision = dotPrecisionSetting(),
          .strict = flag("DESPINA_STRICT", false)};
}

void CompileOptions::followPrecisionSettings() {
  allowsContraction = flag("TRITON_DEFAULT_FP_FUSION", allowsContraction);
  if (const DotPrecision precision = dotPrecisionSetting(); precision != DotPrecision::Default)
    dotPrecision = precision;
}

}  // namespace despina

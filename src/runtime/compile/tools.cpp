#include "despina/tools.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <sstream>

#include "despina/error.h"
#include "runtime/environment.h"
#include "support/format.h"

namespace despina {
namespace {

bool isProgram(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown) && access(path.c_str(), X_OK) == 0;
}

/// As a shell would: a name with no slash is looked for on the PATH.
std::optional<std::string> findProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return isProgram(name) ? std::optional(name) : std::nullopt;
  std::istringstream folders(runtime::setting("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::string path = std::filesystem::path(folder) / name; isProgram(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> findTool(std::string_view name) {
  std::string variable = format("TRITON_{}_PATH", name);
  std::ranges::transform(variable, variable.begin(), [](unsigned char c) { return std::toupper(c); });
  if (const std::string chosen = runtime::setting(variable.c_str()); !chosen.empty()) {
    if (std::optional<std::string> path = findProgram(chosen)) return path;
    throw Error("bad-setting", format("{} is '{}', but there is no such program", variable, chosen));
  }
  const std::string packages = runtime::packagesFolder();
  for (const std::string& folder :
       {packages + "nvidia/cu13/bin/", packages + "torch/bin/", packages + "triton/backends/nvidia/bin/",
        runtime::toolkitFolder() + "bin/", std::string()}) {
    if (std::optional<std::string> path = findProgram(folder + std::string(name))) return path;
  }
  return std::nullopt;
}

}  // namespace despina

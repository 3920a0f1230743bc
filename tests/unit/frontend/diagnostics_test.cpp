// Each file in diagnostics/ holds kernels that are wrong, and after a rule what the compiler says about each.
// To accept a change in the messages, run this program with REFRESH=1 and read the diff.

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "frontend/file_host.h"
#include "frontend/frontend.h"
#include "support/format.h"

namespace despina::frontend {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRule = "\n# ---- expected ----\n";

std::string contentsOf(const fs::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// A parameter's name says what it gets: X a pointer, Const a read-only one, n an int32, and SIZE the constant 16.
std::vector<Constant> argumentsFor(const std::shared_ptr<const Host>& kernel) {
  return parseArguments(join(parametersOf(kernel), ",", [](const Parameter& parameter) {
    return parameter.isConstexpr       ? "16"
           : parameter.name == "X"     ? "*fp32"
           : parameter.name == "Const" ? "*kfp32"
                                       : "i32";
  }));
}

std::string diagnose(const SourceFile& source) {
  const KernelFile file(source);
  std::string report;
  for (const std::string& name : file.kernelNames()) {
    if (name.starts_with('_')) continue;
    try {
      translate(file.kernel(name), argumentsFor(file.kernel(name)), {});
      ADD_FAILURE() << name << " compiled";
    } catch (const Error& error) {
      report += format("\n[{}]\n{}\n", error.diagnostic().name, error.what());
    }
  }
  return report;
}

fs::path folder() { return fs::path(DESPINA_TESTS_DIR) / "unit/frontend/diagnostics"; }

TEST(Diagnostics, HaveTheExpectedText) {
  for (const fs::path& path : fs::directory_iterator(folder())) {
    const std::string before = contentsOf(path);
    const std::string source = before.substr(0, before.find(kRule));
    const std::string after = source + std::string(kRule) + diagnose({path.stem().string() + ".py", source});
    if (std::getenv("REFRESH") != nullptr) {
      std::ofstream(path) << after;
    } else {
      EXPECT_EQ(before, after) << path;
    }
  }
}

TEST(Diagnostics, AreAllTested) {
  std::string expected;
  for (const fs::path& path : fs::recursive_directory_iterator(folder().parent_path())) {
    if (fs::is_regular_file(path)) expected += contentsOf(path);
  }
  const std::regex named(R"re((?:fail\(|Poison\{|Error\(\{?)\s*"([a-z-]+)")re");
  for (const fs::path& path : fs::recursive_directory_iterator(fs::path(DESPINA_TESTS_DIR) / "../src/frontend")) {
    const std::string text = path.extension() == ".cpp" ? contentsOf(path) : "";
    for (std::sregex_iterator match(text.begin(), text.end(), named), end; match != end; ++match) {
      EXPECT_NE(expected.find(format("[{}]", match->str(1))), std::string::npos) << match->str(1) << " in " << path;
    }
  }
}

}  // namespace
}  // namespace despina::frontend

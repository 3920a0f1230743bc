// Each file in diagnostics/ holds kernels that are wrong, and after a rule what the compiler says about each.

#include <regex>

#include "../expectations.h"
#include "frontend/file_host.h"
#include "frontend/frontend.h"
#include "support/format.h"

namespace despina::frontend {
namespace {

namespace fs = std::filesystem;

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
      translate(file.kernel(name), argumentsFor(file.kernel(name)), {.strict = source.path == "strict.py"});
      ADD_FAILURE() << name << " compiled";
    } catch (const Error& error) {
      report += format("\n[{}]\n{}\n", error.diagnostic().name, error.what());
    }
  }
  return report;
}

fs::path folder() { return fs::path(DESPINA_TESTS_DIR) / "unit/frontend/diagnostics"; }

TEST(Diagnostics, HaveTheExpectedText) {
  checkExpectations(
      folder(), [](const std::string& name, const std::string& source) { return diagnose({name + ".py", source}); });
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

#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace despina {

inline std::string contentsOf(const std::filesystem::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// Each file in the folder holds an input and, after a rule, what `respond(name, input)` must make of it. To accept a
/// change, run the test with REFRESH=1 and read the diff.
template <typename Respond>
void checkExpectations(const std::filesystem::path& folder, Respond respond) {
  const std::string rule = "\n# ---- expected ----\n";
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    const std::string before = contentsOf(path);
    const std::string input = before.substr(0, before.find(rule));
    const std::string after = input + rule + respond(path.stem().string(), input);
    if (std::getenv("REFRESH") != nullptr) {
      std::ofstream(path) << after;
    } else {
      EXPECT_EQ(before, after) << path;
    }
  }
}

}  // namespace despina

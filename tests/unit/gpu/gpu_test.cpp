// Each file in cases/ is named after a pass, and then, after a dot, after what it shows. Its first line gives the
// options. The input goes through the whole back end, and what is expected is the text after that pass.

#include "gpu/gpu.h"

#include <regex>

#include "../expectations.h"
#include "ir/reader.h"

namespace despina::gpu {
namespace {

Options optionsOf(const std::string& input) {
  std::smatch match;
  EXPECT_TRUE(std::regex_search(input, match, std::regex(R"(^# sm_(\d+), (\d+) warps, (\d+) stages)")));
  return {
      .target = gpu::TargetInfo::of(std::stoi(match[1])), .warps = std::stoi(match[2]), .stages = std::stoi(match[3])};
}

TEST(GpuPasses, GiveTheExpectedIr) {
  checkExpectations(DESPINA_TESTS_DIR "/unit/gpu/cases", [](const std::string& name, const std::string& input) {
    const std::string pass = name.substr(0, name.find('.'));
    std::string before;
    std::string after;
    compile(ir::read(input), optionsOf(input), [&](std::string_view stage, const std::string& text) {
      if (after.empty()) (stage == pass ? after : before) = text;
    });
    EXPECT_NE(before, after) << name << " does not fire";
    return after;
  });
}

}  // namespace
}  // namespace despina::gpu

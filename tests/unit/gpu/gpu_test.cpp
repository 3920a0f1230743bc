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

TEST(GpuFit, GivesAnAssemblerThatSpillsTheRegistersThatNoOtherBlockCouldUse) {
  const auto withRegisters = [](int registers) {
    Options options{.target = TargetInfo::of(80), .warps = 32};
    options.assemble = [&](const Program& program) {
      return program.text.find(".maxnreg 64") == std::string::npos ? Assembly{.registers = registers, .spilledBytes = 8}
                                                                   : Assembly{.registers = 48};
    };
    const char* const kernel = R"(kernel clear(%Out: ptr divisor=16) {
      %yes = constant true : i1
      %zeros = constant 0.0 : fp32[4096]
      %at0 = constant 0 : i64
      %at1 = constant 1 : i64
      %end = constant 4096 : i64
      store %Out, %yes, %zeros, %at1, %at0, %end
    })";
    return compile(ir::read(kernel), options).assembly.value_or(Assembly{}).registers;
  };
  EXPECT_EQ(withRegisters(40), 48);
  EXPECT_EQ(withRegisters(32), 32);  // two such blocks are resident
}

}  // namespace
}  // namespace despina::gpu

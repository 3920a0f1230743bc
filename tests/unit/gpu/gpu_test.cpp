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

const char* const kClear = R"(kernel clear(%Out: ptr divisor=16) {
  %yes = constant true : i1
  %zeros = constant 0.0 : fp32[4096]
  %at0 = constant 0 : i64
  %at1 = constant 1 : i64
  %end = constant 4096 : i64
  store %Out, %yes, %zeros, %at1, %at0, %end
})";

/// Its loop loads one iteration ahead, into registers.
const char* const kTotal =
    R"(kernel total(%X: ptr divisor=16 overlap_group=1, %Out: ptr divisor=16 overlap_group=2, %n: i32) {
  %yes = constant true : i1
  %zeros = constant 0.0 : fp32[512]
  %at0 = constant 0 : i64
  %at1 = constant 1 : i64
  %end = constant 512 : i64
  %total = for %n, %zeros : fp32[512] (%k: i32, %sum: fp32[512]) {
    %row = offset %X, %k scale=2048 : ptr
    %x = load %row, %yes, %zeros, %at1, %at0, %end : fp32[512]
    %next = add %sum, %x : fp32[512]
    yield %next
  }
  store %Out, %yes, %total, %at1, %at0, %end
})";

TEST(GpuFit, SpillsOnlyForALoneBlockThatDoesNotLoadAhead) {
  const auto spilledBytes = [](const char* kernel, int registers, int capped) {
    Options options{.target = TargetInfo::of(80), .warps = 16};
    options.assemble = [&](const Program& program) {
      return program.text.find(".maxnreg") == std::string::npos ? Assembly{.registers = registers}
                                                                : Assembly{.registers = capped, .spilledBytes = 8};
    };
    return compile(ir::read(kernel), options).assembly.value_or(Assembly{}).spilledBytes;
  };
  EXPECT_EQ(spilledBytes(kClear, 72, 64), 8);
  EXPECT_EQ(spilledBytes(kClear, 48, 40), 0);  // two blocks are resident as it is
  EXPECT_EQ(spilledBytes(kTotal, 72, 64), 0);
}

TEST(GpuFit, StopsLoadingAheadIfThatEndsTheSpills) {
  const auto loadsAhead = [](int spilledWith, int spilledWithout) {
    const auto hasTwoLoads = [](const Program& program) {
      return program.text.find("ld.global") != program.text.rfind("ld.global");
    };
    Options options{.target = TargetInfo::of(80), .warps = 4};
    options.assemble = [&](const Program& program) {
      return Assembly{.registers = 255, .spilledBytes = hasTwoLoads(program) ? spilledWith : spilledWithout};
    };
    return hasTwoLoads(compile(ir::read(kTotal), options));
  };
  EXPECT_TRUE(loadsAhead(0, 0));
  EXPECT_FALSE(loadsAhead(16, 0));
  EXPECT_TRUE(loadsAhead(16, 8));
}

TEST(GpuFit, GivesAnAssemblerThatSpillsTheRegistersThatNoOtherBlockCouldUse) {
  const auto withRegisters = [](int registers) {
    Options options{.target = TargetInfo::of(80), .warps = 32};
    options.assemble = [&](const Program& program) {
      return program.text.find(".maxnreg 64") == std::string::npos ? Assembly{.registers = registers, .spilledBytes = 8}
                                                                   : Assembly{.registers = 48};
    };
    return compile(ir::read(kClear), options).assembly.value_or(Assembly{}).registers;
  };
  EXPECT_EQ(withRegisters(40), 48);
  EXPECT_EQ(withRegisters(32), 32);  // two such blocks are resident
}

}  // namespace
}  // namespace despina::gpu

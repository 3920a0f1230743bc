// The C++ interface, as a program with no Python uses it.

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include "despina/despina.h"

namespace despina {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kSource = R"(
import torch, triton, triton.language as tl

@triton.jit
def scale(X, Out, n, factor=2.0, BLOCK: tl.constexpr = 4, VIA: tl.constexpr = None, MODE: tl.constexpr = "store"):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.static_assert(BLOCK < 100)
    x = tl.load(X + i, mask=i < n) * factor
    if VIA is not None:
        x = x.to(VIA)
    if MODE == "add":
        x += tl.load(Out + i, mask=i < n)
    tl.store(Out + i, x, mask=i < n)

@triton.jit
def exact(Out, value: tl.float64, wide: tl.int64, real: float, unused: torch.Tensor):
    tl.static_assert(real.dtype == tl.float32)
    tl.store(Out, value + (wide << 32))

@triton.jit
def only(Out, WANTED: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK == WANTED)
    tl.store(Out, BLOCK)

print(torch.zeros(3))
)";

class KernelTest : public testing::Test {
 protected:
  void SetUp() override { setenv("DESPINA_CACHE_DIR", mkdtemp(folder.data()), 1); }
  void TearDown() override {
    cache::clear();
    rmdir(folder.c_str());
  }

  std::string folder = testing::TempDir() + "despina-XXXXXX";
  const Kernel scale = Kernel::fromSource(kSource, "scale");
  const std::vector<float> x{0.25, 1.25, 2.25};
  std::vector<float> out{9, 9, 9, 9};
};

TEST_F(KernelTest, TakesArgumentsByPositionByNameAndByDefault) {
  scale.launch({1}, {x, out, x.size()});
  EXPECT_THAT(out, ElementsAre(0.5, 2.5, 4.5, 9));
  scale.launch({2},
               {x.data(), out.data(), {"BLOCK", 2}, {"n", 3}, {"factor", -3}, {"VIA", DType::I32}, {"MODE", "add"}});
  EXPECT_THAT(out, ElementsAre(0.5, -0.5, -1.5, 9));
}

TEST_F(KernelTest, AnnotationsConvertNumbers) {
  double result = 0;
  Kernel::fromSource(kSource, "exact").launch({1}, {&result, 0.1, 1, 1, nullptr});
  EXPECT_EQ(result, 0.1 + 4294967296.0);
}

TEST_F(KernelTest, TakesDLPackTensors) {
  const DLTensor tensor{.data = out.data(), .device = {kDLCPU, 0}, .dtype = {kDLFloat, 32, 1}, .byte_offset = 4};
  scale.launch({1}, {x, tensor, 3});
  EXPECT_THAT(out, ElementsAre(9, 0.5, 2.5, 4.5));
}

TEST_F(KernelTest, ADLPackTensorsShapeBoundsIt) {
  int64_t size = 2;
  const DLTensor tensor{
      .data = out.data(), .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = &size};
  EXPECT_THAT([&] { scale.launch({1}, {x, tensor, 3}, {.compile = {.checks = true}}); },
              ThrowsMessage<Error>(HasSubstr("writes Out[2]")));
}

TEST_F(KernelTest, MistakesAreErrors) {
  const auto refuses = [](const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); };
  EXPECT_THAT([&] { scale.launch({1}, {x, out}); }, refuses("argument 'n' of scale() is missing"));
  EXPECT_THAT([&] { scale.launch({1}, {x, out, 3, {"n", 3}}); }, refuses("'n' of scale() is given twice"));
  EXPECT_THAT([&] { scale.launch({1}, {x, out, 3, {"SIZE", 3}}); }, refuses("no parameter 'SIZE'"));
  EXPECT_THAT([&] { scale.launch({-1}, {x, out, 3}); }, refuses("cannot be negative"));
  EXPECT_THAT([&] { scale.launch({1}, {out, x, 3}); }, refuses("<string>:13:5"));
  EXPECT_THAT([&] { Kernel::fromSource(kSource); }, refuses("scale, exact"));
  EXPECT_THAT([&] { Kernel::fromFile("/no/such/file.py"); }, refuses("/no/such/file.py"));
}

TEST_F(KernelTest, ChecksAndExplains) {
  EXPECT_THAT([&] { scale.launch({1}, {x, out, 4}, {.compile = {.checks = true}}); },
              ThrowsMessage<Error>(HasSubstr("out of bounds: lane (3) of program (0, 0, 0) reads X[3]")));
  Report report;
  scale.launch({1}, {x, out, 3}, {.report = &report});
  EXPECT_THAT(out, ElementsAre(0.5, 2.5, 4.5, 9));
  EXPECT_THAT(report.text(), HasSubstr("25% of the lanes are masked off"));
}

TEST_F(KernelTest, ACLauncherIsCooperativeOrRefused) {
  const Kernel waits = Kernel::fromSource(
      "import triton, triton.language as tl\n@triton.jit\ndef waits(Flag):\n    while tl.atomic_add(Flag, 0) == 0: "
      "pass");
  const auto emit = [&](const char* target) { return waits.emit("c", "*i32", target, {.cooperative = true}); };
  EXPECT_THAT(emit("sm_90"), HasSubstr(".is_cooperative = true"));
  EXPECT_THAT([&] { emit("cpu"); }, ThrowsMessage<Error>(HasSubstr("cooperative")));
}

const std::vector<Config> kBlocks{{{{"BLOCK", 4}}}, {{{"BLOCK", 16}}}};

Grid oneProgram(const Config&) { return {1}; }

TEST_F(KernelTest, TuningLeavesNoTrace) {
  Autotuner(scale, kBlocks, {"n"}).launch(oneProgram, {x, out, 3, {"MODE", "add"}});
  EXPECT_THAT(out, ElementsAre(9.5, 11.5, 13.5, 9));

  cache::clear();
  testing::internal::CaptureStderr();
  Autotuner(scale, kBlocks, {"n"}).launch(oneProgram, {out.data(), out.data(), 3});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("scale() is not tuned"));
  EXPECT_THAT(out, ElementsAre(19, 23, 27, 9));
}

TEST_F(KernelTest, StringsAndTypesCountInATuningKey) {
  const Autotuner tuned(scale, kBlocks, {"MODE", "VIA"});
  const auto tunes = [&](const char* mode, DType via) {
    bool hasTuned = false;
    tuned.launch(oneProgram, {x, out, 3, {"MODE", mode}, {"VIA", via}}, {}, [&] { hasTuned = true; });
    return hasTuned;
  };
  EXPECT_TRUE(tunes("add", DType::F16));
  EXPECT_TRUE(tunes("set", DType::F16));
  EXPECT_TRUE(tunes("set", DType::I32));
  EXPECT_FALSE(tunes("add", DType::F16));
}

TEST_F(KernelTest, AConfigurationHoldsAnyConstant) {
  const Autotuner tuned(
      scale, {{{{"BLOCK", 128}, {"MODE", "set"}}}, {{{"BLOCK", 4}, {"MODE", "add"}, {"VIA", DType::I32}}}}, {});
  const Config& winner = tuned.launch(oneProgram, {x, out, 3});
  EXPECT_THAT(out, ElementsAre(9, 11, 13, 9));
  EXPECT_EQ(toString(winner.constants.at("MODE").constant()), "'add'");
  EXPECT_THROW(static_cast<void>(winner.constants.at("MODE") + 1), Error);
  const Config others{{{"a", true}, {"b", 0.5}, {"c", nullptr}, {"d", UINT64_MAX}, {"e", 0}}};
  std::vector<std::string> texts;
  for (const auto& [name, value] : others.constants) texts.push_back(toString(value.constant()));
  EXPECT_THAT(texts, ElementsAre("True", "0.5", "None", "18446744073709551615", "0"));
}

TEST_F(KernelTest, NoWinnerIsKeptWhenAllFail) {
  const Autotuner tuned(scale, {{{{"BLOCK", 128}}}, {{{"BLOCK", 256}}}}, {"n"});
  EXPECT_THROW(tuned.launch(oneProgram, {x, out, 3}), Error);
  EXPECT_EQ(cache::usage().entries, 0);
}

TEST_F(KernelTest, AWinnerThatNoLongerCompilesIsTunedAgain) {
  const Autotuner tuned(Kernel::fromSource(kSource, "only"), kBlocks, {});
  for (const int wanted : {16, 4}) {
    EXPECT_EQ(tuned.launch(oneProgram, {out, wanted}).constants.at("BLOCK"), wanted);
    EXPECT_EQ(out[0], wanted);
  }
}

TEST_F(KernelTest, EightThreadsShareOneAutotuner) {
  const Autotuner tuned(scale, {{{{"BLOCK", 128}}}, {{{"BLOCK", 4}}}, {{{"BLOCK", 16}}}}, {"n"});
  const std::vector<float> ones(64, 1);
  // LLVM publishes its lazy globals by atomics that ThreadSanitizer cannot see, so one thread has them made first.
  std::vector<float> spare(64);
  scale.launch({1}, {ones, spare, 64, {"MODE", "add"}, {"BLOCK", 64}});
  cache::clear();

  std::latch together(8);
  std::atomic<int> tunings = 0;
  const auto work = [&] {
    std::vector<float> sums(64);
    bool hasTuned = false;
    const auto reset = [&] {
      hasTuned = true;
      sums.assign(64, 0);
    };
    const auto grid = [](const Config& config) {
      return Grid{static_cast<int32_t>(64 / config.constants.at("BLOCK"))};
    };
    together.arrive_and_wait();
    for (int i = 0; i < 50; ++i) tuned.launch(grid, {ones, sums, 64, {"MODE", "add"}}, {}, reset);
    EXPECT_THAT(sums, Each(100));
    tunings += hasTuned ? 1 : 0;
  };
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread(work);
  threads.clear();
  EXPECT_EQ(tunings, 1);
  EXPECT_EQ(cache::usage().entries, 3);  // two kernels that compile, and the winner
}

}  // namespace
}  // namespace despina

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"
#include "ir/reader.h"

namespace despina::cpu {
namespace {

/// A kernel in which %id is the program's place in the order of the grid, and %slot is &p[%id].
std::string objectOf(const std::string& body) {
  const ir::Function fn = ir::read(R"(kernel k(%p: ptr) {
    %yes = constant true : i1
    %zero = constant 0 : i32
    %one = constant 1 : i32
    %x = program_id : i32
    %y = program_id axis=1 : i32
    %z = program_id axis=2 : i32
    %width = num_programs : i32
    %height = num_programs axis=1 : i32
    %planes = mul %z, %height : i32
    %row = add %planes, %y : i32
    %start = mul %row, %width : i32
    %id = add %start, %x : i32
    %slot = offset %p, %id scale=4 : ptr
    )" + body + "\n}");
  ir::verify(fn);
  return compile(fn);
}

std::string errorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.diagnostic().name + ": " + error.diagnostic().message;
  }
  return "no error";
}

bool runsEachProgramOnce(const Kernel& counting) {
  std::vector<int32_t> counts(size_t{37} * 41 * 43);
  counting.run(std::array{addressOf(counts.data())}, {37, 41, 43});
  return counts == std::vector<int32_t>(counts.size(), 1);
}

TEST(Launch, RunsEachProgramOnceEvenAfterAFork) {
  const Kernel counting(objectOf("%old = atomic %slot, %yes, %one : i32"));
  EXPECT_TRUE(runsEachProgramOnce(counting));
  const pid_t child = fork();
  if (child == 0) _exit(runsEachProgramOnce(counting) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(runsEachProgramOnce(counting));
}

TEST(Launch, AProgramMayWaitForTheOneBefore) {
  const Kernel chain(objectOf(R"(
    while {
      %turn = load %p, %yes, %zero is_volatile : i32
      %waits = ne %turn, %id : i1
      yield %waits
    } {}
    %old = atomic %p, %yes, %one : i32)"));
  int32_t turn = 0;
  chain.run(std::array{addressOf(&turn)}, {50, 2});
  EXPECT_EQ(turn, 100);
}

TEST(Launch, AFailedAssertionNamesItsProgram) {
  const Kernel kernel(objectOf("%holds = ne %id, %width : i1\nassert %holds text=\"first of a row\""));
  EXPECT_EQ(errorOf([&] { kernel.run(std::array{uint64_t{0}}, {5, 3}); }),
            "assertion-failed: assertion failed in program (0, 1, 0): first of a row");
}

TEST(Launch, LongGridsAndEndlessLoopsCanBeInterrupted) {
  const auto interrupt = [](const std::string& body, Grid grid) {
    return errorOf([&] { Kernel(objectOf(body)).run(std::array{uint64_t{0}}, grid, [] { return true; }); });
  };
  EXPECT_EQ(interrupt("", {1 << 30, 1 << 30}), "interrupted: the launch was interrupted");
  EXPECT_EQ(interrupt("while { yield %yes } {}", {4}), "interrupted: the launch was interrupted");
}

TEST(Launch, Prints) {
  const Kernel kernel(objectOf("%i = iota : i32[2]\nprint %i text=\"i: \"\nprint text=\"done\""));
  testing::internal::CaptureStdout();
  kernel.run(std::array{uint64_t{0}}, {});
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "pid (0, 0, 0) idx (0) i: 0\npid (0, 0, 0) idx (1) i: 1\npid (0, 0, 0) done\n");
}

TEST(Launch, DamagedObjectsAreRefused) {
  std::string object = objectOf("");
  object[object.size() / 2] ^= 1;
  for (const std::string& bytes : {object, object.substr(0, 20), std::string()}) {
    EXPECT_TRUE(errorOf([&] { const Kernel kernel(bytes); }).starts_with("bad-object"));
  }
}

}  // namespace
}  // namespace despina::cpu

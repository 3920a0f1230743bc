#include "eval/eval.h"

#include <gtest/gtest.h>

#include <bit>

#include "ir/reader.h"
#include "ir/verifier.h"

namespace despina::eval {
namespace {

using Numbers = std::vector<int32_t>;

/// Runs `body` with %p pointing at `memory`, %yes true, and %n0 .. %n3 the i64 numbers.
Numbers runOn(Numbers memory, const std::string& body, Grid grid = {}, const Options& options = {}) {
  const ir::Function fn = ir::read(R"(kernel k(%p: ptr) {
    %yes = constant true : i1
    %n0 = constant 0 : i64
    %n1 = constant 1 : i64
    %n2 = constant 2 : i64
    %n3 = constant 3 : i64
    )" + body + "\n}");
  ir::verify(fn);
  run(fn, std::array{std::bit_cast<uint64_t>(memory.data())}, grid, options);
  return memory;
}

TEST(Eval, BoxesClipStrideAndTranspose) {
  EXPECT_EQ(runOn({1, 2, 3, 4, 5, 6}, R"(
    %other = constant -1 : i32[2, 3]
    %x = load %p, %yes, %other, %n3, %n0, %n2, %n1, %n1, %n3 : i32[2, 3]
    %t = view %x axes=[1, 0] : i32[3, 2]
    store %p, %yes, %t, %n2, %n0, %n3, %n1, %n0, %n2)"),
            (Numbers{-1, -1, 2, 5, 3, 6}));
}

TEST(Eval, AReversedScanTakesItsLeftValueFromTheFarEnd) {
  EXPECT_EQ(runOn({1, 2, 3}, R"(
    %zero = constant 0 : i32[3]
    %x = load %p, %yes, %zero, %n1, %n0, %n3 : i32[3]
    %first, %sum = scan %x, %x reverse : i32[3], i32[3] (%a: i32, %s: i32, %b: i32, %t: i32) {
      %u = add %s, %t : i32
      yield %a, %u
    }
    %y = mul %first, %sum : i32[3]
    store %p, %yes, %y, %n1, %n0, %n3)"),
            (Numbers{18, 15, 9}));
}

TEST(Eval, LoopsSwapTheirCarriedValuesAtOnce) {
  EXPECT_EQ(runOn({0}, R"(
    %one = constant 1 : i32
    %x, %y = for %n3, %one, %one : i32, i32 (%k: i64, %a: i32, %b: i32) {
      %c = add %a, %b : i32
      yield %c, %a
    }
    %old = atomic %p, %yes, %x : i32)",
                  {2, 1, 3}),
            Numbers{30});
}

TEST(Eval, MultipliesAndReduces) {
  EXPECT_EQ(runOn({1, 2, 3, 4}, R"(
    %zero = constant 0 : i32[2, 2]
    %x = load %p, %yes, %zero, %n2, %n0, %n2, %n1, %n0, %n2 : i32[2, 2]
    %d = dot %x, %x, %x : i32[2, 2]
    %s = reduce %d : i32[2] (%a: i32, %b: i32) {
      %c = add %a, %b : i32
      yield %c
    }
    store %p, %yes, %s, %n1, %n0, %n2)"),
            (Numbers{26, 38, 3, 4}));
}

TEST(Eval, Prints) {
  std::string printed;
  runOn({}, "%i = iota : i32[2]\nprint %i text=\"i: \"", {},
        {.print = [&](std::string_view text) { printed += text; }});
  EXPECT_EQ(printed, "pid (0, 0, 0) idx (0) i: 0\npid (0, 0, 0) idx (1) i: 1\n");
}

std::string errorOf(const std::string& body, const Options& options = {}) {
  try {
    runOn({}, body, {3}, options);
  } catch (const Error& error) {
    return error.diagnostic().message;
  }
  return "no error";
}

TEST(Eval, AnAssertionNamesTheProgram) {
  EXPECT_EQ(errorOf(R"(
    %id = program_id : i32
    %two = constant 2 : i32
    %holds = lt %id, %two : i1
    assert %holds text="too far")"),
            "assertion failed in program (2, 0, 0): too far");
}

TEST(Eval, AnEndlessLoopCanBeInterrupted) {
  EXPECT_EQ(errorOf("while { yield %yes } {}", {.isInterrupted = [] { return true; }}), "the launch was interrupted");
}

}  // namespace
}  // namespace despina::eval

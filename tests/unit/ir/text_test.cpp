#include <gtest/gtest.h>

#include "despina/error.h"
#include "ir/builder.h"
#include "ir/printer.h"
#include "ir/reader.h"
#include "ir/verifier.h"

namespace despina::ir {
namespace {

constexpr std::string_view kSample =
    R"(kernel sample(%X: ptr divisor=16 overlap_group=1, %n: i32 non_negative) no_contraction {
  %0 = constant -inf : fp32[4, 3]
  %1 = constant true : i1
  %2 = constant -7 : i64
  %3 = for %n, %0 stages=3 : fp32[4, 3] (%4: i32, %5: fp32[4, 3]) {
    %6 = load %X, %1, %5, %2, %2, %2, %2, %2, %2 is_volatile cache=streaming : fp32[4, 3]
    yield %6
  }
  %7 = reduce %3 axis=1 : fp32[4] (%8: fp32, %9: fp32) {
    %10 = max %8, %9 propagate_nan : fp32
    yield %10
  }
  if %1 {
    %11 = view %7 axes=[1] : fp32[2, 4]
    %12 = constant 0.1 : fp32
    %13 = constant 0x7e00 : fp16
    print %11 text="say \"so\"\n"
    yield
  } {
    yield
  }
  yield
}
)";

template <typename Thrown>
std::string faultOf(const std::string& body) {
  try {
    verify(read("kernel k(%p: ptr, %n: i32) {\n" + body + "\n}"));
  } catch (const Thrown& error) {
    return error.what();
  }
  return "no fault";
}

bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

TEST(Text, PrintsWhatItRead) {
  const Function fn = read(kSample);
  verify(fn);
  EXPECT_EQ(print(fn), kSample);
}

TEST(Text, EveryTruncationIsAnError) {
  for (size_t size = 0; size + 1 < kSample.size(); ++size) EXPECT_THROW(read(kSample.substr(0, size)), Error);
}

TEST(Text, ErrorsPointAtTheWord) {
  EXPECT_EQ(faultOf<Error>("%a = add %n, %m : i32"),
            "<ir>:2:15: %m is not defined\n%a = add %n, %m : i32\n              ^");
  EXPECT_PRED2(holds, faultOf<Error>("%a = plus %n : i32"), "'plus' is not an operation");
  EXPECT_PRED2(holds, faultOf<Error>("%a = add %n, %n axis=1 : i32"), "'add' has no attribute 'axis'");
  EXPECT_PRED2(holds, faultOf<Error>("%a = constant 300 : i8"), "'300' is not a value of i8");
  EXPECT_PRED2(holds, faultOf<Error>("%a = iota : i32[0]"), "the tile is empty or too large");
}

TEST(Attributes, BelongToTheirOperations) {
  Function fn;
  Builder out(fn);
  Op& id = fn.op(out.create(OpKind::ProgramId, {}, {{DType::I32}}));
  out.yield();
  EXPECT_EQ(id.grid(), GridAttributes{});
  EXPECT_THROW(id.axis(), InternalError);
  EXPECT_THROW(out.create(OpKind::ProgramId, {}, {{DType::I32}}, AxisAttributes{}), InternalError);
  verify(fn);
  id.attributes = AxisAttributes{};
  EXPECT_THROW(verify(fn), InternalError);
}

TEST(Verifier, MarksTheFaultOnThePrintedFunction) {
  EXPECT_PRED2(holds, faultOf<InternalError>("%a = add %n, %p : i32"),
               "%0 = add %n, %p : i32\n  # ^^^ the operands should be (i32, i32), not (i32, ptr)\n");
}

TEST(Verifier, FindsEachKindOfFault) {
  const std::pair<std::string, std::string> cases[] = {
      {"%a = add %n : i32", "wrong number of operands"},
      {"%a = add %n, %n approximate : i32", "'add' has no attribute 'approximate'"},
      {"%t = constant true : i1\nstore %p, %t, %n is_volatile", "'store' has no attribute 'is_volatile'"},
      {"%a = sqrt %n : i32", "does not take this element type"},
      {"for %n (%k: i32) {}\n%a = neg %k : i32", "operand 0 is not defined at this point"},
      {"%a = for %n, %n : i32 (%k: i32, %c: i32) {}", "what the region yields should be (i32), not ()"},
      {"%a = iota : i32[4]\n%b = view %a axes=[0] : i32[8]", "an axis changes its size"},
      {"%t = constant true : i1\nstore %p, %t, %t", "i1 is never in memory"},
      {"%a = iota : i32[4]\n%b = reduce %a : i32 (%x: i32, %y: i32) { yield %n }", "uses a value from outside"},
  };
  for (const auto& [body, fault] : cases) EXPECT_PRED2(holds, faultOf<InternalError>(body), fault);
}

}  // namespace
}  // namespace despina::ir

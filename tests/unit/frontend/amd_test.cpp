// The IR for gfx942, run on the evaluator against the IR for a CPU, whose float64 math is libm's.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "eval/eval.h"
#include "frontend/file_host.h"
#include "frontend/frontend.h"
#include "frontend/prelude.h"
#include "ir/compute.h"
#include "ir/element.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace despina::frontend {
namespace {

using enum DType;

const Options kGfx942{.vendor = Vendor::Amd, .capability = 942};
constexpr size_t kSamples = 2048;

/// A kernel that stores `expression` of the tiles x, y, z and w, as 64 bits each. They are loaded likewise.
ir::Function kernelFor(std::string_view expression, DType type, const Options& options) {
  const std::string text = format(R"(
import triton, triton.language as tl
from triton.language.extra.hip import libdevice
from triton.language.extra import cuda, hip
@triton.jit
def k(In, Out):
    i = tl.arange(0, {0})
    x, y, z, w = [tl.load(In + (i + n * {0}) * (8 // In.dtype.element_ty.itemsize)) for n in (0, 1, 2, 3)]
    result = {1}
    tl.store(Out + i, result.to(tl.float64).to(tl.int64, bitcast=True) if result.dtype.is_floating() else result)
)",
                                  kSamples, expression);
  const KernelFile file({"k.py", text});
  ir::Function fn = translate(file.kernel("k"), parseArguments(format("*{}, *i64", toString(type))), options).function;
  ir::verify(fn);
  return fn;
}

std::string refusalOf(std::string_view expression, const Options& options = kGfx942, DType type = F32) {
  try {
    kernelFor(expression, type, options);
  } catch (const Error& error) {
    return error.diagnostic().message;
  }
  return "";
}

/// All pairs of special numbers; then in turn any bits, small numbers, moderate ones, and those near to 1.
std::vector<uint64_t> operandsOf(DType type) {
  constexpr std::array kSpecial = {0.0,   5e-324, 1e-40, 0.5,      1.0,      2.0,         3.0,
                                   171.5, 709.7,  710.4, 1.79e308, HUGE_VAL, double{NAN}, 1e22};
  constexpr size_t kSigned = 2 * kSpecial.size();
  std::mt19937_64 random(1);
  std::vector<uint64_t> operands;
  for (size_t n = 0; n < 4; ++n) {
    for (size_t i = 0; i < kSamples; ++i) {
      const double unit = std::uniform_real_distribution<>(-1, 1)(random);
      const size_t special = (n % 2 == 0 ? i : i / kSigned) % kSigned;
      const double near = 1 + std::ldexp(unit, -static_cast<int>(random() % 53));
      const double value = i < kSigned * kSigned ? kSpecial[special / 2] * (special % 2 == 0 ? 1 : -1)
                                                 : std::array{unit, unit * 3, unit * 12, unit * 200, near}[i % 5];
      if (i >= kSigned * kSigned && i % 6 == 0) {
        operands.push_back(random() >> (64 - bitWidth(type)));
      } else {
        operands.push_back(ir::convert(std::bit_cast<uint64_t>(value), F64, type));
      }
    }
  }
  return operands;
}

std::vector<uint64_t> resultsOf(const ir::Function& fn, const std::vector<uint64_t>& operands) {
  std::vector<uint64_t> results(kSamples);
  eval::run(fn, std::array{std::bit_cast<uint64_t>(operands.data()), std::bit_cast<uint64_t>(results.data())}, {});
  return results;
}

void expectOnlyAmdInstructions(const ir::Function& fn, std::string_view expression) {
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    EXPECT_NE(op.kind, ir::OpKind::InlineAsm) << expression;
    if (op.kind != ir::OpKind::Math) return;
    const DType type = fn.dtype(op.operands[0]);
    const std::string_view allowed = isInteger(type)         ? " popc clz brev "
                                     : type == F64           ? " ldexp "
                                     : op.math().approximate ? " exp2 log2 rcp rsqrt "
                                                             : " sin cos ldexp ";
    EXPECT_NE(allowed.find(format(" {} ", op.math().text)), allowed.npos) << expression << op.math().text;
  });
}

/// Integers must be equal. The unit in the last place of a float is taken to be that of `floor` at least.
void expectAgreement(const std::string& expression, DType type, double ulps = 0, double floor = 0) {
  const ir::Function fn = kernelFor(expression, type, kGfx942);
  expectOnlyAmdInstructions(fn, expression);
  const std::vector<uint64_t> operands = operandsOf(type);
  const std::vector<uint64_t> found = resultsOf(fn, operands);
  const std::vector<uint64_t> expected = resultsOf(kernelFor(expression, type, {}), operands);
  const ir::FloatFormat precision = ir::FloatFormat::of(type);
  double worst = 0;
  size_t place = 0;
  for (size_t i = 0; i < kSamples; ++i) {
    const auto a = std::bit_cast<double>(found[i]);
    const auto b = std::bit_cast<double>(expected[i]);
    if (found[i] == expected[i] || (isFloat(type) && std::isnan(a) && std::isnan(b))) continue;
    const int exponent = std::max(std::ilogb(std::max(std::abs(b), floor)), 1 - precision.bias);
    const bool isOrdinary = std::isfinite(a) && std::isfinite(b) && (a != b || floor > 0);
    const double error = isOrdinary ? std::ldexp(std::abs(a - b), precision.mantissaBits - exponent) : HUGE_VAL;
    if (error > worst) std::tie(worst, place) = std::pair(error, i);
  }
  const auto shown = [&](uint64_t bits) { return std::bit_cast<double>(ir::convert(bits, type, F64)); };
  EXPECT_LE(worst, ulps) << format("{} in {}, of {} and {}, is {} and not {}", expression, toString(type),
                                   shown(operands[place]), shown(operands[kSamples + place]),
                                   std::bit_cast<double>(found[place]), std::bit_cast<double>(expected[place]));
}

/// `names` are libdevice's, between commas.
void expectAgreementOfAll(std::string_view names, std::string_view operands, std::initializer_list<DType> types,
                          double ulps = 0, double floor = 0) {
  for (const std::string_view name : splitList(names)) {
    for (const DType type : types) expectAgreement(format("libdevice.{}({})", name, operands), type, ulps, floor);
  }
}

// The bounds are on the distance between two results, each with an error of its own.

TEST(Amd, ElementaryFunctionsOfFloat64) {
  expectAgreementOfAll("exp, exp2, exp10, expm1, log, log2, log1p, sin, cos, rsqrt", "x", {F64}, 1);
  expectAgreementOfAll("log10, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh", "x", {F64}, 2);
  expectAgreementOfAll("tanh, cbrt, rcbrt", "x", {F64}, 5);
  expectAgreementOfAll("sinpi, cospi", "x", {F32, F64}, 2, 1e-30);
  expectAgreementOfAll("pow, hypot", "x, y", {F64}, 1);
  expectAgreementOfAll("atan2", "x, y", {F64}, 2);
  // The evaluator's own overflow on the way.
  expectAgreementOfAll("norm3d, rnorm3d", "x / 4, y / 4, z / 4", {F32, F64}, 3);
  expectAgreementOfAll("norm4d, rnorm4d", "x / 4, y / 4, z / 4, w / 4", {F32, F64}, 3);
}

/// No double is nearer to a multiple of pi / 2. The value is from arithmetic with 2000 bits; libm's is 8 ulp off.
TEST(Amd, TheHardestAngleIsReducedExactly) {
  const std::vector operands(4 * kSamples, std::bit_cast<uint64_t>(0x1.6ac5b262ca1ffp+849));
  EXPECT_EQ(std::bit_cast<double>(resultsOf(kernelFor("tl.cos(x)", F64, kGfx942), operands)[0]),
            -4.687165924254628e-19);
}

TEST(Amd, SpecialFunctionsOfFloat64) {
  expectAgreementOfAll("erf, erfc, erfcx, erfinv, tgamma", "x", {F64}, 8);
  expectAgreementOfAll("erfcinv, normcdfinv", "x", {F64}, 8, 0.5);
  expectAgreementOfAll("lgamma", "tl.abs(x)", {F64}, 8);
  expectAgreementOfAll("lgamma, j0, j1, y0, y1", "x", {F64}, 10, 1);
  // The evaluator's own lose digits further out.
  expectAgreementOfAll("normcdf", "tl.maximum(x, -2.0)", {F64}, 8);
  expectAgreementOfAll("cyl_bessel_i0, cyl_bessel_i1", "x % 12.0", {F64}, 12);
}

TEST(Amd, FunctionsOfFloat32) {
  expectAgreementOfAll("exp", "tl.maximum(x, -87.0)", {F32}, 3);  // a GPU's is for normal results
  expectAgreementOfAll("exp2, log, log2, sin, cos, tanh, erf, rsqrt, tgamma, rcbrt", "x", {F32}, 3);
  expectAgreementOfAll("fast_sinf, fast_cosf, fast_tanhf, fast_log2f", "x", {F32}, 3);
}

TEST(Amd, ExactFunctions) {
  expectAgreementOfAll("logb, ilogb, rcp64h, rsqrt_rn", "x", {F32, F64});
  expectAgreementOfAll("fdim, remainder", "x, y", {F32, F64});
  expectAgreementOfAll("scalbn", "x, y.to(tl.int32)", {F32, F64});
  expectAgreementOfAll("ffs, clz, popc, brev", "x", {I32, I64});
  expectAgreementOfAll("hadd, rhadd, mul24", "x, y", {I32, U32});
  expectAgreementOfAll("sad, byte_perm", "x, y, z", {I32, U32});
  for (const auto& [conversion, type] :
       {std::pair("double2float", F64), std::pair("int2float", I32), std::pair("uint2float", U32),
        std::pair("ll2float", I64), std::pair("ull2float", U64), std::pair("ll2double", I64),
        std::pair("ull2double", U64)}) {
    expectAgreementOfAll(format("{0}_rz, {0}_rd, {0}_ru", conversion), "x", {type});
  }
}

TEST(Amd, LibdeviceIsWrittenOutOrRefused) {
  constexpr std::string_view kOfIntegers = " brev byte_perm clz ffs hadd mul24 mulhi popc rhadd sad ";
  std::set<std::string> refused;
  for (const std::string& name : prelude::namesIn("libdevice")) {
    const bool isOfIntegers = kOfIntegers.find(format(" {} ", name)) != std::string_view::npos;
    for (const DType type : isOfIntegers ? std::array{I32, I64} : std::array{F32, F64}) {
      for (const char* operands : {"x", "x, y", "x, y, z", "x, y, z, w"}) {
        const std::string call = format("libdevice.{}({})", name, operands);
        if (name.starts_with('_') || !refusalOf(call, {.capability = 90}, type).empty()) continue;
        try {
          expectOnlyAmdInstructions(kernelFor(call, type, kGfx942), call);
        } catch (const Error& error) {
          EXPECT_TRUE(error.diagnostic().message.ends_with("is not supported on gfx942")) << error.what();
          refused.insert(format("{}:{}", name.substr(0, name.find('_')), toString(type)));
        }
        break;
      }
    }
  }
  EXPECT_EQ(join(refused, " "),
            "add:fp64 div:fp64 fma:fp64 jn:fp32 jn:fp64 mul:fp64 rcp:fp64 sqrt:fp64 sub:fp64 yn:fp32 yn:fp64");
}

TEST(Amd, KernelsAreToldOfTheTarget) {
  for (const char* fact : {"info.is_hip() and info.is_hip_cdna3() and not (info.is_hip_cdna4() or info.is_cuda())",
                           "not info.cuda_capability_geq(1)", "cuda.num_threads() == 256",
                           "(info.current_target().backend, info.current_target().arch) == ('hip', 'gfx942')"}) {
    const std::string expression = format("(lambda info: x if {} else tl.static_assert(False))(tl.target_info)", fact);
    EXPECT_EQ(refusalOf(expression), "");
    EXPECT_NE(refusalOf(expression, {.capability = 90}), "");
  }
}

TEST(Amd, DotsAreExactUnlessAsked) {
  const auto hasTf32 = [](std::string_view more, const Options& options) {
    const std::string dot = format("tl.dot(x.reshape(64, 32), y.reshape(32, 64)[:, :32]{}).reshape(-1)", more);
    return ir::print(kernelFor(dot, F32, options)).find("tf32") != std::string::npos;
  };
  EXPECT_TRUE(hasTf32("", {.capability = 90}));
  EXPECT_FALSE(hasTf32("", kGfx942));
  EXPECT_TRUE(hasTf32(", input_precision='tf32'", kGfx942));
}

TEST(Amd, InlinePtxIsTranslatedOrRefused) {
  const auto assembly = [](std::string_view text) {
    return format("tl.inline_asm_elementwise('{}', '=f,f', [x], tl.float32, True, 1)", text);
  };
  for (const char* name : {"ex2", "lg2", "rcp", "rsqrt", "sqrt", "sin", "tanh"})
    expectAgreement(assembly(format("{}.approx.f32 $0, $1;", name)), F32, 3);
  EXPECT_EQ(refusalOf(assembly("v_exp_f32 $0, $1")), "`v_exp_f32` in this inline assembly is not supported on gfx942");
  EXPECT_EQ(refusalOf("cuda.smid()"), "`cuda.smid` reads a register of NVIDIA's, which gfx942 does not have");
  EXPECT_NE(refusalOf("hip.memrealtime()").find("clock"), std::string::npos);
}

TEST(Amd, ExternalFunctionsMayHaveAmdsNames) {
  expectAgreement("tl.extern_elementwise('', '', [x], {(tl.float64,): ('__ocml_log_f64', tl.float64)}, True)", F64, 1);
}

TEST(Amd, ItsFloatsAreRefusedOnNvidia) {
  EXPECT_EQ(refusalOf("x.to(tl.float8e4b8)"), "");
  EXPECT_EQ(refusalOf("x.to(tl.float8e4b8)", {.capability = 90, .isEmulated = true}), "");
  EXPECT_EQ(refusalOf("x.to(tl.float8e4b8)", {.capability = 90}), "tl.float8e4b8 is not supported on NVIDIA GPUs");
  EXPECT_EQ(refusalOf("x", {.capability = 90}, F8E5M2Fnuz), "tl.float8e5b16 is not supported on NVIDIA GPUs");
}

TEST(Amd, StrictFollowsTritonsRulesThere) {
  Options strict = kGfx942;
  strict.strict = true;
  EXPECT_EQ(refusalOf("libdevice.fast_tanhf(x)", strict), "");
  EXPECT_EQ(refusalOf("libdevice.cbrt(x)", strict), "Triton 3.6 refuses `libdevice.cbrt` on an AMD GPU");
  EXPECT_EQ(refusalOf("x.to(tl.float8e4b8, 'rtz')", strict), "Triton 3.6 refuses rounding to float8e4b8 towards zero");
}

}  // namespace
}  // namespace despina::frontend

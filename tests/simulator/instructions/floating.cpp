// Floating-point arithmetic. Each operation is done in double precision and rounded once more, which is exact for all
// but fma. The approximate instructions are at least as accurate here as on hardware.

#include <algorithm>
#include <cmath>

#include "fault.h"
#include "warp.h"

namespace sim {
namespace {

struct Mode {
  Type type;
  Rounding rounding;
  bool flushes;
  bool saturates;
  bool relu;
  bool approximate;
  bool propagatesNan;
};

using Compute = double (*)(double, double, double, const Mode&);

Mode takeMode(Decoder& d) {
  d.take("full");
  return {d.takeType(),   d.takeRounding(), d.take("ftz"), d.take("sat"),
          d.take("relu"), d.take("approx"), d.take("NaN")};
}

uint64_t computeElement(Compute compute, uint64_t a, uint64_t b, uint64_t c, const Mode& mode) {
  const Kind kind = mode.type.kind;
  const auto input = [&](uint64_t bits) {
    const double value = decodeFloat(bits, kind);
    return mode.flushes ? flushed(value, kind) : value;
  };
  double result = compute(input(a), input(b), input(c), mode);
  if (mode.saturates) result = result > 0 ? std::min(result, 1.0) : 0.0;
  if (mode.relu && result < 0) result = 0;
  return encodeFloat(mode.flushes ? flushed(result, kind) : result, kind, mode.rounding);
}

Action arithmetic(Decoder& d, size_t arity, Compute compute) {
  const Mode mode = takeMode(d);
  if (d.operandCount() != arity + 1) fail("expected %zu operands", arity + 1);
  const Slot target = d.target(0);
  const Slot a = d.source(1, mode.type);
  const Slot b = arity > 1 ? d.source(2, mode.type) : a;
  const Slot c = arity > 2 ? d.source(3, mode.type) : a;
  return [=](Warp& warp, Mask active) {
    const RoundingScope scope(mode.rounding);
    for (const int lane : Lanes{active}) {
      const uint64_t x = warp[a][lane];
      const uint64_t y = warp[b][lane];
      const uint64_t z = warp[c][lane];
      uint64_t result = computeElement(compute, x, y, z, mode);
      if (mode.type.count == 2) result |= computeElement(compute, x >> 16, y >> 16, z >> 16, mode) << 16;
      warp[target][lane] = result;
    }
  };
}

template <auto Function>
Action unary(Decoder& d) {
  return arithmetic(d, 1, [](double a, double, double, const Mode&) { return Function(a); });
}

template <auto Function>
Action binary(Decoder& d) {
  return arithmetic(d, 2, [](double a, double b, double, const Mode& mode) { return Function(a, b, mode); });
}

Action fusedMultiplyAdd(Decoder& d) {
  return arithmetic(d, 3, [](double a, double b, double c, const Mode& mode) -> double {
    if (mode.type.kind != Kind::F32) return std::fma(a, b, c);
    return std::fmaf(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
  });
}

double divide(double a, double b, const Mode& mode) {
  return mode.approximate && std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
}

double minimum(double a, double b, const Mode& mode) {
  if (std::isnan(a) || std::isnan(b)) return mode.propagatesNan ? NAN : std::fmin(a, b);
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

Action testProperty(Decoder& d) {
  const int property = d.takeOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.takeType();
  const auto compute = [=](uint64_t bits) {
    const double x = decodeFloat(bits, type.kind);
    const bool subnormal = std::isfinite(x) && flushed(x, type.kind) != x;
    const bool normal = std::isfinite(x) && !subnormal;
    return std::array{std::isfinite(x), std::isinf(x), !std::isnan(x), std::isnan(x), normal, subnormal}.at(property);
  };
  return lanewise(compute, d.target(0), d.source(1, type));
}

}  // namespace

DecoderTable floatInstructions() {
  return {
      {"add", binary<[](double a, double b, const Mode&) { return a + b; }>},
      {"sub", binary<[](double a, double b, const Mode&) { return a - b; }>},
      {"mul", binary<[](double a, double b, const Mode&) { return a * b; }>},
      {"div", binary<divide>},
      {"min", binary<minimum>},
      {"max", binary<[](double a, double b, const Mode& mode) { return -minimum(-a, -b, mode); }>},
      {"copysign", binary<[](double a, double b, const Mode&) { return std::copysign(b, a); }>},
      {"fma", fusedMultiplyAdd},
      {"mad", fusedMultiplyAdd},
      {"neg", unary<[](double a) { return -a; }>},
      {"abs", unary<[](double a) { return std::fabs(a); }>},
      {"rcp", unary<[](double a) { return 1 / a; }>},
      {"sqrt", unary<[](double a) { return std::sqrt(a); }>},
      {"rsqrt", unary<[](double a) { return 1 / std::sqrt(a); }>},
      {"ex2", unary<[](double a) { return std::exp2(a); }>},
      {"lg2", unary<[](double a) { return std::log2(a); }>},
      {"sin", unary<[](double a) { return std::sin(a); }>},
      {"cos", unary<[](double a) { return std::cos(a); }>},
      {"tanh", unary<[](double a) { return std::tanh(a); }>},
      {"testp", testProperty},
  };
}

}  // namespace sim

// Every element-wise operation on every type, against the meaning in ir/compute.h.

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "ir/builder.h"
#include "ir/compute.h"
#include "ir/element.h"
#include "support/format.h"
#include "targets.h"

namespace despina::tests {
namespace {

using namespace ir;
using enum DType;

constexpr int64_t kCount = 1024;

std::vector<uint64_t> samples(DType type) {
  std::vector<uint64_t> all;
  if (isFloat(type)) {
    for (const double value : {0.0, 1.0, 0.5, 2.5, 255.5, 449.0, 65520.0, 0x1p31, 0x1p63, 1e-7, 1e-40, HUGE_VAL}) {
      all.insert(all.end(), {encodeFloat(type, value), encodeFloat(type, -value)});
    }
    all.push_back(encodeFloat(type, std::nan("")));
    if (bitWidth(type) == 16 || type == F32) all.push_back(encodeFloat(type, HUGE_VAL) | 1);  // a signalling NaN
  } else {
    for (const int64_t value :
         {0L, 1L, 2L, 7L, 31L, 32L, 64L, 2049L, (1L << 60) + (1L << 52) + 1, 1L << (bitWidth(type) - 1)}) {
      all.insert(all.end(), {encodeInteger(type, value), encodeInteger(type, ~value)});
    }
  }
  return all;
}

/// All pairs of samples, then random values.
uint64_t operandAt(DType type, size_t operand, size_t i, std::mt19937_64& random) {
  static std::map<DType, std::vector<uint64_t>> cache;
  const std::vector<uint64_t>& special = cache.contains(type) ? cache[type] : cache[type] = samples(type);
  if (i < special.size() * special.size()) return special[(operand == 1 ? i / special.size() : i) % special.size()];
  if (!isFloat(type)) return random() >> (64 - bitWidth(type));
  const uint64_t bits = random() >> (64 - bitWidth(type));
  if (i % 2 == 0 && !std::isnan(decodeFloat(type, bits))) return bits;
  return encodeFloat(type, std::ldexp(std::normal_distribution<>()(random), static_cast<int>(random() % 40) - 24));
}

struct Case {
  OpKind kind;
  std::vector<DType> operands;
  DType result;
  Attributes attributes;
};

Rounding roundingOf(const Attributes& attributes) {
  if (attributes.is<CastAttributes>()) return attributes.as<CastAttributes>().rounding;
  return attributes.is<ArithmeticAttributes>() ? attributes.as<ArithmeticAttributes>().rounding : Rounding::NearestEven;
}

bool agree(const Case& test, const std::vector<uint64_t>& operands, uint64_t found, uint64_t expected) {
  if (isInteger(test.result))
    return found == expected || ((test.kind == OpKind::Div || test.kind == OpKind::Rem) && operands[1] == 0);
  const double a = decodeFloat(test.result, found);
  const double b = decodeFloat(test.result, expected);
  const bool zerosMayDiffer = test.kind == OpKind::Min || test.kind == OpKind::Max;
  return found == expected || (std::isnan(a) && std::isnan(b)) || (zerosMayDiffer && a == b);
}

/// One kernel for all the cases. Each operand and result has its own array of 64-bit slots.
class Trial {
 public:
  explicit Trial(const std::vector<Case>& cases) : cases_(cases) {
    for (const Case& test : cases) {
      Values operands;
      for (size_t n = 0; n < test.operands.size(); ++n) {
        const DType type = test.operands[n];
        const Type stored{type == I1 ? U8 : type, {kCount}};
        operands.push_back(out_.cast(out_.emit(OpKind::Load, access(out_.constant(stored, 0)), stored), type));
        for (size_t i = 0; i < kCount; ++i) arrays_.back()[i] = operandAt(type, n, i, random_);
      }
      results_.push_back(out_.emit(test.kind, operands, {test.result, {kCount}}, test.attributes));
      out_.create(OpKind::Store, access(out_.cast(results_.back(), test.result == I1 ? U8 : test.result)), {});
    }
    out_.yield();
  }

  void check(const Target& target) {
    std::vector<uint64_t> memory;
    for (const auto& array : arrays_) memory.insert(memory.end(), array.begin(), array.end());
    std::vector<uint64_t> arguments;
    std::vector<const uint64_t*> arrays;
    for (size_t first = 0; first < memory.size(); first += kCount) {
      arrays.push_back(&memory[first]);
      arguments.push_back(addressOf(arrays.back()));
    }
    target.run(fn_, arguments, memory);
    auto array = arrays.begin();
    for (size_t c = 0; c < cases_.size(); array += static_cast<int>(cases_[c++].operands.size()) + 1) {
      const Case& test = cases_[c];
      for (size_t i = 0; i < kCount; ++i) {
        std::vector<uint64_t> operands;
        for (int n = 0; n < test.operands.size(); ++n) operands.push_back(array[n][i]);
        const uint64_t expected = computeElement(fn_, *fn_.definer(results_[c]), operands).value_or(0);
        const uint64_t found = array[static_cast<int>(operands.size())][i];
        if (agree(test, operands, found, expected)) continue;
        ADD_FAILURE() << format(
            "{} {} to {}, rounding {}, on '{}': of {} gave {:#x}, not {:#x}", info(test.kind).spelling,
            toString(test.operands[0]), toString(test.result), static_cast<int>(roundingOf(test.attributes)),
            target.name, join(operands, ", ", [](uint64_t bits) { return format("{:#x}", bits); }), found, expected);
        break;
      }
    }
  }

 private:
  Values access(ValueId value) {
    arrays_.emplace_back(kCount);
    const auto i64 = [&](int64_t number) { return out_.integer({I64}, number); };
    return {fn_.addParameter("", Pointer),
            out_.boolean(true),
            value,
            i64(8 / byteSize(fn_.dtype(value))),
            i64(0),
            i64(kCount)};
  }

  const std::vector<Case>& cases_;
  Function fn_;
  Builder out_{fn_};
  Values results_;
  std::vector<std::vector<uint64_t>> arrays_;
  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): failures must repeat
};

void check(const std::vector<Case>& cases) {
  for (const Target& target : allTargets()) {
    // No simulator has libdevice, and NVIDIA has none of AMD's floats.
    std::vector<Case> own = cases;
    std::erase_if(own, [&](const Case& test) {
      const bool hasFnuz = isFnuz(test.result) || isFnuz(test.operands.front());
      return (target.vendor && test.kind == OpKind::Math) || (target.vendor == gpu::Vendor::Nvidia && hasFnuz);
    });
    Trial(own).check(target);
  }
}

TEST(Elements, IntegerArithmetic) {
  using enum OpKind;
  for (const DType type : {I1, I8, U8, I16, U16, I32, U32, I64, U64}) {
    std::vector<Case> cases{{Neg, {type}, type}, {Abs, {type}, type}, {Select, {I1, type, type}, type}};
    for (const OpKind kind : {Add, Sub, Mul, Div, Rem, MulHigh, Min, Max, And, Or, Xor, Shl, Shr})
      cases.push_back({kind, {type, type}, type});
    for (const OpKind kind : {Eq, Ne, Lt, Le}) cases.push_back({kind, {type, type}, I1});
    check(cases);
  }
}

TEST(Elements, FloatArithmetic) {
  using enum OpKind;
  for (const DType type : {F16, BF16, F32, F64}) {
    std::vector<Case> cases{{Neg, {type}, type}, {Abs, {type}, type}};
    for (const OpKind kind : {Add, Sub, Mul, Div, Rem, Min, Max}) cases.push_back({kind, {type, type}, type});
    for (const OpKind kind : {Min, Max})
      cases.push_back({kind, {type, type}, type, ArithmeticAttributes{.propagateNan = true}});
    for (const OpKind kind : {Eq, Ne, Lt, Le}) cases.push_back({kind, {type, type}, I1});
    for (int mode = 0; mode < 4; ++mode)
      cases.push_back({Round, {type}, type, ArithmeticAttributes{.rounding = static_cast<Rounding>(mode)}});
    if (bitWidth(type) >= 32) {
      cases.insert(cases.end(), {{Sqrt, {type}, type},
                                 {Fma, {type, type, type}, type},
                                 {Math, {type, type}, type, MathAttributes{.text = "atan2"}}});
    }
    check(cases);
  }
}

TEST(Elements, Casts) {
  const std::array types = {I1,     I8,     U8,         I16,        I32, U32,  I64, U64,
                            F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz, F16, BF16, F32, F64};
  for (const DType from : types) {
    std::vector<Case> cases;
    for (const DType to : types) {
      const int modes = isFloat(from) && isFloat(to) && bitWidth(to) < bitWidth(from) ? 4 : 1;
      for (int mode = 0; mode < modes; ++mode)
        cases.push_back({OpKind::Cast, {from}, to, CastAttributes{.rounding = static_cast<Rounding>(mode)}});
    }
    check(cases);
  }
}

}  // namespace
}  // namespace despina::tests

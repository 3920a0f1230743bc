// Moves, selections and conversions.

#include <algorithm>
#include <cmath>

#include "fault.h"
#include "warp.h"

namespace sim {
namespace {

Action move(Decoder& d) {
  const Type type = d.takeType();
  const std::vector<Slot> targets = d.targets(d.operand(0));
  const std::vector<Slot> sources = d.sources(d.operand(1), type);
  d.instruction().inFlight = Instruction::InFlight::Renames;
  if (targets.size() == 1 && sources.size() == 1) return lanewise([](uint64_t a) { return a; }, targets[0], sources[0]);
  const int sourceBits = 8 * type.bytes() / static_cast<int>(sources.size());
  const int targetBits = 8 * type.bytes() / static_cast<int>(targets.size());
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      uint64_t whole = 0;
      for (size_t i = 0; i < sources.size(); ++i)
        whole |= lowBits(warp[sources[i]][lane], sourceBits) << (i * sourceBits);
      for (size_t i = 0; i < targets.size(); ++i) warp[targets[i]][lane] = whole >> (i * targetBits);
    }
  };
}

Action select(Decoder& d) {
  const Type type = d.takeType();
  const uint64_t chosen = d.operand(3).negated ? 0 : 1;
  const auto compute = [=](uint64_t a, uint64_t b, uint64_t condition) { return (condition & 1) == chosen ? a : b; };
  return lanewise(compute, d.target(0), d.source(1, type), d.source(2, type), d.source(3));
}

Action convertAddress(Decoder& d) {
  const bool fromGeneric = d.take("to");
  const uint64_t window = windowOf(d.takeSpace());
  d.takeType();
  return lanewise([=](uint64_t a) { return fromGeneric ? a - window : a + window; }, d.target(0), d.source(1));
}

struct Conversion {
  Type to;
  Type from;
  int toWhole;  ///< the position in rni, rzi, rmi, rpi, or -1
  Rounding rounding;
  bool flushes;
  bool saturates;
  bool staysFinite;
  bool relu;

  uint64_t operator()(uint64_t bits) const {
    if (from.isFloat()) return fromFloat(decodeFloat(bits, from.kind));
    bits = extend(bits, from);
    // A long double holds every 64-bit integer.
    const long double value = from.isSigned() ? static_cast<long double>(static_cast<int64_t>(bits)) : bits;
    if (to.isFloat()) return encodeFloat(narrow(value), to.kind, rounding);
    return saturates ? clampToInteger(value) : extend(bits, to);
  }

  /// To a double. When a second rounding follows, this one is to odd, so that the two act as one.
  double narrow(long double value) const {
    const RoundingScope scope(to.kind == Kind::F64 ? rounding : Rounding::Zero);
    const volatile auto rounded = static_cast<double>(value);
    if (to.kind == Kind::F64 || rounded == value) return rounded;
    return std::bit_cast<double>(std::bit_cast<uint64_t>(double{rounded}) | 1);
  }

  uint64_t clampToInteger(long double value) const {
    const long double limit = std::ldexp(1.0L, to.bits - (to.isSigned() ? 1 : 0));
    value = std::clamp(value, to.isSigned() ? -limit : 0, limit - 1);
    return to.isSigned() ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
  }

  uint64_t fromFloat(double value) const {
    if (flushes && from.kind == Kind::F32) value = flushed(value, Kind::F32);
    if (toWhole >= 0) {
      value = std::array{std::nearbyint(value), std::trunc(value), std::floor(value), std::ceil(value)}[toWhole];
    }
    if (!to.isFloat() && !std::isnan(value)) return clampToInteger(value);
    if (!to.isFloat()) return from.bits == 64 || to.bits == 64 ? extend(uint64_t{1} << (to.bits - 1), to) : 0;
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0.0;
    if (relu && value < 0) value = 0;
    if (flushes && to.kind == Kind::F32) value = flushed(value, Kind::F32);
    return encodeFloat(value, to.kind, rounding, staysFinite);
  }
};

Action convert(Decoder& d) {
  const Conversion conversion{d.takeType(),        d.takeType(),  d.takeOneOf({"rni", "rzi", "rmi", "rpi"}),
                              d.takeRounding(),    d.take("ftz"), d.take("sat"),
                              d.take("satfinite"), d.take("relu")};
  const Type from = conversion.from;
  if (conversion.to.count == 1) return lanewise(conversion, d.target(0), d.source(1, from));
  const auto pack = [=](uint64_t high, uint64_t low) {
    if (from.count == 2) high >>= from.bits;
    return conversion(high) << conversion.to.bits | conversion(low);
  };
  return lanewise(pack, d.target(0), d.source(1, from), d.source(from.count == 2 ? 1 : 2, from));
}

}  // namespace

DecoderTable moveInstructions() {
  return {{"mov", move}, {"selp", select}, {"cvta", convertAddress}, {"cvt", convert}};
}

}  // namespace sim

#include "combine.h"

#include <cmath>

#include "fault.h"

namespace sim {
namespace {

uint64_t combineFloats(Combine operation, uint64_t old, uint64_t value, Kind kind) {
  const double a = decodeFloat(old, kind);
  const double b = decodeFloat(value, kind);
  if (operation == Combine::Add) return encodeFloat(a + b, kind);
  return encodeFloat(operation == Combine::Min ? std::fmin(a, b) : std::fmax(a, b), kind);
}

}  // namespace

Combine takeCombine(Decoder& d) {
  const int position = d.takeOneOf({"add", "min", "max", "and", "or", "xor", "exch", "inc", "dec"});
  if (position < 0) fail("unknown instruction: it names no operation");
  return static_cast<Combine>(position);
}

uint64_t combine(Combine operation, uint64_t old, uint64_t value, Type type) {
  if (type.isFloat() && operation != Combine::Exchange) {
    const uint64_t high = type.count == 2 ? combineFloats(operation, old >> 16, value >> 16, type.kind) : 0;
    return high << 16 | combineFloats(operation, old, value, type.kind);
  }
  old = extend(old, type);
  value = extend(value, type);
  const bool less = type.isSigned() ? static_cast<int64_t>(old) < static_cast<int64_t>(value) : old < value;
  switch (operation) {
    case Combine::Add: return old + value;
    case Combine::Min: return less ? old : value;
    case Combine::Max: return less ? value : old;
    case Combine::And: return old & value;
    case Combine::Or: return old | value;
    case Combine::Xor: return old ^ value;
    case Combine::Increment: return less ? old + 1 : 0;
    case Combine::Decrement: return old == 0 || old > value ? value : old - 1;
    case Combine::Exchange: break;
  }
  return value;
}

}  // namespace sim

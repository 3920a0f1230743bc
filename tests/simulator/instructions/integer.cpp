// Integer arithmetic, comparisons and bit manipulation.

#include <algorithm>
#include <bit>

#include "fault.h"
#include "warp.h"

namespace sim {
namespace {

using Word = uint64_t;

bool isLess(Word a, Word b, Type type) {
  return type.isSigned() ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
}

Word saturate32(Word value) { return std::clamp<int64_t>(static_cast<int64_t>(value), INT32_MIN, INT32_MAX); }

Word highProduct(Word a, Word b, Type type) {
  if (type.bits < 64) return a * b >> type.bits;
  if (!type.isSigned()) return static_cast<__uint128_t>(a) * b >> 64;
  return static_cast<__int128_t>(static_cast<int64_t>(a)) * static_cast<int64_t>(b) >> 64;
}

/// add, sub and mad with a carry that comes in (`addc`), goes out (`.cc`) or both.
Action withCarry(Decoder& d, bool carriesOut) {
  const bool carriesIn = d.opcode().size() == 4;
  const bool subtracts = d.opcode().starts_with("sub");
  const bool multiplies = d.opcode().starts_with("mad");
  const bool high = d.takeOneOf({"hi", "lo"}) == 0;
  const Type type = d.takeType();
  const Slot target = d.target(0);
  const Slot a = d.source(1);
  const Slot factor = multiplies ? d.source(2) : d.constant(1);
  const Slot b = d.source(multiplies ? 3 : 2);
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      bool& carry = warp.threads[lane].carry;
      const Word x = extend(warp[a][lane], type);
      const Word y = extend(warp[factor][lane], type);
      const __uint128_t left = lowBits(high ? highProduct(x, y, type) : x * y, type.bits);
      const __uint128_t right = __uint128_t{lowBits(warp[b][lane], type.bits)} + (carriesIn && carry ? 1 : 0);
      const __uint128_t result = subtracts ? left - right : left + right;
      warp[target][lane] = result;
      if (carriesOut) carry = (result >> type.bits) != 0;
    }
  };
}

Action continueCarry(Decoder& d) { return withCarry(d, d.take("cc")); }

template <auto Compute>
Action unaryOnIntegers(Decoder& d) {
  const Type type = d.takeType();
  return lanewise([=](Word a) -> Word { return Compute(extend(a, type), type); }, d.target(0), d.source(1));
}

template <auto Compute>
Action binaryOnIntegers(Decoder& d) {
  if (d.take("cc")) return withCarry(d, true);
  const Type type = d.takeType();
  const bool saturates = d.take("sat");
  const Word flipA = d.operand(1).negated ? 1 : 0;
  const Word flipB = d.operand(2).negated ? 1 : 0;
  const auto compute = [=](Word a, Word b) {
    const Word result = Compute(extend(a ^ flipA, type), extend(b ^ flipB, type), type);
    return saturates ? saturate32(result) : result;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2));
}

Word quotientOf(Word a, Word b, Type type) {
  if (b == 0) return ~Word{0};
  if (!type.isSigned()) return a / b;
  return b == ~Word{0} ? -a : static_cast<Word>(static_cast<int64_t>(a) / static_cast<int64_t>(b));
}

Action multiply(Decoder& d) {
  if (d.take("cc")) return withCarry(d, true);
  const int half = d.takeOneOf({"hi", "lo", "wide"});
  if (half < 0) fail("an integer product needs .lo, .hi or .wide");
  const Type type = d.takeType();
  const auto compute = [=](Word a, Word b, Word c) {
    a = extend(a, type);
    b = extend(b, type);
    return (half == 0 ? highProduct(a, b, type) : a * b) + c;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.opcode() == "mad" ? d.source(3) : d.constant(0));
}

Action shift(Decoder& d) {
  const Type type = d.takeType();
  const bool left = d.opcode() == "shl";
  const auto compute = [=](Word a, uint32_t amount) -> Word {
    a = extend(a, type);
    if (!left && type.isSigned()) return static_cast<int64_t>(a) >> std::min(amount, 63U);
    if (amount >= type.bits) return 0;
    return left ? a << amount : a >> amount;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2));
}

Action funnelShift(Decoder& d) {
  const bool left = d.takeOneOf({"l", "r"}) == 0;
  const bool clamps = d.takeOneOf({"clamp", "wrap"}) == 0;
  d.takeType();
  const auto compute = [=](uint32_t low, Word high, uint32_t amount) {
    amount = clamps ? std::min(amount, 32U) : amount % 32;
    const Word both = high << 32 | low;
    return left ? both << amount >> 32 : both >> amount;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.source(3));
}

Action extractField(Decoder& d) {
  const Type type = d.takeType();
  const auto compute = [=](Word a, uint8_t position, uint8_t length) -> Word {
    if (length == 0) return 0;
    a = extend(a, type);
    if (position >= type.bits) return isLess(a, 0, type) ? ~Word{0} : 0;
    return extend(a >> position, {type.kind, std::min<uint8_t>(length, type.bits - position)});
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.source(3));
}

Action insertField(Decoder& d) {
  d.takeType();
  const auto compute = [](Word field, Word into, uint8_t position, uint8_t length) {
    if (position >= 64) return into;
    const Word mask = lowBits(~Word{0}, length) << position;
    return (into & ~mask) | (field << position & mask);
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.source(3), d.source(4));
}

Action findLeadingBit(Decoder& d) {
  const bool asShift = d.take("shiftamt");
  const Type type = d.takeType();
  const auto compute = [=](Word a) -> Word {
    a = extend(a, type);
    const int position = static_cast<int>(std::bit_width(isLess(a, 0, type) ? ~a : a)) - 1;
    return asShift && position >= 0 ? type.bits - 1 - position : position;
  };
  return lanewise(compute, d.target(0), d.source(1));
}

Word reverseBits(Word a, Type type) {
  Word reversed = 0;
  for (int bit = 0; bit < type.bits; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

Action permuteBytes(Decoder& d) {
  d.takeType();
  const auto compute = [](uint32_t a, Word b, Word selectors) {
    const Word bytes = b << 32 | a;
    Word result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      Word byte = bytes >> (8 * (selectors & 7)) & 0xff;
      if ((selectors & 8) != 0) byte = byte >= 0x80 ? 0xff : 0;
      result |= byte << (8 * i);
    }
    return result;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.source(3));
}

Action lookUpLogic(Decoder& d) {
  d.takeType();
  const auto compute = [table = d.immediate(4)](Word a, Word b, Word c) {
    Word result = 0;
    for (int row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    }
    return result;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.source(3));
}

Action dotProduct4(Decoder& d) {
  const Type left{d.takeType().kind, 8};
  const Type right{d.takeType().kind, 8};
  const auto compute = [=](Word a, Word b, Word sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += extend(a >> bit, left) * extend(b >> bit, right);
    return sum;
  };
  return lanewise(compute, d.target(0), d.source(1), d.source(2), d.source(3));
}

// A comparison is the set of outcomes for which it holds.
constexpr int kLess = 1;
constexpr int kEqual = 2;
constexpr int kGreater = 4;
constexpr int kUnordered = 8;

int takeComparison(Decoder& d) {
  const int outcomes =
      1 + d.takeOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (outcomes != 0) return outcomes;
  constexpr std::array kUnsigned{kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned.at(d.takeOneOf({"lo", "ls", "hi", "hs"}));
}

int compare(Word a, Word b, Type type, bool flushes) {
  if (!type.isFloat()) {
    a = extend(a, type);
    b = extend(b, type);
    if (a == b) return kEqual;
    return isLess(a, b, type) ? kLess : kGreater;
  }
  double x = decodeFloat(a, type.kind);
  double y = decodeFloat(b, type.kind);
  if (flushes) {
    x = flushed(x, type.kind);
    y = flushed(y, type.kind);
  }
  if (x == y) return kEqual;
  if (x < y) return kLess;
  return x > y ? kGreater : kUnordered;
}

Action setPredicate(Decoder& d) {
  const int wanted = takeComparison(d);
  const int logic = d.takeOneOf({"and", "or", "xor"});
  const bool flushes = d.take("ftz");
  const Type type = d.takeType();
  const std::vector<Slot> targets = d.targets(d.operand(0));
  const Slot a = d.source(1, type);
  const Slot b = d.source(2, type);
  const Slot c = logic < 0 ? d.constant(0) : d.source(3);
  const bool negatesC = logic >= 0 && d.operand(3).negated;
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      const Word x = warp[a][lane];
      const Word y = warp[b][lane];
      const bool other = ((warp[c][lane] & 1) != 0) != negatesC;
      const auto combine = [&](bool holds) {
        if (logic == 0) return holds && other;
        return logic == 1 ? holds || other : holds != other;
      };
      const bool first = (compare(x, y, type, flushes) & wanted) != 0;
      warp[targets[0]][lane] = combine(first) ? 1 : 0;
      if (targets.size() == 1) continue;
      const bool second = type.count == 2 ? (compare(x >> 16, y >> 16, type, flushes) & wanted) != 0 : !first;
      warp[targets[1]][lane] = combine(second) ? 1 : 0;
    }
  };
}

}  // namespace

DecoderTable integerInstructions() {
  return {
      {"add", binaryOnIntegers<[](Word a, Word b, Type) { return a + b; }>},
      {"sub", binaryOnIntegers<[](Word a, Word b, Type) { return a - b; }>},
      {"and", binaryOnIntegers<[](Word a, Word b, Type) { return a & b; }>},
      {"or", binaryOnIntegers<[](Word a, Word b, Type) { return a | b; }>},
      {"xor", binaryOnIntegers<[](Word a, Word b, Type) { return a ^ b; }>},
      {"min", binaryOnIntegers<[](Word a, Word b, Type type) { return isLess(a, b, type) ? a : b; }>},
      {"max", binaryOnIntegers<[](Word a, Word b, Type type) { return isLess(a, b, type) ? b : a; }>},
      {"div", binaryOnIntegers<quotientOf>},
      {"rem", binaryOnIntegers<[](Word a, Word b, Type type) { return a - (quotientOf(a, b, type) * b); }>},
      {"neg", unaryOnIntegers<[](Word a, Type) { return -a; }>},
      {"not", unaryOnIntegers<[](Word a, Type) { return ~a; }>},
      {"cnot", unaryOnIntegers<[](Word a, Type) { return a == 0; }>},
      {"abs", unaryOnIntegers<[](Word a, Type type) { return isLess(a, 0, type) ? -a : a; }>},
      {"popc", unaryOnIntegers<[](Word a, Type) { return std::popcount(a); }>},
      {"clz", unaryOnIntegers<[](Word a, Type type) { return type.bits - std::bit_width(a); }>},
      {"brev", unaryOnIntegers<reverseBits>},
      {"bfind", findLeadingBit},
      {"mul", multiply},
      {"mad", multiply},
      {"addc", continueCarry},
      {"subc", continueCarry},
      {"madc", continueCarry},
      {"shl", shift},
      {"shr", shift},
      {"shf", funnelShift},
      {"bfe", extractField},
      {"bfi", insertField},
      {"prmt", permuteBytes},
      {"lop3", lookUpLogic},
      {"dp4a", dotProduct4},
      {"setp", setPredicate},
  };
}

}  // namespace sim

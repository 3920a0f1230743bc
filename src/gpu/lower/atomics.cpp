#include "gpu/lower/atomics.h"

#include <array>

#include "gpu/lower/addresses.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/thread/arithmetic.h"
#include "gpu/thread/cast.h"
#include "gpu/thread/pack.h"
#include "gpu/tile/shared_use.h"

namespace despina::gpu {

using namespace ir;

namespace {

inst::Load volatileLoad(int bytes, int64_t offset = 0) { return {Space::Global, bytes, offset, {.isVolatile = true}}; }

class AtomicLowering {
 public:
  AtomicLowering(Role& role, OpId id, const Layout& layout)
      : role_(role),
        code_(role.code),
        id_(id),
        op_(role.fn.op(id)),
        dtype_(role.fn.dtype(op_.result())),
        layout_(layout),
        isUsed_(!role.kernel.structure.uses(op_.result()).empty()),
        ordering_(op_.kind == OpKind::Load ? Ordering::Relaxed : op_.atomic().ordering) {}

  void run() {
    Addresses addresses(role_, id_, layout_, hasVectors() ? kVectorBytes : 0);
    if (!addresses.isRagged().is(0)) return runIn(Addresses(role_, id_, layout_, 0));
    runIn(std::move(addresses));
  }

 private:
  void runIn(Addresses addresses) {
    const Tile values = role_.get(op_.value(), addresses.layout);
    const Tile expected = op_.kind == OpKind::CompareSwap ? role_.get(op_.expected(), addresses.layout) : values;
    const bool releases = ordering_ == Ordering::Release || ordering_ == Ordering::AcquireRelease;
    const bool acquires = ordering_ == Ordering::Acquire || ordering_ == Ordering::AcquireRelease;
    // Two fences round many atomics cost less than an ordering on each.
    const bool isFenced = values.elements.size() > addresses.vector || !hasInstruction();
    if (isFenced) ordering_ = Ordering::Relaxed;
    if (isFenced && releases) code_.append({inst::Fence{op_.atomic().scope}});

    Tile old{addresses.layout};
    for (int reg = 0; reg < values.elements.size(); reg += addresses.vector) {
      const Operand live = code_.bitAnd(addresses.isLive(reg, addresses.vector), role_.threads.isFirstCopy(layout_));
      const std::span<const Operand> own(&values.elements[reg], addresses.vector);
      const Operands found = isFloatExtreme()   ? useIntegers(addresses.of(reg), live, own[0])
                             : hasInstruction() ? useInstruction(addresses.of(reg), live, own, expected.elements[reg])
                                                : useLoop(addresses.of(reg), live, own[0], expected.elements[reg]);
      old.elements.insert(old.elements.end(), found.begin(), found.end());
    }

    if (isFenced && acquires) code_.append({inst::Fence{op_.atomic().scope}});
    if (isUsed_) role_.bind(op_.result(), sharesResult(role_.tileKernel, id_) ? share(old) : old);
  }

  bool is(AtomicKind kind) const { return op_.kind == OpKind::Atomic && op_.atomic().kind == kind; }
  bool isFloatAdd() const { return is(AtomicKind::Add) && isFloat(dtype_); }
  bool isFloatExtreme() const {
    return (is(AtomicKind::Min) || is(AtomicKind::Max)) && isFloat(dtype_) && bitWidth(dtype_) >= 32;
  }
  bool hasVectors() const {
    return isFloatAdd() && role_.threads.module.target.hasVectorAtomics && hasInstruction() && dtype_ != DType::F64;
  }

  bool hasInstruction() const {
    if (op_.kind == OpKind::Load || isFloatExtreme()) return true;
    if (isFloatAdd())
      return dtype_ == DType::BF16 ? role_.threads.module.target.hasBf16Arithmetic : bitWidth(dtype_) >= 16;
    const bool movesBits = op_.kind == OpKind::CompareSwap || is(AtomicKind::Exchange);
    return bitWidth(dtype_) >= 32 && (movesBits || !isFloat(dtype_));
  }

  Operands useInstruction(const Address& address, Operand live, std::span<const Operand> values, Operand expected) {
    const bool isPacked = values.size() > 1 || (op_.kind == OpKind::Load && byteSize(dtype_) < 4);
    const Operands inputs = isPacked ? pack(code_, dtype_, values) : Operands{values[0]};
    Operands old;
    for (const Operand input : inputs) {
      old.push_back(code_.fresh(input.kind));
      code_.assign(old.back(), op_.kind == OpKind::Load ? input : immediate(input.kind, 0));
    }
    if (op_.kind == OpKind::Load) {
      code_.append({volatileLoad(byteSize(dtype_), address.offset), old, {address.base}, live});
    } else if (op_.kind == OpKind::CompareSwap) {
      code_.append({inst::CompareSwap{ordering_, op_.atomic().scope, address.offset},
                    old,
                    {address.base, expected, code_.inRegister(inputs[0])},
                    live});
    } else {
      const inst::Atomic atomic{op_.atomic().kind,  dtype_,        static_cast<int>(values.size()), ordering_,
                                op_.atomic().scope, address.offset};
      code_.append({atomic, old, withAddress(code_, address, inputs), live});
    }
    return isPacked ? unpack(code_, dtype_, old, static_cast<int>(values.size())) : old;
  }

  /// Floats are ordered as signed integers if they are positive, and as unsigned ones in reverse if negative.
  Operands useIntegers(const Address& address, Operand live, Operand value) {
    const bool isMax = is(AtomicKind::Max);
    const auto isNan = [&](Operand x) { return code_.compare(Relation::Unordered, dtype_, x, x); };
    // A NaN is passed over, so it becomes the bits that change nothing.
    const Operand neutral = immediate(value.kind, isMax ? -1 : INT64_MAX >> (64 - bitWidth(dtype_)));
    const Operand bits = code_.select(isNan(value), neutral, value);
    const Operand isNegative = code_.less(bits, immediate(bits.kind, 0));
    const Operand old = code_.variable(immediate(bits.kind, 0));
    for (const bool negative : {false, true}) {
      const inst::Atomic atomic{isMax != negative ? AtomicKind::Max : AtomicKind::Min,
                                integerType(bits.kind, !negative),
                                1,
                                ordering_,
                                op_.atomic().scope,
                                address.offset};
      code_.append(
          {atomic, {old}, {address.base, bits}, code_.bitAnd(live, code_.bitXor(isNegative, truth(!negative)))});
    }
    // One in memory may have won as an integer.
    useLoop(address, code_.bitAnd(live, isNan(old)), value, value);
    return {old};
  }

  Operand combine(Operand old, Operand value, Operand expected) {
    constexpr std::array kKinds = {OpKind::Add, OpKind::Min, OpKind::Max, OpKind::And, OpKind::Or, OpKind::Xor};
    if (op_.kind == OpKind::CompareSwap) return code_.select(code_.equal(old, expected), value, old);
    if (is(AtomicKind::Exchange)) return value;
    return applyArithmetic(role_.threads.module, kKinds[static_cast<size_t>(op_.atomic().kind)], dtype_, {old, value});
  }

  /// What has no instruction retries a compare-and-swap on the element, or for a byte on the word that holds it.
  Operands useLoop(const Address& address, Operand live, Operand value, Operand expected) {
    const Operand result = code_.variable(constant(code_, dtype_, 0));
    const auto update = [&] {
      const Kind kind = bitWidth(dtype_) == 64 ? Kind::B64 : bitWidth(dtype_) == 16 ? Kind::B16 : Kind::B32;
      const bool isByte = bitWidth(dtype_) == 8;
      const Operand exact = code_.add(address.base, imm64(address.offset));
      const Operand aligned = isByte ? code_.bitAnd(exact, imm64(-4)) : exact;
      const Operand shift = code_.shift(code_.bitAnd(code_.narrow(exact), imm(3)), 3);
      const DType wordType = kind == Kind::B16 ? DType::F16 : dtype_;
      const Operand word = code_.variable(immediate(kind, 0));
      code_.append({volatileLoad(bitsIn(kind) / 8), {word}, {aligned}});
      code_.repeat(
          [&] {
            code_.assign(result, isByte ? wrap(code_, dtype_, code_.apply(Alu::Shr, DType::U32, {word, shift}))
                                        : bitcast(code_, wordType, dtype_, word));
            Operand next = combine(result, value, expected);
            next = isByte ? code_.apply(Alu::InsertBits, DType::U32, {next, word, shift, imm(8)})
                          : bitcast(code_, dtype_, wordType, next);
            // A maximum soon stops changing, and then nobody need contend for it.
            const Operand seen = code_.variable(word);
            code_.append({inst::CompareSwap{Ordering::Relaxed, op_.atomic().scope},
                          {seen},
                          {aligned, word, next},
                          code_.invert(code_.equal(next, word))});
            const Operand failed = code_.invert(code_.equal(seen, word));
            code_.assign(word, seen);
            return failed;
          },
          false);
    };
    code_.when(live, update, false);
    return {result};
  }

  Tile share(const Tile& tile) {
    Threads& threads = role_.threads;
    const Shape& shape = role_.fn.shape(op_.result());
    SharedTile shared{.offsets = IndexMap::ofBroadcast(shape, shape), .dtype = dtype_};
    for (uint32_t& offset : shared.offsets.bits) offset *= byteSize(dtype_);
    shared.base = role_.scratchOf(id_);
    writeShared(threads, shared, tile);
    threads.barrier();
    return readShared(threads, shared, tile.layout);
  }

  Role& role_;
  Code& code_;
  OpId id_;
  const Op& op_;
  DType dtype_;
  const Layout& layout_;
  bool isUsed_;
  Ordering ordering_;
};

}  // namespace

void lowerAtomic(Role& role, OpId id, const Layout& layout) { AtomicLowering(role, id, layout).run(); }

}  // namespace despina::gpu

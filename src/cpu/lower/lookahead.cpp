#include "cpu/lower/lookahead.h"

#include <algorithm>

#include "cpu/lower/streaming.h"
#include "cpu/machine/micro_kernel.h"
#include "cpu/run/frame.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr int kAddressBytes = sizeof(void*);
/// Addresses are written this many at a time, so a few past the end are too.
constexpr int kBatch = 8;
/// More would push out of the cache what the product is still using.
constexpr int64_t kMaxLines = 8192;

}  // namespace

Lookahead::Lookahead(Context& context, OpId dot, const Reg& looks) : context_(context), code_(context.code) {
  std::vector<Guess> guesses = guess(dot);
  int64_t lines = 0;
  for (const Guess& each : guesses) lines += mostLines(each.accesses);
  if (lines == 0) return;
  start_ = context.allocate((lines + kBatch) * kAddressBytes);
  end_ = code_.variable(start_);
  for (Guess& each : guesses) {
    code_.when(each.condition, [&] {
      for (const OpId access : each.accesses) list(context.fn.op(access), each.assumed);
    });
  }
  code_.store(context.arenaBase, code_.get(end_));  // for when the list has turned out empty

  // Evenly, since each prefetch holds one of a dozen buffers until its line arrives, and the product's own loads need
  // them too.
  const Reg bytes = code_.subtract(code_.bitcast(code_.get(end_), Kind::I64), code_.bitcast(start_, Kind::I64));
  const Reg length = code_.multiply(bytes, MicroKernel::kWholeAddress / kAddressBytes);
  pace_ = code_.min(code_.binary("udiv", length, code_.max(looks, 1)), MicroKernel::kWholeAddress);
  position_ = code_.variable(0);
}

Regs Lookahead::take(const Reg& looks) {
  if (!position_) return {context_.arenaBase, 0, 0};
  const Reg position = code_.get(*position_);
  code_.set(*position_, code_.add(position, code_.multiply(looks, pace_)));
  return {start_, position, pace_};
}

/// What follows in the same block, up to the next product. At the end of a loop that is the start of its next step, or
/// else what follows the loop, and the first step of the next program.
std::vector<Lookahead::Guess> Lookahead::guess(OpId dot) {
  const BlockId block = context_.structure.blockOf(dot);
  std::vector<Guess> guesses{{.condition = Reg::boolean(true)}};
  const OpId loop = context_.structure.ownerOf(block);
  if (collect(block, context_.position, dot, guesses[0].accesses) || loop == kNoOp ||
      context_.fn.op(loop).kind != OpKind::For) {
    return guesses;
  }
  const ValueId counter = context_.fn.block(block).arguments[0];
  const Reg nextStep = code_.add(context_.scalar(counter), 1);
  const Reg continues = code_.less(nextStep, context_.scalar(context_.fn.op(loop).operands[0]));
  Guess again{.condition = continues, .assumed = {{counter, nextStep}}};
  collect(block, -1, dot, again.accesses);
  Guess afterwards{.condition = code_.negation(continues)};
  const bool meetsProduct =
      collect(context_.structure.blockOf(loop), context_.order.end(loop), dot, afterwards.accesses);
  guesses.insert(guesses.end(), {again, afterwards});
  if (!meetsProduct && context_.structure.parentOf(loop) == kNoOp) {
    Guess nextProgram{again.accesses, afterwards.condition, assumeNextProgram(context_)};
    nextProgram.assumed[counter] = Reg::integer(nextStep.kind, 0);
    guesses.push_back(nextProgram);
  }
  return guesses;
}

/// Gathers the accesses that happen after the position `after`, and says whether it stopped at a product.
bool Lookahead::collect(BlockId block, int after, OpId dot, std::vector<OpId>& accesses) const {
  for (const OpId id : context_.fn.block(block).ops) {
    const Op& op = context_.fn.op(id);
    const int position = context_.order.position(id);
    if (op.kind == OpKind::Dot && position > after) return true;
    if (!isPredictable(op, dot)) continue;
    const bool isFused = op.kind == OpKind::Load && !context_.fusion.isKept(op.result());
    if ((isFused ? context_.fusion.lastRead(op.result()) : position) <= after) continue;
    accesses.push_back(id);
    if (mostLines(accesses) > kMaxLines) accesses.pop_back();
  }
  return false;
}

bool Lookahead::isPredictable(const Op& op, OpId dot) const {
  if ((op.kind != OpKind::Load && op.kind != OpKind::Store) || contiguousAxis(context_.fn, op) == kNoAxis) return false;
  const auto isKnown = [&](ValueId value) {
    return context_.fn.type(value).isScalar() && context_.order.isComputableAt(value, dot);
  };
  return isKnown(op.operands[0]) && std::all_of(op.operands.begin() + 3, op.operands.end(), isKnown);
}

int64_t Lookahead::mostLines(const std::vector<OpId>& accesses) const {
  int64_t lines = 0;
  for (const OpId id : accesses) {
    const Op& op = context_.fn.op(id);
    const Type& type = context_.fn.type(op.operands[2]);
    const int64_t length = type.shape[contiguousAxis(context_.fn, op)];
    lines += type.elementCount() / length * (length * byteSize(type.dtype) / kCacheLine + 2);
  }
  return lines;
}

void Lookahead::list(const Op& access, Context::Scalars& assumed) {
  const Access parts = Access::of(access);
  const Type& type = context_.fn.type(parts.value);
  const int size = byteSize(type.dtype);
  const int along = contiguousAxis(context_.fn, access);
  Regs strides;
  Regs begins;
  Regs ends;
  for (int axis = 0; axis < type.rank(); ++axis) {
    strides.push_back(context_.scalarAssuming(parts.box[axis].stride, assumed));
    begins.push_back(code_.clamp(context_.scalarAssuming(parts.box[axis].begin, assumed), 0, type.shape[axis]));
    ends.push_back(code_.clamp(context_.scalarAssuming(parts.box[axis].end, assumed), begins[axis], type.shape[axis]));
  }
  const Reg origin = context_.scalarAssuming(parts.pointer, assumed);
  const Reg bytes = code_.multiply(code_.subtract(ends[along], begins[along]), size);
  ends[along] = code_.min(ends[along], code_.add(begins[along], 1));
  forEachIndex(code_, begins, ends, [&](const Regs& index) {
    Reg row = origin;
    for (int axis = 0; axis < type.rank(); ++axis)
      row = code_.advance(row, code_.multiply(index[axis], strides[axis]), size);
    const Reg skew = code_.binary("and", code_.bitcast(row, Kind::I64), kCacheLine - 1);
    const Reg lines = code_.binary("udiv", code_.add(code_.add(bytes, skew), kCacheLine - 1), kCacheLine);
    const Reg end = code_.get(end_);

    code_.loop(0, lines, kBatch, [&](const Reg& line) {
      const Reg addresses =
          code_.advance(code_.advance(row, line, kCacheLine), Reg::laneNumbers(Kind::I64, kBatch), kCacheLine);
      code_.store(addresses, code_.advance(end, line, kAddressBytes));
    });
    code_.set(end_, code_.advance(end, lines, kAddressBytes));
  });
}

}  // namespace despina::cpu

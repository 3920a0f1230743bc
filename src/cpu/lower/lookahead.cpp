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

Lookahead::Lookahead(Context& context, OpId dot, int64_t looks, int64_t looksPerCall)
    : context_(context), code_(context.code) {
  std::vector<Guess> guesses = guess(dot);
  int64_t lines = 0;
  for (const Guess& each : guesses) lines += mostLines(each.accesses);
  if (lines == 0 || looks == 0) return;
  // The next step and the next program are never both listed.
  const int64_t atOnce = lines - (guesses.size() > 3 ? mostLines(guesses[3].accesses) : 0);
  rate_ = static_cast<int>(std::min<int64_t>((atOnce + looks - 1) / looks, MicroKernel::kUnrolling));
  const int64_t padding = looksPerCall * rate_;
  const Reg start = context.allocate((lines + padding + kBatch) * kAddressBytes);
  next_ = code_.variable(start);
  end_ = code_.variable(start);
  for (Guess& each : guesses) {
    code_.when(each.condition, [&] {
      for (const OpId access : each.accesses) list(context.fn.op(access), each.assumed);
    });
  }
  // Calls that come after the list is used up get these.
  const Reg harmless = code_.spread(context.arenaBase, kBatch);
  code_.loop(0, padding, kBatch,
             [&](const Reg& i) { code_.store(harmless, code_.advance(code_.get(end_), i, kAddressBytes)); });
}

Reg Lookahead::take(const Reg& looks) {
  if (rate_ == 0) return context_.arenaBase;
  Reg part = code_.get(next_);
  const Reg after = code_.advance(part, looks, int64_t{rate_} * kAddressBytes);
  const Reg end = code_.get(end_);
  code_.set(next_, code_.select(code_.compare("icmp ult", after, end), after, end));
  return part;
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

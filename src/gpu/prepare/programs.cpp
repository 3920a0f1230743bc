#include "gpu/prepare/programs.h"

#include <array>
#include <cstdlib>
#include <utility>

#include "gpu/plan/kernel.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// How a scalar follows the program's id along one axis, as a set of possibilities.
enum Trend : uint8_t { kLevel = 0, kRising = 1, kFalling = 2, kErratic = kRising | kFalling, kUnknown = 4 };

Trend operator|(Trend a, Trend b) { return static_cast<Trend>(static_cast<int>(a) | static_cast<int>(b)); }
Trend opposite(Trend trend) { return trend == kRising ? kFalling : trend == kFalling ? kRising : trend; }

/// A guess, which only ever affects speed.
class Trends {
 public:
  Trends(const Kernel& kernel, int axis) : kernel_(kernel), axis_(axis) {}

  Trend of(ValueId value) {
    Trend& known = trends_[value];
    if (known != kUnknown) return known;
    known = kLevel;  // while a cycle is followed
    return known = derive(value);
  }

 private:
  Trend derive(ValueId value) {
    const Op* op = kernel_.fn.definer(value);
    Trend all = kLevel;
    for (const ValueId source : kernel_.structure.sources(value)) all = all | of(source);
    if (!op || !op->regions.empty()) return all == kLevel ? kLevel : kErratic;
    for (const ValueId operand : op->operands) all = all | of(operand);
    switch (op->kind) {
      case OpKind::ProgramId: return op->attributes.axis == axis_ ? kRising : kLevel;
      case OpKind::Sub: return of(op->operands[0]) | opposite(of(op->operands[1]));
      case OpKind::Select: return all == kLevel ? kLevel : of(op->operands[1]) | of(op->operands[2]);
      case OpKind::Add:
      case OpKind::Mul:
      case OpKind::Div:
      case OpKind::Min:
      case OpKind::Max:
      case OpKind::Cast:
      case OpKind::Hint: return all;
      default: return all == kLevel ? kLevel : kErratic;
    }
  }

  const Kernel& kernel_;
  int axis_;
  IdMap<ValueId, Trend> trends_{kUnknown};
};

/// How the number of iterations and branches around the dots follows each axis.
std::array<Trend, 3> workTrends(const Function& fn) {
  const Kernel kernel(fn);
  std::array<Trend, 3> work{};
  for (int axis = 0; axis < 3; ++axis) {
    Trends trends(kernel, axis);
    for (const OpId dot : kernel.dots) {
      for (OpId outer = kernel.structure.parentOf(dot); outer != kNoOp; outer = kernel.structure.parentOf(outer)) {
        const Op& op = fn.op(outer);
        if (op.kind == OpKind::If && getenv("PERSIST_IF")) continue;
        work[axis] = work[axis] | (op.kind == OpKind::While ? kErratic : trends.of(op.operands[0]));
      }
    }
  }
  return work;
}

void reverseAxis(Function& fn, int axis) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (op.kind != OpKind::ProgramId || op.attributes.axis != axis) return;
    const auto ask = [&](OpKind kind) { return out.emit(kind, {}, {DType::I32}, {.axis = axis}); };
    const ValueId last = out.binary(OpKind::Sub, ask(OpKind::NumPrograms), out.integer({DType::I32}, 1));
    // The larger of the two keeps in sight that an id is never negative.
    forward(op, out.binary(OpKind::Max, out.binary(OpKind::Sub, last, ask(OpKind::ProgramId)),
                           out.integer({DType::I32}, 0)));
  });
}

void loopOverPrograms(Function& fn) {
  const BlockId body = fn.addBlock();
  const std::vector<OpId> ops = std::exchange(fn.block(Function::body()).ops, {});
  Builder out(fn);
  const auto unsignedOf = [](Builder& at, ValueId value) { return at.cast(value, DType::U32); };
  Values sizes;
  for (const char* name : {"grid_x", "grid_y", "grid_z"}) {
    sizes.push_back(fn.addParameter(name, DType::I32));
    fn.parameters.back().facts.isNonNegative = true;
  }
  const ValueId total = unsignedOf(out, out.binary(OpKind::Mul, out.binary(OpKind::Mul, sizes[0], sizes[1]), sizes[2]));
  const ValueId block = unsignedOf(out, out.emit(OpKind::ProgramId, {}, {DType::I32}));
  const ValueId blocks = unsignedOf(out, out.emit(OpKind::NumPrograms, {}, {DType::I32}));
  const ValueId one = out.integer({DType::U32}, 1);
  const ValueId after = out.binary(OpKind::Sub, out.binary(OpKind::Sub, total, block), one);
  const ValueId count = out.cast(out.binary(OpKind::Add, out.binary(OpKind::Div, after, blocks), one), DType::I32);

  Builder inside = out.at(body);
  const ValueId turn = unsignedOf(inside, fn.addArgument(body, {DType::I32}));
  ValueId rest = inside.binary(OpKind::Add, block, inside.binary(OpKind::Mul, turn, blocks));
  Values ids;
  for (const ValueId size : sizes) {
    const ValueId id = ids.size() == 2 ? rest : inside.binary(OpKind::Rem, rest, unsignedOf(inside, size));
    ids.push_back(inside.binary(OpKind::And, inside.cast(id, DType::I32), inside.integer({DType::I32}, INT32_MAX)));
    rest = inside.binary(OpKind::Div, rest, unsignedOf(inside, size));
  }
  for (const OpId id : ops) inside.append(id);
  fn.walk(body, [&](OpId id) {
    Op& op = fn.op(id);
    if (op.kind == OpKind::ProgramId) forward(op, ids[op.attributes.axis]);
    if (op.kind == OpKind::NumPrograms) forward(op, sizes[op.attributes.axis]);
  });
  out.create(OpKind::For, {count}, {}, {.overPrograms = true}, {body});
  out.yield();
}

}  // namespace

bool schedulePrograms(Function& fn) {
  const std::array<Trend, 3> work = workTrends(fn);
  if (work == std::array{kLevel, kLevel, kLevel} && !getenv("NO_PERSIST")) {
    loopOverPrograms(fn);
    return true;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (work[axis] == kRising) reverseAxis(fn, axis);
  }
  return false;
}

}  // namespace despina::gpu

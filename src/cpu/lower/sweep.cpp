#include "cpu/lower/sweep.h"

#include <algorithm>
#include <bit>

#include "cpu/machine/convert.h"
#include "ir/cases.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::cpu {

using namespace ir;

/// What the steps of one row share.
struct Row {
  Code::BlockIndex setUp;  ///< runs before the row's loops
  Step uniform;            ///< writes there
  Reg end;                 ///< of what the step being written may touch
  int64_t size;
  /// The part of the row in which every access met so far is live.
  Reg interiorBegin;
  Reg interiorEnd;
};

namespace {

constexpr int kInterleavedElements = 32;
/// A heavier loop takes too long to compile several times over.
constexpr int kHeaviestInterleaved = 64;

/// What a kept tile takes to compute is counted while it has no buffer yet.
int weigh(const Context& context, Values values) {
  if (values.size() == 1 && !context.buffer(values[0]) && context.fn.definer(values[0]))
    values = context.fn.definer(values[0])->operands;
  return context.fusion.weigh(values);
}

void sweepRow(Context& context, const Nest& nest, Point point, const std::function<void(Step&)>& body) {
  Code& code = context.code;
  const Reg begin = code.roundDown(nest.begins[nest.axis], nest.lanes);
  const Reg& end = nest.ends[nest.axis];
  point.index[nest.axis] = begin;
  const Reg leadEnd = nest.lead ? code.add(begin, nest.lead(point)) : begin;
  const Variable next = code.variable(begin);
  Row row{code.currentBlock(), Step(context), end, nest.shape[nest.axis], leadEnd, end};
  const auto step = [&](const Reg& index, int lanes, bool isInterior) {
    point.index[nest.axis] = index;
    Step each(context, &row, point, lanes, isInterior);
    body(each);
  };

  // Where the interior lies is known only once its body has been written.
  const Reg interiorBegin = code.reserve(Kind::I64);
  const Reg lastInteriorStart = code.reserve(Kind::I64);
  const auto runInterior = [&] {
    const Reg first = code.get(next);
    const Reg limit = code.select(code.less(first, interiorBegin), first, lastInteriorStart);
    code.set(next,
             code.loop(first, limit, nest.interiorLanes, [&](const Reg& i) { step(i, nest.interiorLanes, true); }));
  };
  const auto isAllInterior = [&] {
    return begin.is(0) && row.interiorBegin.is(0) && end.known && row.interiorEnd.known == end.known &&
           *end.known % nest.interiorLanes == 0;
  };
  code.repeatWhile(
      [&] {
        runInterior();
        return isAllInterior() ? Reg::boolean(false) : code.less(code.get(next), end);
      },
      [&] {
        if (isAllInterior()) return;
        const Reg index = code.get(next);
        if (nest.lead) row.end = code.select(code.less(index, leadEnd), code.min(leadEnd, end), end);
        step(index, nest.lanes, false);
        code.set(next, nest.lead ? code.min(code.add(index, nest.lanes), row.end) : code.add(index, nest.lanes));
      });
  code.within(row.setUp, [&] {
    code.define(interiorBegin, row.interiorBegin);
    code.define(lastInteriorStart, code.subtract(code.max(row.interiorEnd, 0), nest.interiorLanes - 1));
  });
}

}  // namespace

int chooseAxis(const Shape& shape, int grain) {
  const int axis = grain != kNoAxis ? grain : innermostAxis(shape);
  if (axis == kNoAxis || shape[axis] >= 4) return axis;
  const auto longest = std::max_element(shape.begin(), shape.end());
  return *longest >= 8 ? static_cast<int>(longest - shape.begin()) : axis;
}

Nest::Nest(const Context& context, const Shape& shape, Regs ends, int axis, const Values& values)
    : shape(shape), begins(shape.size()), ends(std::move(ends)), axis(axis) {
  if (axis == kNoAxis) return;
  const int weight = weigh(context, values);
  const int registers = context.target.vectorRegisters;
  // A polynomial is one long chain, so several must be interleaved to fill the pipelines, even at the cost of spills.
  const int interleaved = std::min(kInterleavedElements / context.target.lanes(), 4);
  const int unrolling = weight <= registers / 2 ? 4 : weight <= kHeaviestInterleaved ? interleaved : 1;
  const auto most = static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::min<int64_t>(shape[axis], 1024))));
  lanes = std::min(context.target.lanes(), most);
  interiorLanes = std::min(lanes * unrolling, most);
}

void forEachIndex(Code& code, const Regs& begins, const Regs& ends, const std::function<void(const Regs&)>& body,
                  int bandAxis, int bandHeight) {
  Regs index = begins;
  const std::function<void(size_t)> loopFrom = [&](size_t axis) {
    if (axis == index.size()) return body(index);
    code.loop(begins[axis], ends[axis], axis == bandAxis ? bandHeight : 1, [&](const Reg& i) {
      index[axis] = i;
      loopFrom(axis + 1);
    });
  };
  loopFrom(0);
}

void sweep(Context& context, const Nest& nest, const std::function<void(Step&)>& body) {
  Code& code = context.code;
  Regs begins = nest.begins;
  Regs ends = nest.ends;
  if (nest.axis != kNoAxis) {
    begins[nest.axis] = 0;
    ends[nest.axis] = 1;
  }
  const auto visit = [&](Regs index) {
    if (const int axis = nest.reversedAxis; axis != kNoAxis)
      index[axis] = code.subtract(nest.shape[axis] - 1, index[axis]);
    if (nest.beforeRow) nest.beforeRow(index);
    if (nest.axis == kNoAxis) {
      Step step(context, nullptr, {index}, 1, true);
      body(step);
    } else {
      sweepRow(context, nest, {index, nest.axis}, body);
    }
    if (nest.afterRow) nest.afterRow(index);
  };
  forEachIndex(code, begins, ends, visit, nest.bandAxis, nest.bandHeight);
}

Step::Step(Context& context, Row* row, Point point, int lanes, bool isInterior)
    : point(std::move(point)),
      lanes(lanes),
      isInterior(isInterior),
      live(Reg::boolean(true)),
      context_(context),
      code_(context.code),
      row_(row) {
  if (isInterior || (row->end.known && *row->end.known % lanes == 0)) return;
  live = isBelow(this->point.index[this->point.axis], row->end);
}

/// Which lanes from `start` on are below `bound`, found without a vector of 64-bit numbers.
Reg Step::isBelow(const Reg& start, const Reg& bound) {
  const Reg count = code_.subtract(code_.clamp(bound, 0, row_->size), start);
  return code_.less(Reg::laneNumbers(Kind::I32, lanes), code_.resize(count, Kind::I32, true));
}

Point Step::below(int axis, int rows) {
  Point moved = point;
  if (rows > 0) {
    code_.within(row_ ? row_->setUp : code_.currentBlock(),
                 [&] { moved.index[axis] = code_.add(moved.index[axis], rows); });
  }
  return moved;
}

Reg Step::element(ValueId value, Point at) {
  const Shape& shape = context_.fn.shape(value);
  if (shape.empty()) return context_.scalar(value);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) continue;
    at.index[axis] = 0;
    if (at.axis == axis) at.axis = kNoAxis;
  }
  Reg result;
  if (at.axis == kNoAxis && row_) {
    code_.within(row_->setUp, [&] { result = row_->uniform.element(value, at); });
    return result;
  }
  const std::string key =
      format("{} {} {}", static_cast<uint32_t>(value), at.axis, join(at.index, " ", std::mem_fn(&Reg::name)));
  if (const auto found = computed_.find(key); found != computed_.end()) return found->second;
  const Buffer* buffer = context_.buffer(value);
  DESPINA_CHECK(buffer || context_.fn.definer(value));
  return computed_[key] = buffer ? read(*buffer, at) : compute(value, at);
}

Reg Step::compute(ValueId value, const Point& at) {
  const Op& op = *context_.fn.definer(value);
  if (op.kind == OpKind::Load) return load(op, at);
  if (info(op.kind).family == Family::Shape) return computeShape(op, value, at);
  if (op.kind == OpKind::Iota) {
    const Kind kind = registerKind(context_.fn.dtype(value));
    return code_.binary("add", code_.resize(at.index[0], kind, true),
                        Reg::laneNumbers(kind, at.axis == kNoAxis ? 1 : lanes));
  }
  Regs operands;
  for (const ValueId operand : op.operands) operands.push_back(element(operand, at));
  return context_.compute(op, operands);
}

Reg Step::computeShape(const Op& op, ValueId value, const Point& at) {
  const ValueId source = op.operands[0];
  Point inner = at;
  switch (op.kind) {
    case OpKind::View:
      inner = {};
      for (const int axis : op.axes()) {
        if (axis == at.axis) inner.axis = static_cast<int>(inner.index.size());
        inner.index.push_back(at.index[axis]);
      }
      return element(source, inner);
    case OpKind::Reshape:
      if (context_.fn.type(source).isScalar()) return context_.scalar(source);
      return read({context_.buffer(source)->base, context_.fn.dtype(value), denseStrides(context_.fn.shape(value))},
                  at);
    case OpKind::Split: inner.index.emplace_back(value == op.results[0] ? 0 : 1); return element(source, inner);
    case OpKind::Join: {
      Reg side = at.index.back();
      inner.index.pop_back();
      if (at.axis == inner.index.size()) {
        inner.axis = kNoAxis;
        side = Reg::laneNumbers(Kind::I32, lanes);
      }
      if (side.known) return element(op.operands[side.is(0) ? 0 : 1], inner);
      return code_.select(code_.equal(side, 0), element(source, inner), element(op.operands[1], inner));
    }
    case OpKind::Gather: return gather(op, at);
    case DESPINA_ALL_BUT(Shape): break;
  }
  internalError("not a shape operation");
}

Reg Step::gather(const Op& op, const Point& at) {
  const Buffer& source = *context_.buffer(op.operands[0]);
  const int axis = op.axis();
  const int count = at.axis == kNoAxis ? 1 : lanes;
  const Reg wanted = code_.resize(element(op.operands[1], at), Kind::I32, false);
  const Reg within = code_.intrinsic("umin", {wanted, context_.fn.shape(op.operands[0])[axis] - 1});
  Reg offsets = code_.spread(code_.binary("mul", within, source.strides[axis]), count);
  if (at.axis != kNoAxis && at.axis != axis) {
    offsets = code_.add(offsets, code_.binary("mul", Reg::laneNumbers(Kind::I32, lanes), source.strides[at.axis]));
  }
  Regs start = at.index;
  start[axis] = 0;
  const Reg address = code_.advance(source.address(code_, start), offsets, byteSize(source.dtype));
  const Kind kind = memoryKind(source.dtype);
  const Reg found = count == 1 ? code_.load(kind, 1, address) : code_.loadWhere(live, address, Reg::zero(kind, lanes));
  return source.dtype == DType::I1 ? code_.compare("icmp ne", found, 0) : found;
}

Reg Step::read(const Buffer& buffer, const Point& at) {
  const Kind kind = memoryKind(buffer.dtype);
  const Reg address = buffer.address(code_, at.index);
  const int64_t stride = at.axis == kNoAxis ? 0 : buffer.strides[at.axis];
  Reg found;
  if (stride <= 1) {
    found = code_.load(kind, stride == 0 ? 1 : lanes, address);
  } else if (stride == 2) {
    const Reg pairs = code_.load(kind, 2 * lanes, address);
    found = code_.shuffle(pairs, pairs, lanes, [](int lane) { return 2 * lane; });
  } else {
    const Reg offsets = code_.binary("mul", Reg::laneNumbers(Kind::I32, lanes), stride);
    found = code_.loadWhere(live, code_.advance(address, offsets, byteSize(buffer.dtype)), Reg::zero(kind, lanes));
  }
  return buffer.dtype == DType::I1 ? code_.compare("icmp ne", found, 0) : found;
}

void Step::write(const Buffer& buffer, const Point& at, const Reg& value) {
  const Reg stored = buffer.dtype == DType::I1 ? code_.resize(value, Kind::I8, false) : value;
  const Reg address = buffer.address(code_, at.index);
  if (at.axis == kNoAxis) return code_.store(stored, address);
  const Reg all = code_.spread(stored, lanes);
  if (const int64_t stride = buffer.strides[at.axis]; stride != 1) {
    const Reg offsets = code_.binary("mul", Reg::laneNumbers(Kind::I32, lanes), stride);
    return code_.storeWhere(live, all, code_.advance(address, offsets, byteSize(buffer.dtype)));
  }
  // If vectors tile the row exactly, the lanes past the end of the nest land where nothing is needed.
  code_.storeWhere(row_->size % lanes == 0 ? Reg::boolean(true) : live, all, address);
}

bool Step::variesAlongLanes(ValueId operand, const Point& at) const {
  const Shape& shape = context_.fn.shape(operand);
  return at.axis != kNoAxis && !shape.empty() && shape[at.axis] > 1;
}

Step::Reach Step::reachOfRow(const Access& access, const Point& at) {
  Reach part{variesAlongLanes(access.pointer, at) ? Reg() : element(access.pointer, at),
             variesAlongLanes(access.mask, at) ? Reg::boolean(true) : element(access.mask, at)};
  const Shape& shape = context_.fn.shape(access.value);
  Reg offset = 0;
  for (int axis = 0; axis < access.box.size(); ++axis) {
    if (axis == at.axis) continue;
    const Reg& index = at.index[axis];
    const Reg begin = context_.scalar(access.box[axis].begin);
    const Reg end = context_.scalar(access.box[axis].end);
    offset = code_.add(offset, code_.multiply(index, context_.scalar(access.box[axis].stride)));
    if (!begin.is(0)) part.mask = code_.both(part.mask, code_.atMost(begin, index));
    if (!end.is(shape[axis])) part.mask = code_.both(part.mask, code_.less(index, end));
  }
  const int size = byteSize(context_.fn.dtype(access.value));
  part.address = variesAlongLanes(access.pointer, at) ? offset : code_.advance(part.address, offset, size);
  return part;
}

Step::Reach Step::reach(const Access& access, const Point& at) {
  if (at.axis == kNoAxis) return reachOfRow(access, at);
  const bool hasBox = !access.box.empty();
  const Reg stride = hasBox ? context_.scalar(access.box[at.axis].stride) : Reg(0);
  const Reg begin = hasBox ? context_.scalar(access.box[at.axis].begin) : Reg(0);
  const Reg end = hasBox ? context_.scalar(access.box[at.axis].end) : Reg(row_->size);
  Reach found;
  code_.within(row_->setUp, [&] {
    found = reachOfRow(access, at);
    if (!isInterior) return;
    row_->interiorBegin = code_.max(row_->interiorBegin, begin);
    row_->interiorEnd = code_.min(row_->interiorEnd, code_.select(found.mask, end, 0));
  });

  const Reg& start = at.index[at.axis];
  const int size = byteSize(context_.fn.dtype(access.value));
  if (variesAlongLanes(access.pointer, at)) {
    found.address = code_.advance(code_.spread(element(access.pointer, at), lanes), found.address, size);
  }
  found.address = code_.advance(found.address, code_.multiply(start, stride), size);
  if (!stride.is(1) || found.address.lanes > 1) {
    found.address = code_.advance(found.address, code_.binary("mul", Reg::laneNumbers(Kind::I64, lanes), stride), size);
  }

  if (isInterior) {
    found.mask = Reg::boolean(true);
  } else {
    const Reg liveEnd = code_.select(found.mask, code_.min(end, row_->end), 0);
    found.mask = isBelow(start, liveEnd);
    // Even with no lane live, a processor may fetch the line, and take hundreds of cycles if its page is not mapped.
    if (found.address.lanes == 1)
      found.address = code_.select(code_.less(start, liveEnd), found.address, context_.arenaBase);
    if (!begin.is(0)) found.mask = code_.both(found.mask, code_.negation(isBelow(start, begin)));
  }
  if (variesAlongLanes(access.mask, at)) found.mask = code_.both(found.mask, element(access.mask, at));
  return found;
}

Reg Step::load(const Op& op, const Point& at) {
  const Access access = Access::of(op);
  const Reach found = reach(access, at);
  const Reg other = element(access.value, at);
  if (at.axis != kNoAxis) return code_.loadWhere(found.mask, found.address, code_.spread(other, lanes));
  // Reading the arena instead of a dead element saves a branch.
  return code_.select(found.mask,
                      code_.load(other.kind, 1, code_.select(found.mask, found.address, context_.arenaBase)), other);
}

}  // namespace despina::cpu

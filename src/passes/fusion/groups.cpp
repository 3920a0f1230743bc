#include "passes/fusion/groups.h"

#include <algorithm>

#include "passes/fusion/agreement.h"

namespace despina::passes::fusion {

using namespace ir;

namespace {

/// Arithmetic on the i32 scalars that find a group.
class Counting {
 public:
  explicit Counting(Builder out) : out(out) {}

  ValueId number(int64_t value) { return out.integer({DType::I32}, value); }
  ValueId operator()(OpKind kind, ValueId left, ValueId right) { return out.binary(kind, left, right); }
  ValueId operator()(OpKind kind, ValueId left, int64_t right) { return out.binary(kind, left, number(right)); }

  /// These take what is not negative, and divide as unsigned, so that rounding up cannot overflow.
  ValueId quotient(ValueId dividend, ValueId divisor) { return divide(OpKind::Div, dividend, divisor); }
  ValueId remainder(ValueId dividend, ValueId divisor) { return divide(OpKind::Rem, dividend, divisor); }
  ValueId quotientRoundedUp(ValueId dividend, ValueId divisor) {
    return quotient((*this)(OpKind::Add, dividend, (*this)(OpKind::Sub, divisor, 1)), divisor);
  }

  Counting inNewBlock() const { return Counting(out.at(out.fn.addBlock())); }

  /// Ends `taken` with `results`, and appends the branch that runs it or else gives `otherwise`.
  Values branch(ValueId condition, Counting& taken, const Values& results, const Values& otherwise) {
    taken.out.yield(results);
    Counting skipped = inNewBlock();
    skipped.out.yield(otherwise);
    const std::vector<BlockId> regions{taken.out.block, skipped.out.block};
    return out.fn.op(out.create(OpKind::If, {condition}, out.typesOf(results), {}, regions)).results;
  }

  /// A loop over programs, which carries i32 scalars.
  void loop(ValueId count, Values carried, const std::function<Values(Counting&, const Values&)>& body) {
    Counting inside = inNewBlock();
    const std::vector<Type> types = out.typesOf(carried);
    carried.insert(carried.begin(), count);
    for (size_t i = 0; i < carried.size(); ++i) out.fn.addArgument(inside.out.block, {DType::I32});
    inside.out.yield(body(inside, out.fn.block(inside.out.block).arguments));
    out.create(OpKind::For, carried, types, LoopAttributes{.overPrograms = true}, {inside.out.block});
  }

  Builder out;

 private:
  ValueId divide(OpKind kind, ValueId dividend, ValueId divisor) {
    const ValueId wide = out.cast(dividend, DType::U32);
    return out.cast(out.binary(kind, wide, out.cast(divisor, DType::U32)), DType::I32);
  }
};

class GroupFinder {
 public:
  GroupFinder(const Variation& variation, Extents extents, const std::function<void(Builder&, const Group&)>& run)
      : variation_(variation), directions_(variation.directions), extents_(extents), run_(run) {
    variation.source.fn.walk(Function::body(), [&](OpId id) {
      const Op& op = variation.source.fn.op(id);
      if (op.kind == OpKind::ProgramId && op.grid().limit > 0) limits_[op.grid().axis] = op.grid().limit;
    });
  }

  Grid byCell(Counting at) {
    std::array<int, 3> perBlock{1, 1, 1};
    for (size_t i = 0; i < directions_.size(); ++i) perBlock[directions_[i].gridAxis] *= extents_[i];
    Group corner;
    for (int axis = 0; axis < 3; ++axis) {
      const ValueId size = at.out.fn.addParameter(std::string("programs_") + "xyz"[axis], DType::I32);
      // The `max` also keeps it out of tensor maps, which can name only the author's parameters.
      corner.gridSizes[axis] = at(OpKind::Max, size, 1);
      const int blocks = (limits_[axis] - 1) / perBlock[axis] + 1;
      corner.ids[axis] = at(OpKind::Mul, ask(at, OpKind::ProgramId, axis, blocks), perBlock[axis]);
    }
    const auto strided = std::ranges::find_if(directions_, [](const Direction& d) { return d.stride != kNoValue; });
    if (strided != directions_.end()) {
      runStridedCells(at, corner, static_cast<int>(strided - directions_.begin()));
    } else {
      Indices room{at.number(1), at.number(1)};
      for (size_t i = 0; i < directions_.size(); ++i) room[i] = roomAlong(at, corner, directions_[i].gridAxis);
      runCell(at, corner, room);
    }
    return {perBlock[0], perBlock[1], perBlock[2]};
  }

  /// Agreeing is transitive, so a program follows whenever it agrees with the one before it in its cell.
  void byElection(Counting at) {
    const int axis = directions_[0].gridAxis;
    Group group;
    for (int each = 0; each < 3; ++each) {
      group.ids[each] = ask(at, OpKind::ProgramId, each, limits_[each]);
      group.gridSizes[each] = ask(at, OpKind::NumPrograms, each);
    }
    const ValueId seat = at(OpKind::Rem, group.ids[axis], extents_[0]);

    Counting later = at.inNewBlock();
    Group previous = group;
    previous.ids[axis] = later(OpKind::Sub, group.ids[axis], 1);
    std::vector<Candidate> self{{{1, 0}, later.out.boolean(true)}};
    testGuesses(later.out, variation_, previous, Testing::Exact, self);
    const ValueId isLater = at(OpKind::Ne, seat, 0);
    const ValueId follows = at.branch(isLater, later, {self[0].agrees}, {at.out.boolean(false)})[0];

    Counting leading = at.inNewBlock();
    const ValueId inCell = leading(OpKind::Sub, leading.number(extents_[0]), seat);
    const ValueId room = leading(OpKind::Min, inCell, roomAlong(leading, group, axis));
    group.counts = countMembers(leading, group, Testing::Exact,
                                [&](int i, int) { return leading(OpKind::Lt, leading.number(i), room); });
    run_(leading.out, group);
    at.branch(at(OpKind::Xor, follows, at.out.boolean(true)), leading, {}, {});
  }

 private:
  static ValueId ask(Counting& at, OpKind question, int axis, int limit = 0) {
    return at.out.emit(question, {}, {DType::I32},
                       GridAttributes{.axis = axis, .limit = limit == INT32_MAX ? 0 : limit});
  }

  static ValueId roomAlong(Counting& at, const Group& group, int axis) {
    return at(OpKind::Sub, group.gridSizes[axis], group.ids[axis]);
  }

  /// With a stride, an axis of the grid is a rectangle of `stride` ids to a row, whose last row may be short. If that
  /// makes more cells than there are blocks, some blocks take several.
  void runStridedCells(Counting at, Group corner, int strided) {
    const int axis = directions_[strided].gridAxis;
    const int other = 1 - strided;
    const bool isBoth = directions_.size() > 1 && directions_[other].gridAxis == axis;
    const ValueId size = corner.gridSizes[axis];
    Group origin = corner;
    origin.ids[axis] = at.number(0);
    stride_ = at(OpKind::Min, at(OpKind::Max, strideOf(at, origin), 1), size);

    const ValueId width = at.number(isBoth ? extents_[other] : 1);
    const ValueId across = at.quotientRoundedUp(stride_, width);
    const ValueId down = at.quotientRoundedUp(at.quotientRoundedUp(size, stride_), at.number(extents_[strided]));
    const ValueId block = ask(at, OpKind::ProgramId, axis);
    const ValueId blocks = ask(at, OpKind::NumPrograms, axis);
    const ValueId share = at.quotientRoundedUp(at(OpKind::Sub, at(OpKind::Mul, across, down), block), blocks);
    at.loop(share, {}, [&](Counting& in, const Values& arguments) {
      const ValueId cell = in(OpKind::Add, block, in(OpKind::Mul, arguments[0], blocks));
      const ValueId column = in(OpKind::Mul, in.remainder(cell, across), width);
      const ValueId rowStart = in(OpKind::Mul, in(OpKind::Mul, in.quotient(cell, across), extents_[strided]), stride_);
      corner.ids[axis] = in(OpKind::Add, rowStart, column);
      Indices room{in.number(1), in.number(1)};
      room[strided] = in.number(extents_[strided]);
      if (directions_.size() > 1)
        room[other] = isBoth ? in(OpKind::Sub, stride_, column) : roomAlong(in, corner, directions_[other].gridAxis);
      runCell(in, corner, room);
      return Values();
    });
  }

  ValueId strideOf(Counting& at, const Group& group) const {
    const Function& fn = variation_.source.fn;
    const auto known = [&](ValueId value) { return fn.parameterIndex(value) ? value : group.answer(fn, value); };
    return Recomputer(variation_.source, at.out, known)(stridedDirection().stride);
  }

  const Direction& stridedDirection() const { return directions_[directions_[0].stride != kNoValue ? 0 : 1]; }

  /// The group whose leader is so many neighbours on.
  Group moved(Counting& at, Group group, Indices place) const {
    for (size_t i = 0; i < directions_.size(); ++i) {
      const auto [axis, stride] = directions_[i];
      const ValueId distance = stride == kNoValue ? place[i] : at(OpKind::Mul, place[i], stride_);
      group.ids[axis] = at(OpKind::Add, group.ids[axis], distance);
    }
    return group;
  }

  /// Seats count through a cell along the first direction, and then the second. Each seat that is not yet taken leads a
  /// group, which takes the largest rectangle of free seats that agree with it.
  void runCell(Counting at, Group corner, Indices room) {
    if (variation_.guesses().empty() && stride_ == kNoValue) {
      for (int i = 0; i < kMostDirections; ++i) corner.counts[i] = at(OpKind::Min, room[i], extents_[i]);
      return run_(at.out, corner);
    }
    const int width = extents_[0];
    at.loop(at.number(width * extents_[1]), {findSeats(at, corner, room)}, [&](Counting& in, const Values& arguments) {
      const ValueId seat = arguments[0];
      const ValueId free = arguments[1];
      const ValueId onwards = in(OpKind::Shr, free, seat);

      Counting lead = in.inNewBlock();
      const Indices place{lead(OpKind::Rem, seat, width), lead(OpKind::Div, seat, width)};
      Group group = moved(lead, corner, place);
      for (const Direction& direction : directions_) {
        ValueId& id = group.ids[direction.gridAxis];
        id = lead(OpKind::Min, lead(OpKind::Max, id, 0), limits_[direction.gridAxis] - 1);  // keeps its range in sight
      }
      group.counts = countMembers(lead, group, Testing::Quick, [&](int i, int j) {
        const ValueId isFree = lead(OpKind::Ne, lead(OpKind::And, onwards, 1 << (j * width + i)), 0);
        return lead(OpKind::And, isFree, lead(OpKind::Lt, place[0], width - i));
      });
      const ValueId left = lead(OpKind::Xor, free, lead(OpKind::Shl, seatsOf(lead, group.counts), seat));
      run_(lead.out, group);
      return in.branch(in(OpKind::Ne, in(OpKind::And, onwards, 1), 0), lead, {left}, {free});
    });
  }

  /// A bit for each seat that holds a program of the grid.
  ValueId findSeats(Counting& at, const Group& corner, Indices room) const {
    ValueId seats = at.number(0);
    for (int j = 0; j < extents_[1]; ++j) {
      for (int i = 0; i < extents_[0]; ++i) {
        const Indices place{at.number(i), at.number(j)};
        ValueId exists = at(OpKind::Lt, place[0], room[0]);
        exists = at(OpKind::And, exists, at(OpKind::Lt, place[1], room[1]));
        if (stride_ != kNoValue) exists = at(OpKind::And, exists, isInGrid(at, corner, place));
        const ValueId bit = at.number(1 << (j * extents_[0] + i));
        seats = at(OpKind::Or, seats, at.out.select(exists, bit, at.number(0)));
      }
    }
    return seats;
  }

  /// Along the strided axis, in 64 bits, since a cell may reach far past the grid.
  ValueId isInGrid(Counting& at, const Group& corner, Indices place) const {
    const int axis = stridedDirection().gridAxis;
    const auto wide = [&](ValueId value) { return at.out.cast(at.out.cast(value, DType::U32), DType::I64); };
    ValueId id = wide(corner.ids[axis]);
    for (size_t i = 0; i < directions_.size(); ++i) {
      if (directions_[i].gridAxis != axis) continue;
      const ValueId times = wide(place[i]);
      id = at(OpKind::Add, id, directions_[i].stride == kNoValue ? times : at(OpKind::Mul, times, wide(stride_)));
    }
    return at(OpKind::Lt, id, wide(corner.gridSizes[axis]));
  }

  /// The bits of a rectangle that starts at seat 0.
  ValueId seatsOf(Counting& at, Indices counts) const {
    const ValueId one = at.number(1);
    int everyRow = 0;
    for (int j = 0; j < extents_[1]; ++j) everyRow |= 1 << (j * extents_[0]);
    const ValueId columns = at(OpKind::Mul, at(OpKind::Sub, at(OpKind::Shl, one, counts[0]), one), everyRow);
    const ValueId rows = at(OpKind::Sub, at(OpKind::Shl, one, at(OpKind::Mul, counts[1], extents_[0])), one);
    return at(OpKind::And, columns, rows);
  }

  /// The rectangle is as long as it can be in the first direction, and then in the second.
  Indices countMembers(Counting& at, const Group& group, Testing testing,
                       const std::function<ValueId(int, int)>& isAvailable) const {
    // Steps are in terms of the leader's own stride, which need not be the one that the cells were cut by.
    const ValueId isOnStride = stride_ == kNoValue ? kNoValue : at(OpKind::Eq, strideOf(at, group), stride_);
    std::vector<Candidate> candidates;
    for (int seat = 1; seat < extents_[0] * extents_[1]; ++seat) {
      Candidate candidate{{seat % extents_[0], seat / extents_[0]}};
      candidate.agrees = isAvailable(candidate.place[0], candidate.place[1]);
      for (size_t i = 0; i < directions_.size(); ++i) {
        if (directions_[i].stride != kNoValue && candidate.place[i] > 0)
          candidate.agrees = at(OpKind::And, candidate.agrees, isOnStride);
      }
      candidates.push_back(candidate);
    }
    testGuesses(at.out, variation_, group, testing, candidates);

    Indices counts{at.number(1), at.number(1)};
    ValueId goesOn = at.out.boolean(true);
    for (const auto& [place, agrees] : candidates) {
      const auto [i, j] = place;
      if (i == 0 && j == 1) goesOn = at.out.boolean(true);
      goesOn = at(OpKind::And, goesOn, j == 0 ? agrees : at(OpKind::Or, agrees, at(OpKind::Le, counts[0], i)));
      ValueId& count = counts[j == 0 ? 0 : 1];
      if (j == 0 || i == extents_[0] - 1) count = at.out.select(goesOn, at.number((j == 0 ? i : j) + 1), count);
    }
    return counts;
  }

  const Variation& variation_;
  const std::vector<Direction>& directions_;
  Extents extents_;
  const std::function<void(Builder&, const Group&)>& run_;
  std::array<int, 3> limits_{INT32_MAX, INT32_MAX, INT32_MAX};
  /// The first program's stride, if a direction has one.
  ValueId stride_ = kNoValue;
};

}  // namespace

ValueId Group::answer(const Function& fn, ValueId value) const {
  if (const Op* op = fn.definer(value, OpKind::ProgramId)) return ids[op->grid().axis];
  const Op* op = fn.definer(value, OpKind::NumPrograms);
  return op ? gridSizes[op->grid().axis] : kNoValue;
}

Grid forEachGroup(Builder& out, const Variation& variation, Extents extents, Grouping grouping,
                  const std::function<void(Builder&, const Group&)>& run) {
  GroupFinder finder(variation, extents, run);
  if (grouping == Grouping::ByCell) return finder.byCell(Counting(out));
  finder.byElection(Counting(out));
  return {1, 1, 1};
}

}  // namespace despina::passes::fusion

#include <algorithm>

#include "cpu/lower/operations.h"
#include "cpu/lower/streaming.h"
#include "cpu/machine/arithmetic.h"
#include "cpu/machine/convert.h"
#include "ir/combiner.h"

namespace despina::cpu {

using namespace ir;

namespace {

/// Rows that a light reduction reads side by side. Memory serves several streams faster than one, and what the rows
/// have in common is read once.
constexpr int kBandHeight = 4;
constexpr int kMostWeightInBands = 8;

/// Lowers a `reduce` or a `scan`. It works on tuples: one register for each operand.
class Combination {
 public:
  Combination(Context& context, const Op& op)
      : context_(context),
        code_(context.code),
        op_(op),
        axis_(op.axis()),
        shape_(context.fn.shape(op.operands[0])),
        nest_(context, shape_, context.extents(shape_, context.demand.ofCombination(op)), chooseLanes(), op.operands),
        nextTiles_(context, shape_) {
    for (const ValueId result : op.results) results_.push_back(context.homeOf(result));
  }

  void reduce() {
    if (nest_.axis == axis_) {
      inBands(innermostOtherAxis(), [&](Nest& nest) { reduceAlongLanes(nest); });
    } else {
      inBands(axis_, [&](Nest& nest) { reduceRows(nest); });
    }
    if (context_.tails.ofReduction(op_) && simpleCombiner(context_.fn, op_) == OpKind::Add) addTail();
    bindResults();
  }

  void scan() {
    if (nest_.axis == axis_) {
      scanAlongLanes();
    } else {
      scanRows();
    }
    bindResults();
  }

 private:
  using Tuple = Regs;

  int chooseLanes() const {
    const int grain = op_.kind == OpKind::Reduce ? context_.fusion.grainAsOperand(op_.operands[0]) : kNoAxis;
    return chooseAxis(shape_, grain);
  }

  void bindResults() {
    for (size_t i = 0; i < results_.size(); ++i) bindResult(context_, op_.results[i], results_[i]);
  }

  template <typename Make>
  Tuple each(Make make) const {
    Tuple tuple;
    for (size_t i = 0; i < op_.operands.size(); ++i) tuple.push_back(make(i));
    return tuple;
  }

  /// Writes the region's operations, for however many lanes the operands have.
  Tuple combine(const Tuple& left, const Tuple& right) {
    const Block& region = context_.fn.block(op_.regions[0]);
    Context::Scalars values;
    for (size_t i = 0; i < left.size(); ++i) {
      values[region.arguments[i]] = left[i];
      values[region.arguments[left.size() + i]] = right[i];
    }
    const Values& yielded = context_.fn.yielded(op_.regions[0]);
    return each([&](size_t i) { return code_.spread(context_.scalarAssuming(yielded[i], values), right[0].lanes); });
  }

  Tuple select(const Reg& condition, const Tuple& a, const Tuple& b) {
    return each([&](size_t i) { return code_.select(condition, a[i], b[i]); });
  }

  Tuple operandsAt(Step& step, const Point& at) {
    nextTiles_.prefetch(at, step.lanes);
    return each([&](size_t i) { return code_.spread(step.element(op_.operands[i], at), step.lanes); });
  }

  void write(Step& step, const Point& at, const Tuple& tuple) {
    for (size_t i = 0; i < tuple.size(); ++i) step.write(results_[i], at, tuple[i]);
  }

  std::vector<Variable> variables(int lanes, std::optional<OpKind> startAtIdentityOf = std::nullopt) {
    std::vector<Variable> all;
    for (const ValueId operand : op_.operands) {
      const DType type = context_.fn.dtype(operand);
      all.push_back(code_.variable(
          code_.spread(constant(type, startAtIdentityOf ? identityOf(*startAtIdentityOf, type) : 0), lanes)));
    }
    return all;
  }

  Tuple get(const std::vector<Variable>& from) {
    return each([&](size_t i) { return code_.get(from[i]); });
  }

  void set(const std::vector<Variable>& to, const Tuple& tuple) {
    for (size_t i = 0; i < to.size(); ++i) code_.set(to[i], tuple[i]);
  }

  /// Combines the two halves of the lanes until `lanes` are left.
  Tuple fold(Tuple tuple, int lanes) {
    for (int half = tuple[0].lanes / 2; half >= lanes; half /= 2) {
      tuple = combine(each([&](size_t i) { return code_.slice(tuple[i], 0, half); }),
                      each([&](size_t i) { return code_.slice(tuple[i], half, half); }));
    }
    return tuple;
  }

  Point withoutAxis(Point point) const {
    point.index.erase(point.index.begin() + axis_);
    point.axis = point.axis == axis_ ? kNoAxis : point.axis > axis_ ? point.axis - 1 : point.axis;
    return point;
  }

  int innermostOtherAxis() const {
    Shape others = shape_;
    others[axis_] = 1;
    return innermostAxis(others);
  }

  /// Splits the nest into one that takes whole bands of rows along `axis`, and one for the rows that are left.
  void inBands(int axis, const std::function<void(Nest&)>& reduceNest) {
    Nest rest = nest_;
    if (axis != kNoAxis && nest_.axis != kNoAxis && shape_[axis] >= kBandHeight &&
        context_.fusion.weigh(op_.operands) <= kMostWeightInBands) {
      Nest bands = nest_;
      bands.bandAxis = axis;
      bands.bandHeight = kBandHeight;
      bands.interiorLanes = std::min(nest_.interiorLanes, 2 * nest_.lanes);
      rest.begins[axis] = bands.ends[axis] = code_.roundDown(nest_.ends[axis], kBandHeight);
      reduceNest(bands);
      if (rest.begins[axis].known && rest.begins[axis].known == rest.ends[axis].known) return;
    }
    reduceNest(rest);
  }

  /// Each lane has its own running value, so the interior has several vectors of them in flight. Without a known
  /// identity there is one vector, which starts as the row's first; that one is always full.
  void reduceAlongLanes(Nest& nest) {
    const std::optional<OpKind> simple = simpleCombiner(context_.fn, op_);
    if (!simple) nest.interiorLanes = nest.lanes;
    std::vector<std::vector<Variable>> interior(nest.bandHeight);
    std::vector<std::vector<Variable>> edge(nest.bandHeight);
    bool hasEdge = false;
    nest.beforeRow = [&](const Regs&) {
      for (int row = 0; row < nest.bandHeight; ++row) {
        interior[row] = variables(nest.interiorLanes, simple);
        edge[row] = simple ? variables(nest.lanes, simple) : interior[row];
      }
    };
    nest.afterRow = [&](const Regs& index) {
      for (int row = 0; row < nest.bandHeight; ++row) {
        Tuple total = fold(get(interior[row]), nest.lanes);
        if (simple && hasEdge) total = combine(total, get(edge[row]));
        Step single(context_, nullptr, {index}, 1, true);
        write(single, withoutAxis(single.below(nest.bandAxis, row)), fold(total, 1));
      }
    };
    sweep(context_, nest, [&](Step& step) {
      hasEdge = hasEdge || !step.isInterior;
      for (int row = 0; row < nest.bandHeight; ++row) {
        const std::vector<Variable>& running = step.isInterior ? interior[row] : edge[row];
        const Tuple before = get(running);
        const Tuple fresh = operandsAt(step, step.below(nest.bandAxis, row));
        const Tuple after = select(step.live, combine(before, fresh), before);
        set(running, simple ? after : select(code_.equal(step.point.index[axis_], 0), fresh, after));
      }
    });
  }

  Tuple resultsAt(Step& step, const Point& at) {
    return each([&](size_t i) { return step.read(results_[i], at); });
  }

  /// The lanes run along another axis, so each band is simply combined with the results so far.
  void reduceRows(const Nest& nest) {
    sweep(context_, nest, [&](Step& step) {
      Tuple fresh = operandsAt(step, step.point);
      for (int row = 1; row < nest.bandHeight; ++row) fresh = combine(fresh, operandsAt(step, step.below(axis_, row)));
      const Point to = withoutAxis(step.point);
      write(step, to, select(code_.equal(step.point.index[axis_], 0), fresh, combine(resultsAt(step, to), fresh)));
    });
  }

  /// The nest has stopped after the first element of the operand's tail. The others equal that one.
  void addTail() {
    const ValueId operand = op_.operands[0];
    const DType type = context_.fn.dtype(operand);
    const Reg count = code_.subtract(shape_[axis_], nest_.ends[axis_]);
    Nest last(context_, shape_, nest_.ends, nest_.axis == axis_ ? kNoAxis : nest_.axis, op_.operands);
    last.interiorLanes = last.lanes;
    last.begins[axis_] = code_.subtract(nest_.ends[axis_], 1);
    code_.when(code_.less(0, count), [&] {
      const Reg factor = cast(code_, count, DType::I64, type);
      sweep(context_, last, [&](Step& step) {
        const Reg tail = arithmetic(code_, OpKind::Mul, type, {step.element(operand), factor});
        const Point to = withoutAxis(step.point);
        write(step, to, combine({tail}, resultsAt(step, to)));
      });
    });
  }

  /// The lanes run along another axis, so each row is combined with the results of the one before.
  void scanRows() {
    const bool isReversed = op_.isReversed();
    const int64_t first = isReversed ? shape_[axis_] - 1 : 0;
    if (isReversed) nest_.reversedAxis = axis_;
    sweep(context_, nest_, [&](Step& step) {
      const Reg& index = step.point.index[axis_];
      const Reg isFirst = code_.equal(index, first);
      Point from = step.point;
      from.index[axis_] = code_.select(isFirst, index, code_.add(index, isReversed ? 1 : -1));
      const Tuple fresh = operandsAt(step, step.point);
      write(step, step.point, select(isFirst, fresh, combine(resultsAt(step, from), fresh)));
    });
  }

  /// Each lane is combined with the one 1, 2, 4, ... before it.
  Tuple scanVector(Tuple tuple) {
    const int lanes = tuple[0].lanes;
    for (int distance = 1; distance < lanes; distance *= 2) {
      const auto earlier = [&](int lane) { return std::max(lane - distance, 0); };
      const Tuple combined =
          combine(each([&](size_t i) { return code_.shuffle(tuple[i], tuple[i], lanes, earlier); }), tuple);
      tuple =
          select(code_.atMost(Reg::integer(Kind::I32, distance), Reg::laneNumbers(Kind::I32, lanes)), combined, tuple);
    }
    return tuple;
  }

  void scanAlongLanes() {
    if (op_.isReversed()) return scanBackwardsAlongLanes();
    nest_.interiorLanes = nest_.lanes;
    std::vector<Variable> carry;
    nest_.beforeRow = [&](const Regs&) { carry = variables(nest_.lanes); };
    sweep(context_, nest_, [&](Step& step) {
      write(step, step.point,
            continueScan(carry, operandsAt(step, step.point), code_.equal(step.point.index[axis_], 0)));
    });
  }

  /// The carry is updated from the vector's own total, so only one combination per vector waits for the one before.
  Tuple continueScan(const std::vector<Variable>& carry, const Tuple& fresh, const Reg& isFirst) {
    const int lanes = fresh[0].lanes;
    const Tuple own = scanVector(fresh);
    const Tuple total =
        each([&](size_t i) { return code_.shuffle(own[i], own[i], lanes, [&](int) { return lanes - 1; }); });
    const Tuple before = get(carry);
    set(carry, select(isFirst, total, combine(before, total)));
    return select(isFirst, own, combine(before, own));
  }

  /// Nests only run forwards, so the operands go to the results' buffers first, and are scanned there.
  void scanBackwardsAlongLanes() {
    const int64_t size = shape_[axis_];
    const int lanes = nest_.lanes;
    if (size % lanes != 0 || results_[0].strides[axis_] != 1) {
      nest_.axis = kNoAxis;
      return scanRows();
    }
    const auto flip = [&](const Tuple& tuple) {
      return each([&](size_t i) {
        return code_.shuffle(tuple[i], tuple[i], lanes, [&](int lane) { return lanes - 1 - lane; });
      });
    };
    sweep(context_, nest_, [&](Step& step) { write(step, step.point, operandsAt(step, step.point)); });
    nest_.interiorLanes = lanes;
    std::vector<Variable> carry;
    nest_.beforeRow = [&](const Regs&) { carry = variables(lanes); };
    sweep(context_, nest_, [&](Step& step) {
      Point at = step.point;
      at.index[axis_] = code_.subtract(size - lanes, at.index[axis_]);
      const Tuple fresh = flip(resultsAt(step, at));
      write(step, at, flip(continueScan(carry, fresh, code_.equal(step.point.index[axis_], 0))));
    });
  }

  Context& context_;
  Code& code_;
  const Op& op_;
  const int axis_;
  const Shape& shape_;
  Nest nest_;
  NextTiles nextTiles_;
  std::vector<Buffer> results_;
};

}  // namespace

void lowerReduce(Context& context, const Op& op) { Combination(context, op).reduce(); }

void lowerScan(Context& context, const Op& op) { Combination(context, op).scan(); }

}  // namespace despina::cpu

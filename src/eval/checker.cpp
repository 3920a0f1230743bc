#include "eval/checker.h"

#include <algorithm>

#include "ir/element.h"
#include "support/format.h"

namespace despina::eval {

using namespace ir;

namespace {

/// A pointer's step is its element's size, which the IR does not know.
bool isNext(DType type, uint64_t before, uint64_t after) {
  const uint64_t step = encodeInteger(type, static_cast<int64_t>(after - before));
  return step == 1 || (type == DType::Pointer && (step == 2 || step == 4 || step == 8));
}

/// It may be written twice, as in `mask=i < n`, where each time `n` is spread over the lanes anew.
bool isSameMask(const Function& fn, ValueId a, ValueId b, int depth = 2) {
  const Op* first = fn.definer(a);
  const Op* second = fn.definer(b);
  if (a == b || !first || !second || depth == 0) return a == b;
  const bool isPlain = info(first->kind).family == Family::Comparison ||
                       (first->kind == OpKind::View && fn.type(first->source()).isScalar());
  return isPlain && first->kind == second->kind && fn.type(a) == fn.type(b) &&
         std::ranges::equal(first->operands, second->operands,
                            [&](ValueId x, ValueId y) { return isSameMask(fn, x, y, depth - 1); });
}

}  // namespace

Checker::Checker(const Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options)
    : BoundedEvaluator(fn, arguments, grid, options) {
  fn.walk(Function::body(), [&](OpId id) {
    if (info(fn.op(id).kind).effect != Effect::Writes) return;
    const std::vector<int>& origins = originsOf(fn.op(id).operands[0]);
    written_.insert(origins.begin(), origins.end());
    writesAnywhere_ |= origins.empty();
  });
  for (const OpId load : options.loadsWithoutOther) {
    if (!staysUnderMask(fn.op(load))) loadsToFollow_.insert(load);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Storage& storage = options.storages[i];
    const View view(arguments[i], storage.elementBytes, storage.axes);
    views_.push_back(storage.axes.empty() || view.fills(storage.begin, storage.end) ? std::nullopt
                                                                                    : std::optional(view));
  }
}

void Checker::turnTo(const ProgramId& program) {
  races_.beginProgram(program);
  for (Trail* trail : {&quotients_, &overflows_, &unset_}) trail->drop();
}

void Checker::runProgram(const ProgramId& program) {
  turnTo(program);
  Evaluator::runProgram(program);
}

void Checker::resume(Waiting waiting) {
  turnTo(waiting.program);
  races_.synchronize();
  Evaluator::resume(std::move(waiting));
}

void Checker::runOp(OpId id) {
  const Op& op = fn_.op(id);
  if (op.kind == OpKind::Hint) checkHint(op);
  if (op.kind == OpKind::Assume) checkAssumption(op);
  if (op.kind == OpKind::If || op.kind == OpKind::For) refuseQuotient(op.operands[0], 0, op);
  Evaluator::runOp(id);
  if (op.kind == OpKind::While) refuseQuotient(fn_.yielded(op.regions[0])[0], 0, op);
  if (info(op.kind).family == Family::Control || op.results.empty()) return;
  quotients_.follow(op);
  overflows_.follow(op);
  unset_.follow(op);
  if (op.kind == OpKind::Load && loadsToFollow_.contains(id)) findUnsetLanes(id);
  if ((op.kind == OpKind::Div || op.kind == OpKind::Rem) && isInteger(fn_.dtype(op.result()))) findQuotients(id);
  if (const auto found = options_.widened.find(op.result()); found != options_.widened.end()) {
    findOverflows(id, found->second);
  }
}

void Checker::carry(std::span<const ValueId> targets, std::span<const ValueId> sources) {
  Evaluator::carry(targets, sources);
  quotients_.carry(targets, sources);
  overflows_.carry(targets, sources);
  unset_.carry(targets, sources);
}

void Checker::beforeAccess(const Op& op, const Lanes& lanes) {
  for (const ValueId operand : op.operands) {
    const bool isOther = op.kind == OpKind::Load && operand == op.operands[2];
    if (isOther || !quotients_.touches(operand) || fn_.shape(operand) != fn_.shape(op.operands[2])) continue;
    for (const Lane& lane : lanes) refuseQuotient(operand, lane.position, op);
  }
  BoundedEvaluator::beforeAccess(op, lanes);
  if (options_.warn) {
    warnOfOverflow(op, lanes);
    warnOfUnsetLanes(op, lanes);
    warnOfLeavingView(op, lanes);
  }
  if (op.kind == OpKind::Store) checkCollisions(op, lanes);
  checkRaces(op, lanes);
}

/// On a GPU, any of the lanes that write one element may win.
void Checker::checkCollisions(const Op& store, const Lanes& lanes) {
  if (std::ranges::adjacent_find(lanes, std::greater_equal(), &Lane::address) == lanes.end()) return;
  Lanes sorted = lanes;
  std::ranges::sort(sorted, {}, [](const Lane& lane) { return std::pair(lane.address, lane.position); });
  const Tile& values = tiles_[store.value()];
  const auto first = std::ranges::adjacent_find(sorted, [&](const Lane& a, const Lane& b) {
    return a.address == b.address && values[a.position] != values[b.position];
  });
  if (first == sorted.end()) return;
  fail(store, "colliding-lanes",
       format("{}, which {} sets to another value in the same store",
              describeDeed(store, first[1], ownerOf(store, first->address)),
              describeLane(fn_.shape(store.value()), first->position)));
}

bool Checker::mayBeWritten(ValueId pointer) {
  const std::vector<int>& origins = originsOf(pointer);
  if (origins.empty() || writesAnywhere_) return true;
  for (const int read : origins) {
    for (const int written : written_) {
      const Storage& a = options_.storages[read];
      const Storage& b = options_.storages[written];
      if (a.begin < b.end && b.begin < a.end) return true;
    }
  }
  return false;
}

void Checker::checkRaces(const Op& op, const Lanes& lanes) {
  const DType dtype = fn_.dtype(op.operands[2]);
  const int size = byteSize(dtype);
  const auto refuse = [&](const Lane& lane, const Races::Rival& rival) {
    const std::string_view deed = !rival.wrote               ? "reads"
                                  : op.kind == OpKind::Store ? "sets to another value"
                                                             : "writes";
    fail(op, "data-race",
         format("data race: {}, which program ({}) {}, with no atomic operation between them",
                describeDeed(op, lane, ownerOf(op, lane.address)), join(rival.program, ", "), deed));
  };
  if (op.kind == OpKind::Store) {
    const Tile& values = tiles_[op.operands[2]];
    for (const Lane& lane : lanes) {
      const bool changesValue = readElement(lane.address, size) != values[lane.position];
      if (const auto rival = races_.write(lane.address, size, changesValue)) refuse(lane, *rival);
    }
  } else if (op.kind != OpKind::Load) {
    for (const Lane& lane : lanes) {
      if (const auto rival = races_.update(lane.address, size)) refuse(lane, *rival);
    }
  } else if (!op.isVolatile() && mayBeWritten(op.operands[0])) {
    for (const Lane& lane : lanes) {
      if (const auto rival = races_.read(lane.address, size)) refuse(lane, *rival);
    }
  }
  if (op.synchronizes() && !lanes.empty()) races_.synchronize();
}

void Checker::checkAssumption(const Op& op) const {
  const Tile& promises = tiles_[op.operands[0]];
  const auto broken = std::find(promises.begin(), promises.end(), 0);
  if (broken == promises.end()) return;
  fail(op, "false-promise",
       "the assumption is false in " + describeLane(fn_.shape(op.operands[0]), broken - promises.begin()));
}

void Checker::checkHint(const Op& op) const {
  const Type& type = fn_.type(op.operands[0]);
  if (isFloat(type.dtype)) return;
  const Tile& tile = tiles_[op.operands[0]];
  const Shape shape = type.isScalar() ? Shape{1} : type.shape;
  const auto refuse = [&](std::string_view hint, int promised, int64_t position) {
    fail(op, "false-promise",
         format("tl.{} promises {}, but {} holds {}", hint, promised, describeLane(type.shape, position),
                decodeInteger(type.dtype, tile[position])));
  };
  for (int axis = 0; axis < shape.size(); ++axis) {
    const auto promise = [&](const std::vector<int>& list) { return list.empty() ? 1 : std::max(list[axis], 1); };
    const int multiple = promise(op.hint().multiple);
    const int contiguous = promise(op.hint().contiguous);
    const int constancy = promise(op.hint().constancy);
    const AxisSplit split(shape, axis);
    for (int64_t i = 0; i < tile.size(); ++i) {
      const int64_t step = i / split.inner % split.length;
      const bool counts = step > 0 && isNext(type.dtype, tile[i - split.inner], tile[i]);
      if (step % contiguous != 0 && !counts) refuse("max_contiguous", contiguous, i);
      if (step % constancy != 0 && tile[i] != tile[i - split.inner]) refuse("max_constancy", constancy, i);
      // Across several axes, authors mean no more than where the whole tile starts.
      const bool startsRun = shape.size() == 1 ? !counts : i == 0;
      if (startsRun && decodeInteger(type.dtype, tile[i]) % multiple != 0) refuse("multiple_of", multiple, i);
    }
  }
}

void Checker::findQuotients(OpId id) {
  const Tile& divisors = tiles_[fn_.op(id).operands[1]];
  for (int64_t i = 0; i < divisors.size(); ++i) {
    if (divisors[i] == 0) quotients_.blame(id, i);
  }
}

void Checker::refuseQuotient(ValueId value, int64_t position, const Op& user) const {
  const std::optional<OpId> division = quotients_.culpritOf(value, position);
  if (!division) return;
  Diagnostic diagnostic = fn_.diagnose(fn_.op(*division).location, "division-by-zero", "integer division by zero");
  diagnostic.notes.push_back(
      {describeLane(fn_.shape(value), position) + " uses the result here", fn_.diagnose(user.location, "", "").where});
  throw Error(std::move(diagnostic));
}

/// Wrapping is harmless in a sum or a product that comes back into range.
void Checker::findOverflows(OpId id, DType written) {
  const ValueId result = fn_.op(id).result();
  const Tile& offsets = tiles_[result];
  const int width = bitWidth(written);
  const uint64_t half = uint64_t{1} << (width - 1);
  uint64_t excess = 0;
  for (const uint64_t offset : offsets) excess |= offset + half;
  if (excess >> width == 0 && !overflows_.touches(result)) return;
  for (int64_t i = 0; i < offsets.size(); ++i) {
    if ((offsets[i] + half) >> width != 0) {
      overflows_.blame(id, i);
    } else if (overflows_.touches(result)) {
      overflows_.clear(result, i);
    }
  }
}

void Checker::warnOfOverflow(const Op& op, const Lanes& lanes) {
  const ValueId pointer = op.operands[0];
  if (!overflows_.touches(pointer) || fn_.shape(pointer) != fn_.shape(op.operands[2])) return;
  for (const Lane& lane : lanes) {
    const std::optional<OpId> culprit = overflows_.culpritOf(pointer, lane.position);
    if (!culprit || !warnedOf_.insert(*culprit).second) continue;
    const Op& sum = fn_.op(*culprit);
    Diagnostic warning = fn_.diagnose(
        sum.location, "offset-overflow",
        format("warning: this offset overflows int{}, so under Triton it would wrap; Despina computes it in 64 bits",
               bitWidth(options_.widened.at(sum.result()))));
    warning.notes.push_back(
        {describeDeed(op, lane, ownerOf(op, lane.address)), fn_.diagnose(op.location, "", "").where});
    warning.notes.push_back({"convert one operand first, with `.to(tl.int64)`"});
    options_.warn(warning);
  }
}

/// Whether the tile only goes, element by element, into stores that have the load's own mask.
bool Checker::staysUnderMask(const Op& load) const {
  std::set<ValueId> seen;
  for (Values pending{load.result()}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const auto& use : structure_.uses(value)) {
      const Op& user = fn_.op(use.op);
      const bool isStored =
          user.kind == OpKind::Store && user.pointer() != value && isSameMask(fn_, user.mask(), load.mask());
      if (!isStored && !isElementwise(user.kind)) return false;
      if (!isStored && seen.insert(user.result()).second) pending.push_back(user.result());
    }
  }
  return true;
}

void Checker::findUnsetLanes(OpId load) {
  const Tile& mask = tiles_[fn_.op(load).mask()];
  if (latestLanes().size() == mask.size() || warnedOf_.contains(load)) return;
  unset_.blameWhereZero(load, mask);
}

void Checker::warnOfUnsetLanes(const Op& op, const Lanes& lanes) {
  for (const ValueId operand : {op.pointer(), op.value()}) {
    if (!unset_.touches(operand) || (op.kind == OpKind::Load && operand == op.value())) continue;
    for (const Lane& lane : lanes) {
      const std::optional<OpId> load = unset_.culpritOf(operand, lane.position);
      if (!load || !warnedOf_.insert(*load).second) continue;
      Diagnostic warning = fn_.diagnose(
          fn_.op(*load).location, "unset-lane",
          "warning: a lane that this load masks off is used; it is zero here, but Triton promises no value");
      warning.notes.push_back(
          {format("{}, {}", describeDeed(op, lane, ownerOf(op, lane.address)),
                  operand == op.value() ? "with a value that depends on it" : "at a place that depends on it"),
           fn_.diagnose(op.location, "", "").where});
      warning.notes.push_back({"pass `other=0`"});
      options_.warn(warning);
    }
  }
}

void Checker::warnOfLeavingView(const Op& op, const Lanes& lanes) {
  const std::vector<int>& origins = originsOf(op.pointer());
  if (origins.size() != 1 || warnedOfView_.contains(&op)) return;
  const std::optional<View>& view = views_[origins[0]];
  if (!view) return;
  const auto stray = std::ranges::find_if(lanes, [&](const Lane& lane) { return !view->holds(lane.address); });
  if (stray == lanes.end()) return;
  warnedOfView_.insert(&op);
  const Storage& storage = options_.storages[origins[0]];
  Diagnostic warning = fn_.diagnose(op.location, "outside-view",
                                    format("warning: {}, which is in the tensor's storage but is none of its elements",
                                           describeDeed(op, *stray, origins[0])));
  const auto sizeOf = [](const Pointer::Axis& axis) { return std::to_string(axis.size); };
  const auto strideOf = [&](const Pointer::Axis& axis) {
    return std::to_string(axis.strideBytes / storage.elementBytes);
  };
  warning.notes.push_back(
      {format("it is a view with shape ({}) and strides ({}): pass its strides, or its `.contiguous()`",
              join(storage.axes, ", ", sizeOf), join(storage.axes, ", ", strideOf))});
  options_.warn(warning);
}

}  // namespace despina::eval

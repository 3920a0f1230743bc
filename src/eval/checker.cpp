#include "eval/checker.h"

#include <algorithm>
#include <set>

#include "ir/element.h"
#include "support/format.h"

namespace despina::eval {

using namespace ir;

namespace {

std::string_view verbOf(const Op& op) {
  return op.kind == OpKind::Load ? "reads" : op.kind == OpKind::Store ? "writes" : "updates";
}

bool holds(const Storage& storage, uint64_t address, uint64_t size) {
  return address >= storage.begin && address <= storage.end && storage.end - address >= size;
}

/// A pointer's step is its element's size, which the IR does not know.
bool isNext(DType type, uint64_t before, uint64_t after) {
  const uint64_t step = encodeInteger(type, static_cast<int64_t>(after - before));
  return step == 1 || (type == DType::Pointer && (step == 2 || step == 4 || step == 8));
}

}  // namespace

Checker::Checker(const Function& fn, std::span<const uint64_t> arguments, std::span<const Storage> storages,
                 const Tiles& tiles)
    : fn_(fn), structure_(fn), arguments_(arguments), storages_(storages), tiles_(tiles) {}

void Checker::beginProgram(const ProgramId& program) {
  program_ = program;
  races_.beginProgram(program);
}

void Checker::fail(const Op& op, std::string name, std::string message) const {
  throw Error(fn_.diagnose(op.location, std::move(name), std::move(message)));
}

std::string Checker::describeLane(const Shape& shape, int64_t position) const {
  return format("{}program ({})", shape.empty() ? "" : format("lane {} of ", showIndex(shape, position)),
                join(program_, ", "));
}

std::string Checker::describeElement(const Op& op, int parameter, uint64_t address) const {
  const auto bytes = static_cast<int64_t>(address - arguments_[parameter]);
  return format("{}[{}]", fn_.parameters[parameter].name, bytes / byteSize(fn_.dtype(op.operands[2])));
}

const std::vector<int>& Checker::originsOf(ValueId pointer) {
  const auto [entry, isNew] = origins_.try_emplace(pointer);
  std::vector<int>& origins = entry->second;
  std::set<ValueId> seen;
  for (Values pending{pointer}; isNew && !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (fn_.dtype(value) != DType::Pointer || !seen.insert(value).second) continue;
    const std::optional<int> parameter = fn_.parameterIndex(value);
    const Op* op = fn_.definer(value);
    Values sources = structure_.sources(value);
    if (op && op->regions.empty() && info(op->kind).family != Family::Memory) sources = op->operands;
    const bool isTraced = std::any_of(sources.begin(), sources.end(),
                                      [&](ValueId source) { return fn_.dtype(source) == DType::Pointer; });
    if (parameter ? !storages_[*parameter].isKnown : !isTraced) return origins = {};
    if (parameter) origins.push_back(*parameter);
    pending.insert(pending.end(), sources.begin(), sources.end());
  }
  return origins;
}

void Checker::beforeAccess(const Op& op, const std::vector<Lane>& lanes) {
  for (const ValueId operand : op.operands) {
    const bool isOther = op.kind == OpKind::Load && operand == op.operands[2];
    if (isOther || spoilt_[operand].empty() || fn_.shape(operand) != fn_.shape(op.operands[2])) continue;
    for (const Lane& lane : lanes) refuseQuotient(operand, lane.position, op);
  }
  checkBounds(op, lanes);
  checkRaces(op, lanes);
}

void Checker::checkBounds(const Op& op, const std::vector<Lane>& lanes) {
  const std::vector<int>& origins = originsOf(op.operands[0]);
  if (origins.empty()) return;
  const Type& type = fn_.type(op.operands[2]);
  const int size = byteSize(type.dtype);
  for (const Lane& lane : lanes) {
    if (std::any_of(origins.begin(), origins.end(),
                    [&](int each) { return holds(storages_[each], lane.address, size); }))
      continue;

    const auto distance = [&](int each) {
      return std::min(lane.address - storages_[each].begin, storages_[each].end - lane.address);
    };
    const int parameter =
        *std::min_element(origins.begin(), origins.end(), [&](int a, int b) { return distance(a) < distance(b); });
    const std::string deed = format("{} {} {}", describeLane(type.shape, lane.position), verbOf(op),
                                    describeElement(op, parameter, lane.address));

    const Storage& storage = storages_[parameter];
    const uint64_t before = (arguments_[parameter] - storage.begin) / size;
    const uint64_t count = (storage.end - arguments_[parameter]) / size;
    fail(op, "out-of-bounds",
         format("out of bounds: {}, but its storage holds {} element{}{}", deed, count, count == 1 ? "" : "s",
                before == 0 ? "" : format(" from there on, and {} before", before)));
  }
}

void Checker::checkRaces(const Op& op, const std::vector<Lane>& lanes) {
  if (op.kind == OpKind::Atomic || op.kind == OpKind::CompareSwap || op.attributes.isVolatile) {
    if (!lanes.empty()) races_.synchronize();
    return;
  }
  const Type& type = fn_.type(op.operands[2]);
  const Tile& values = tiles_[op.operands[2]];
  for (const Lane& lane : lanes) {
    const std::optional<Races::Rival> rival =
        op.kind == OpKind::Load ? races_.read(lane.address, byteSize(type.dtype))
                                : races_.write(lane.address, byteSize(type.dtype),
                                               readElement(lane.address, type.dtype) != values[lane.position]);
    if (!rival) continue;
    const std::vector<int>& origins = originsOf(op.operands[0]);
    const std::string element = origins.size() == 1 ? describeElement(op, origins[0], lane.address) : "an element";
    fail(op, "data-race",
         format("data race: {} {} {}, which program ({}) {}, with no atomic operation between them",
                describeLane(type.shape, lane.position), verbOf(op), element, join(rival->program, ", "),
                !rival->wrote             ? "reads"
                : op.kind == OpKind::Load ? "writes"
                                          : "sets to another value"));
  }
}

void Checker::beforeOp(const Op& op) {
  if (op.kind == OpKind::Hint) checkHint(op);
  if (op.kind == OpKind::If || op.kind == OpKind::For) refuseQuotient(op.operands[0], 0, op);
  if (op.kind != OpKind::Assume) return;
  const Tile& promises = tiles_[op.operands[0]];
  if (const auto broken = std::find(promises.begin(), promises.end(), 0); broken != promises.end()) {
    fail(op, "false-promise",
         "the assumption is false in " + describeLane(fn_.shape(op.operands[0]), broken - promises.begin()));
  }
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
    const int multiple = promise(op.attributes.multiple);
    const int contiguous = promise(op.attributes.contiguous);
    const int constancy = promise(op.attributes.constancy);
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

void Checker::refuseQuotient(ValueId value, int64_t position, const Op& user) const {
  if (spoilt_[value].empty() || spoilt_[value][position] == 0) return;
  const Op& division = fn_.op(static_cast<OpId>(spoilt_[value][position] - 1));
  Diagnostic diagnostic = fn_.diagnose(division.location, "division-by-zero", "integer division by zero");
  diagnostic.notes.push_back(
      {describeLane(fn_.shape(value), position) + " uses the result here", fn_.diagnose(user.location, "", "").where});
  throw Error(std::move(diagnostic));
}

void Checker::afterOp(OpId id) {
  const Op& op = fn_.op(id);
  for (const ValueId result : op.results) spoilt_[result].clear();
  const bool divides = (op.kind == OpKind::Div || op.kind == OpKind::Rem) && isInteger(fn_.dtype(op.result())) &&
                       std::count(tiles_[op.operands[1]].begin(), tiles_[op.operands[1]].end(), 0) > 0;
  const auto isSpoilt = [&](ValueId operand) { return !spoilt_[operand].empty(); };
  if (divides || std::any_of(op.operands.begin(), op.operands.end(), isSpoilt)) followQuotients(id);
}

/// Through element-wise operations and changes of shape. Elsewhere the trail is dropped, rather than a false alarm
/// risked.
void Checker::followQuotients(OpId id) {
  const Op& op = fn_.op(id);
  if (op.kind == OpKind::View || op.kind == OpKind::Reshape || op.kind == OpKind::Split)
    return rearrange(fn_, op, spoilt_);
  if (!isElementwise(op.kind)) return;
  const bool divides = (op.kind == OpKind::Div || op.kind == OpKind::Rem) && isInteger(fn_.dtype(op.result()));
  Tile& marks = spoilt_[op.result()] = Tile(tiles_[op.result()].size());
  for (size_t i = 0; i < marks.size(); ++i) {
    const auto markOf = [&](size_t n) { return spoilt_[op.operands[n]].empty() ? 0 : spoilt_[op.operands[n]][i]; };
    const auto isCleanZero = [&](size_t n) { return markOf(n) == 0 && tiles_[op.operands[n]][i] == 0; };
    if ((op.kind == OpKind::And || op.kind == OpKind::Mul) && (isCleanZero(0) || isCleanZero(1))) continue;
    for (size_t n = 0; n < op.operands.size(); ++n) {
      const bool isPassedOver = op.kind == OpKind::Select && n == (tiles_[op.operands[0]][i] != 0 ? 2 : 1);
      if (!isPassedOver) marks[i] = std::max(marks[i], markOf(n));
    }
    if (divides && isCleanZero(1)) marks[i] = static_cast<uint64_t>(id) + 1;
  }
}

}  // namespace despina::eval

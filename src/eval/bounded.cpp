#include "eval/bounded.h"

#include <algorithm>
#include <set>

#include "support/check.h"
#include "support/format.h"

namespace despina::eval {

using namespace ir;

namespace {

bool holds(const Storage& storage, uint64_t address, uint64_t size) {
  return address >= storage.begin && address <= storage.end && storage.end - address >= size;
}

}  // namespace

BoundedEvaluator::BoundedEvaluator(const Function& fn, std::span<const uint64_t> arguments, Grid grid,
                                   const Options& options)
    : Evaluator(fn, arguments, grid, options), arguments_(arguments) {
  DESPINA_CHECK(options.storages.size() == arguments.size());
  for (int i = 0; i < arguments.size(); ++i) {
    if (options.storages[i].isKnown) allKnown_.push_back(i);
  }
}

void BoundedEvaluator::fail(const Op& op, std::string name, std::string message) const {
  throw Error(fn_.diagnose(op.location, std::move(name), std::move(message)));
}

std::string BoundedEvaluator::describeDeed(const Op& access, const Lane& lane, std::optional<int> parameter) const {
  const Type& type = fn_.type(access.operands[2]);
  const std::string element =
      parameter ? format("{}[{}]", fn_.parameters[*parameter].name,
                         static_cast<int64_t>(lane.address - arguments_[*parameter]) / byteSize(type.dtype))
                : format("address {:#x}", lane.address);
  const std::string_view verb = access.kind == OpKind::Load    ? "reads"
                                : access.kind == OpKind::Store ? "writes"
                                                               : "updates";
  return format("{} {} {}", describeLane(type.shape, lane.position), verb, element);
}

const std::vector<int>& BoundedEvaluator::originsOf(ValueId pointer) {
  if (const std::optional<std::vector<int>>& known = origins_[pointer]) return *known;
  std::vector<int>& origins = origins_[pointer].emplace();
  std::set<ValueId> seen;
  for (Values pending{pointer}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (fn_.dtype(value) != DType::Pointer || !seen.insert(value).second) continue;
    const std::optional<int> parameter = fn_.parameterIndex(value);
    const Op* op = fn_.definer(value);
    Values sources = structure_.sources(value);
    if (op && op->regions.empty() && info(op->kind).family != Family::Memory) sources = op->operands;
    const bool isTraced = std::any_of(sources.begin(), sources.end(),
                                      [&](ValueId source) { return fn_.dtype(source) == DType::Pointer; });
    if (parameter ? !options_.storages[*parameter].isKnown : !isTraced) return origins = {};
    if (parameter) origins.push_back(*parameter);
    pending.insert(pending.end(), sources.begin(), sources.end());
  }
  return origins;
}

std::optional<int> BoundedEvaluator::ownerOf(const Op& access, uint64_t address) {
  const std::vector<int>& origins = originsOf(access.operands[0]);
  const int size = byteSize(fn_.dtype(access.operands[2]));
  for (const int parameter : origins.empty() ? allKnown_ : origins) {
    if (holds(options_.storages[parameter], address, size)) return parameter;
  }
  return std::nullopt;
}

void BoundedEvaluator::beforeAccess(const Op& op, const Lanes& lanes) {
  if (lanes.empty()) return;
  if (const std::optional<int> owner = ownerOf(op, lanes.front().address)) {
    const Storage& storage = options_.storages[*owner];
    const uint64_t last = storage.end - storage.begin - byteSize(fn_.dtype(op.operands[2]));
    const auto isWithin = [&](const Lane& lane) { return lane.address - storage.begin <= last; };
    if ((op.kind == OpKind::Load || !storage.isReadOnly) && std::all_of(lanes.begin(), lanes.end(), isWithin)) return;
  }
  for (const Lane& lane : lanes) checkLane(op, lane);
}

void BoundedEvaluator::checkLane(const Op& op, const Lane& lane) {
  const std::optional<int> owner = ownerOf(op, lane.address);
  const bool isTraced = !originsOf(op.operands[0]).empty();
  if (!owner && isTraced) refuseStray(op, lane);
  if (!owner && options_.isConfined) {
    fail(op, "out-of-reach",
         format("{}, which is in none of the arguments; the evaluator has copies of no other memory of the GPU",
                describeDeed(op, lane, owner)));
  }
  if (owner && isTraced && op.kind != OpKind::Load && options_.storages[*owner].isReadOnly) {
    fail(op, "read-only-memory", format("{}, but that array is read-only", describeDeed(op, lane, owner)));
  }
}

void BoundedEvaluator::refuseStray(const Op& op, const Lane& lane) {
  const std::vector<int>& origins = originsOf(op.operands[0]);
  const auto distance = [&](int each) {
    return std::min(options_.storages[each].begin - lane.address, lane.address - options_.storages[each].end);
  };
  const int parameter =
      *std::min_element(origins.begin(), origins.end(), [&](int a, int b) { return distance(a) < distance(b); });
  const Storage& storage = options_.storages[parameter];
  const int size = byteSize(fn_.dtype(op.operands[2]));
  const uint64_t before = (arguments_[parameter] - storage.begin) / size;
  const uint64_t count = (storage.end - arguments_[parameter]) / size;
  fail(op, "out-of-bounds",
       format("out of bounds: {}, but its storage holds {} element{}{}", describeDeed(op, lane, parameter), count,
              count == 1 ? "" : "s", before == 0 ? "" : format(" from there on, and {} before", before)));
}

}  // namespace despina::eval

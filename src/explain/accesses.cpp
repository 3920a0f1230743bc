#include "explain/accesses.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/access.h"
#include "support/format.h"

namespace despina::explain {

using namespace ir;

namespace {

/// Visits a value and all that it is computed from, for as long as `visit` says to go on.
void walkBack(const Function& fn, const analysis::Structure& structure, ValueId start,
              const std::function<bool(ValueId)>& visit) {
  std::set<ValueId> seen;
  for (Values pending{start}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second || !visit(value)) continue;
    const Op* op = fn.definer(value);
    if (op && info(op->kind).family == Family::Memory) continue;
    const Values sources = op && op->regions.empty() ? op->operands : structure.sources(value);
    pending.insert(pending.end(), sources.begin(), sources.end());
  }
}

int countIndexedAxes(const Function& fn, const Access& access) {
  const Shape& pointers = fn.shape(access.pointer);
  return static_cast<int>(std::count_if(pointers.begin(), pointers.end(), [](int64_t size) { return size > 1; }));
}

std::string_view formOf(const Function& fn, const Access& access) {
  const Shape& shape = fn.shape(access.value);
  const int indexed = countIndexedAxes(fn, access);
  if (indexed == 0) return "a box";
  const auto axes = std::count_if(shape.begin(), shape.end(), [](int64_t size) { return size > 1; });
  return indexed < axes ? "rows by index" : "a gather";
}

/// What, nearest to the access, keeps its pointers from being a start and strides.
std::string blameIrregularity(const Function& fn, const analysis::Structure& structure, ValueId pointers) {
  std::string culprit;
  walkBack(fn, structure, pointers, [&](ValueId value) {
    const Op* op = fn.definer(value);
    if (!culprit.empty() || fn.type(value).isScalar()) return false;
    if (!op) return culprit = "pointers that a loop changes irregularly", false;
    const std::map<OpKind, std::string_view> causes = {
        {OpKind::Load, "a load"},   {OpKind::Rem, "`%`"},          {OpKind::Div, "`//`"},
        {OpKind::Min, "a minimum"}, {OpKind::Max, "a maximum"},    {OpKind::Select, "`tl.where`"},
        {OpKind::Scan, "a scan"},   {OpKind::Atomic, "an atomic"}, {OpKind::Reshape, "a reshape"},
        {OpKind::And, "`&`"},       {OpKind::Xor, "`^`"},          {OpKind::Shr, "`>>`"}};
    if (!causes.contains(op->kind)) return true;
    culprit = format("{} on line {}", causes.at(op->kind), fn.diagnose(op->location, "", "").where.line);
    return false;
  });
  return culprit.empty() ? "arithmetic that is not linear in `tl.arange`" : culprit;
}

}  // namespace

std::string nameSources(const Function& fn, const analysis::Structure& structure, ValueId value,
                        const std::function<bool(ValueId)>& isWanted) {
  std::set<int> parameters;
  walkBack(fn, structure, value, [&](ValueId source) {
    if (const std::optional<int> index = fn.parameterIndex(source); index && isWanted(source))
      parameters.insert(*index);
    return true;
  });
  return join(parameters, " and ", [&](int index) { return format("`{}`", fn.parameters[index].name); });
}

std::string nameTensors(const Function& fn, const analysis::Structure& structure, ValueId pointer) {
  const std::string names =
      nameSources(fn, structure, pointer, [&](ValueId parameter) { return fn.dtype(parameter) == DType::Pointer; });
  return names.empty() ? "a computed address" : names;
}

std::string describeAccess(const Function& fn, const analysis::Structure& structure, const Op& access) {
  const Access operands = Access::of(access);
  const Type& type = fn.type(operands.value);
  const std::string_view deed = access.kind == OpKind::Load    ? "load from"
                                : access.kind == OpKind::Store ? "store to"
                                                               : "atomic on";
  const std::string what =
      type.isScalar() ? "one " + toString(type) : format("{}, {}", toString(type), formOf(fn, operands));
  return format("{} {}, {}", deed, nameTensors(fn, structure, operands.pointer), what);
}

std::string adviseOnScatter(const Function& fn, const analysis::Structure& structure, const Op& access) {
  const Access operands = Access::of(access);
  const Shape& shape = fn.shape(operands.value);
  const Shape& pointers = fn.shape(operands.pointer);
  std::vector<std::string> strides;
  for (size_t axis = 0; axis < operands.box.size(); ++axis) {
    if (shape[axis] == 1 || (!pointers.empty() && pointers[axis] > 1)) continue;
    const ValueId stride = operands.box[axis].stride;
    const std::string names = nameSources(fn, structure, stride, [](ValueId) { return true; });
    const std::optional<int64_t> known = fn.constantInteger(stride);
    strides.push_back(known ? std::to_string(*known) : names.empty() ? "a computed stride" : names);
  }
  if (countIndexedAxes(fn, operands) > 0) {
    return format(
        "its addresses come through {}. Where neighbouring lanes want neighbouring elements, give that axis "
        "a plain `tl.arange`, and bound it with a mask",
        blameIrregularity(fn, structure, operands.pointer));
  }
  return format(
      "its lanes step by {}, and no step is known to be 1. Let one axis of the tile run along the tensor's "
      "contiguous axis; in a signature, promise that stride with `:1`",
      join(strides, " and by "));
}

}  // namespace despina::explain

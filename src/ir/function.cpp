#include "ir/function.h"

#include <algorithm>
#include <utility>

#include "ir/element.h"

namespace despina::ir {
namespace {

template <typename Predicate>
bool anyWithin(const Function& fn, OpId id, Predicate holds) {
  const Op& op = fn.op(id);
  if (holds(op)) return true;
  for (const BlockId region : op.regions) {
    for (const OpId inner : fn.block(region).ops) {
      if (anyWithin(fn, inner, holds)) return true;
    }
  }
  return false;
}

}  // namespace

Function::Function(std::string name) : name(std::move(name)) { addBlock(); }

const Op* Function::definer(ValueId value) const {
  const OpId id = definerId(value);
  return id == kNoOp ? nullptr : &op(id);
}

const Op* Function::definer(ValueId value, OpKind kind) const {
  const Op* found = definer(value);
  return found && found->kind == kind ? found : nullptr;
}

std::optional<uint64_t> Function::constantBits(ValueId value) const {
  const Op* constant = definer(value, OpKind::Constant);
  return constant ? std::optional(constant->bits()) : std::nullopt;
}

std::optional<int64_t> Function::constantInteger(ValueId value) const {
  const std::optional<uint64_t> bits = constantBits(value);
  if (!bits || !isInteger(dtype(value))) return std::nullopt;
  return decodeInteger(dtype(value), *bits);
}

std::optional<int> Function::parameterIndex(ValueId value) const {
  if (definerId(value) != kNoOp) return std::nullopt;
  const Values& all = block(body()).arguments;
  const auto found = std::find(all.begin(), all.end(), value);
  return found == all.end() ? std::nullopt : std::optional(static_cast<int>(found - all.begin()));
}

ValueId Function::addParameter(std::string parameterName, DType dtype) {
  parameters.push_back({.name = std::move(parameterName)});
  return addArgument(body(), {dtype});
}

ValueId Function::addArgument(BlockId id, Type type) {
  return block(id).arguments.emplace_back(values_.add({std::move(type)}));
}

OpId Function::addOp(Op op) {
  op.attributes = attributesFor(op.kind, std::move(op.attributes));
  return ops_.add(std::move(op));
}

ValueId Function::addResult(OpId id, Type type) {
  return op(id).results.emplace_back(values_.add({std::move(type), id}));
}

void Function::walk(BlockId id, const std::function<void(OpId)>& visit) const {
  for (const OpId each : block(id).ops) {
    visit(each);
    for (const BlockId region : op(each).regions) walk(region, visit);
  }
}

bool Function::hasEffects(OpId id) const {
  return anyWithin(*this, id, [](const Op& op) { return info(op.kind).effect != Effect::None || op.isVolatile(); });
}

bool Function::mustRun(OpId id) const {
  return anyWithin(*this, id, [](const Op& op) { return info(op.kind).effect > Effect::Reads || op.isVolatile(); });
}

Diagnostic Function::diagnose(LocationId where, std::string diagnosticName, std::string message) const {
  Diagnostic diagnostic{.name = std::move(diagnosticName), .message = std::move(message)};
  for (LocationId at = where; at != kNowhere; at = location(at).caller) {
    const Location& place = location(at);
    if (!place.file) continue;
    if (at == where) {
      diagnostic.where = place.file->excerpt(place.range);
    } else {
      diagnostic.notes.push_back({"called from here", place.file->excerpt(place.range)});
    }
  }
  return diagnostic;
}

}  // namespace despina::ir

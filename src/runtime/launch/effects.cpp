#include "runtime/launch/effects.h"

#include <utility>

#include "analysis/structure.h"

namespace despina::runtime {
namespace {

/// Follows addresses back to the parameters that they come from.
class OriginFinder {
 public:
  explicit OriginFinder(const ir::Function& fn) : fn_(fn), structure_(fn) {}

  /// Sets `flag` in the use of each origin of these values.
  void mark(ir::Values pending, bool MemoryUse::* flag, MemoryEffects& effects) const {
    IdMap<ir::ValueId, uint8_t> seen;
    while (!pending.empty()) {
      const ir::ValueId value = pending.back();
      pending.pop_back();
      if (std::exchange(seen[value], 1) != 0) continue;
      const std::optional<int> parameter = fn_.parameterIndex(value);
      const ir::Values sources = parameter ? ir::Values() : sourcesOf(value);
      pending.insert(pending.end(), sources.begin(), sources.end());
      if (!sources.empty()) continue;
      const bool isArgument = parameter && fn_.dtype(value) == DType::Pointer;
      (isArgument ? effects.parameters[*parameter] : effects.elsewhere).*flag = true;
    }
  }

  /// The pointers from which an operand of inline assembly may have been computed, as a pointer or as an integer.
  ir::Values pointersBehind(ir::ValueId operand) const {
    ir::Values found;
    IdMap<ir::ValueId, uint8_t> seen;
    for (ir::Values pending{operand}; !pending.empty();) {
      const ir::ValueId value = pending.back();
      pending.pop_back();
      if (std::exchange(seen[value], 1) != 0 || byteSize(fn_.dtype(value)) < 8) continue;
      if (fn_.dtype(value) == DType::Pointer) {
        found.push_back(value);
        continue;
      }
      const ir::Values sources = inputsOf(value);
      pending.insert(pending.end(), sources.begin(), sources.end());
    }
    return found;
  }

 private:
  ir::Values inputsOf(ir::ValueId value) const {
    const ir::Op* op = fn_.definer(value);
    const bool isComputed = op != nullptr && (isElementwise(op->kind) || info(op->kind).family == ir::Family::Shape);
    return isComputed ? op->operands : structure_.sources(value);
  }

  /// Empty if the address comes from memory or from a number.
  ir::Values sourcesOf(ir::ValueId value) const {
    if (fn_.dtype(value) != DType::Pointer) return {};
    ir::Values sources;
    for (const ir::ValueId input : inputsOf(value)) {
      if (fn_.dtype(input) == DType::Pointer) {
        sources.push_back(input);
      } else if (fn_.definer(value) != nullptr && fn_.definer(value)->kind == ir::OpKind::Bitcast) {
        sources = pointersBehind(input);
      }
    }
    return sources;
  }

  const ir::Function& fn_;
  const analysis::Structure structure_;
};

}  // namespace

MemoryEffects memoryEffectsOf(const ir::Function& fn) {
  const OriginFinder origins(fn);
  ir::Values read;
  ir::Values written;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    if (info(op.kind).family == ir::Family::Memory) {
      if (op.kind != ir::OpKind::Store) read.push_back(op.operands[0]);
      if (op.kind != ir::OpKind::Load) written.push_back(op.operands[0]);
    } else if (op.kind == ir::OpKind::InlineAsm) {
      for (const ir::ValueId operand : op.operands) {
        for (const ir::ValueId pointer : origins.pointersBehind(operand)) {
          read.push_back(pointer);
          if (op.isVolatile()) written.push_back(pointer);
        }
      }
    }
  });
  MemoryEffects effects{std::vector<MemoryUse>(fn.parameters.size())};
  origins.mark(std::move(read), &MemoryUse::reads, effects);
  origins.mark(std::move(written), &MemoryUse::writes, effects);
  return effects;
}

bool programsMayWait(const ir::Function& fn) {
  const analysis::Structure structure(fn);
  bool found = false;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    if (info(op.kind).family != ir::Family::Memory || op.results.empty() || structure.uses(op.result()).empty()) return;
    for (ir::OpId outer = structure.parentOf(id); outer != ir::kNoOp; outer = structure.parentOf(outer)) {
      found |= fn.op(outer).kind == ir::OpKind::While || (op.synchronizes() && fn.op(outer).kind == ir::OpKind::For);
    }
  });
  return found;
}

}  // namespace despina::runtime

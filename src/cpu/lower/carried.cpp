#include "cpu/lower/carried.h"

#include <algorithm>

#include "cpu/lower/operations.h"
#include "cpu/machine/convert.h"

namespace despina::cpu {

using namespace ir;

Carried::Carried(Context& context, OpId control) : context_(context), code_(context.code) {
  const Op& op = context.fn.op(control);
  for (size_t i = 0; i < op.results.size(); ++i) {
    Slot& slot = slots_.emplace_back(Slot{context.fn.type(op.results[i])});
    if (slot.type.isScalar()) {
      slot.current = code_.variable(Reg::zero(registerKind(slot.type.dtype)));
      continue;
    }
    const int lastUse = std::max(context.order.end(control), context.fusion.lastRead(op.results[i]));
    slot.now = slot.next = context.allocate(slot.type, lastUse);
    if (op.kind == OpKind::If) continue;
    if (op.kind == OpKind::For) slot.lodgers = chainInPlace(op, i);
    slot.startsUnwritten = slot.lodgers.size() > 1 && context.fn.definer(slot.lodgers[1], OpKind::Dot) &&
                           context.fn.constantBits(op.operands[i + 1]) == 0;
    if (!slot.lodgers.empty()) continue;
    slot.current = code_.variable(slot.now.base);
    slot.spare = code_.variable(context.allocate(slot.type, lastUse).base);
    const ValueId next = context.fn.yielded(op.regions.back())[i];
    if (context.structure.blockOf(next) == op.regions.back()) slot.lodgers = {next};
  }
}

/// The tiles that lead from a carried value to its successor, if each is the only user of the one before and takes it
/// element by element.
Values Carried::chainInPlace(const Op& loop, size_t slot) const {
  const Function& fn = context_.fn;
  const BlockId body = loop.regions[0];
  Values chain{fn.block(body).arguments[slot + 1]};
  while (context_.structure.uses(chain.back()).size() == 1) {
    const analysis::Use use = context_.structure.uses(chain.back())[0];
    const Op& user = fn.op(use.op);
    if (context_.structure.blockOf(use.op) != body) break;
    if (user.kind == OpKind::Yield && use.operand == slot) return chain;
    const bool isOneToOne = isElementwise(user.kind) || (user.kind == OpKind::Dot && use.operand == 2);
    if (!isOneToOne || fn.type(user.result()) != fn.type(chain[0])) break;
    chain.push_back(user.result());
  }
  return {};
}

void Carried::assign(std::span<const ValueId> sources, const Reg& isIdle) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].type.isScalar()) {
      code_.set(slots_[i].current, context_.scalar(sources[i]));
    } else {
      code_.when(slots_[i].startsUnwritten ? isIdle : Reg::boolean(true),
                 [&] { fill(context_, slots_[i].next, sources[i], context_.extents(sources[i])); });
    }
  }
}

void Carried::bind(std::span<const ValueId> targets) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    if (slot.spare) slot.now.base = code_.get(slot.current);
    if (slot.type.isScalar()) {
      context_.bind(targets[i], code_.get(slot.current));
    } else {
      context_.bind(targets[i], slot.now);
    }
  }
}

void Carried::beginStep(BlockId body) {
  bind(std::span(context_.fn.block(body).arguments).last(slots_.size()));
  for (Slot& slot : slots_) {
    if (slot.spare) slot.next.base = code_.get(*slot.spare);
    for (const ValueId lodger : slot.lodgers) context_.setHome(lodger, slot.next);
    if (slot.startsUnwritten)
      context_.setZeroUnwritten(slot.lodgers[0], code_.equal(context_.scalar(context_.fn.block(body).arguments[0]), 0));
  }
}

void Carried::endStep(BlockId body) {
  assign(context_.fn.yielded(body));
  for (const Slot& slot : slots_) {
    if (!slot.spare) continue;
    code_.set(slot.current, slot.next.base);
    code_.set(*slot.spare, slot.now.base);
  }
}

}  // namespace despina::cpu

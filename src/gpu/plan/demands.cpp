#include "gpu/plan/demands.h"

#include <algorithm>
#include <utility>

#include "gpu/analysis/address_terms.h"
#include "gpu/plan/collectives.h"
#include "ir/cases.h"
#include "ir/control.h"
#include "support/check.h"

namespace despina::gpu {

using namespace ir;

namespace {

Demands allIn(const Values& values, const Layout& layout) {
  Demands demands;
  for (const ValueId value : values) demands.push_back({value, layout});
  return demands;
}

Demands demandsOfAccess(const AnalyzedKernel& kernel, OpId id, const Layout& layout) {
  const Op& op = kernel.fn.op(id);
  Values tiles{op.mask(), op.value()};
  if (op.kind == OpKind::CompareSwap) tiles.push_back(op.expected());
  for (const AddressTerms::Term& term : AddressTerms::of(kernel, id).terms) tiles.push_back(term.tile);
  Demands demands;
  for (const ValueId tile : tiles)
    demands.push_back(
        {tile, layout.through(IndexMap::ofBroadcast(kernel.fn.shape(op.value()), kernel.fn.shape(tile)))});
  return demands;
}

Demands demandsOfDot(const Op& op, const DotPlan& dot) {
  Demands demands;
  for (const DotPlan::Side* side : {&dot.left, &dot.right}) {
    if (side->buffer < 0) demands.push_back({side->value, side->fragments});
  }
  demands.push_back({op.accumulator(), dot.accumulator});
  if (!dot.scales.empty())
    demands.insert(demands.end(), {{op.lhsScales(), dot.scales[0]}, {op.rhsScales(), dot.scales[1]}});
  return demands;
}

/// What a loop carries or a branch gives goes into the registers that are set aside for it.
Demands demandsOfControl(const AnalyzedKernel& kernel, const Layouts& layouts, OpId id) {
  const Values& operands = kernel.fn.op(id).operands;
  Demands demands;
  for (int i = 0; i < operands.size(); ++i) {
    const Values destinations = kernel.structure.destinations({id, i});
    if (!destinations.empty()) demands.push_back({operands[i], channelLayout(kernel, layouts, destinations[0])});
  }
  return demands;
}

}  // namespace

Demands demandsIn(const AnalyzedKernel& kernel, OpId id, const Layout& layout) {
  const Function& fn = kernel.fn;
  const Op& op = fn.op(id);
  if (info(op.kind).family == Family::Memory) return demandsOfAccess(kernel, id, layout);
  if (op.kind != OpKind::View) return allIn(op.operands, layout);
  return {{op.source(), layout.through(IndexMap::ofView(fn.shape(op.result()), fn.shape(op.source()), op.axes()))}};
}

Demands demandsOf(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, OpId id) {
  const Op& op = kernel.fn.op(id);
  switch (op.kind) {
    case DESPINA_FAMILY(Source):
    case DESPINA_ELEMENTWISE:
    case OpKind::View:
    case OpKind::Reshape: return demandsIn(kernel, id, layouts.of(op.result()));
    case DESPINA_FAMILY(Memory): return demandsIn(kernel, id, layouts.accesses.at(id));
    case DESPINA_FAMILY(Control): return demandsOfControl(kernel, layouts, id);
    case OpKind::Dot: return demandsOfDot(op, plan.dots.at(id));
    case OpKind::Reduce:
    case OpKind::Scan: return allIn(op.operands, CollectivePlan::of(kernel.fn, layouts, op).operands);
    case OpKind::Join: return allIn(op.operands, halvesOf(layouts, op));
    case OpKind::Split: return {{op.source(), joinedLayout(halvesOf(layouts, op))}};
    case OpKind::Gather: return {{op.source(), layouts.of(op.source())}, {op.indices(), layouts.of(op.result())}};
    case OpKind::InlineAsm:
      if (op.results.empty()) break;
      return allIn(op.operands, packedLayout(layouts, op));
    case OpKind::Assume: return {};
    case OpKind::Histogram:
    case OpKind::Print:
    case OpKind::Assert:
    case OpKind::Barrier:
    case DESPINA_FAMILY(Schedule): break;
  }
  Demands demands;
  for (const ValueId operand : op.operands) demands.push_back({operand, layouts.of(operand)});
  return demands;
}

Layout layoutMade(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, ValueId result) {
  const OpId id = kernel.fn.definerId(result);
  if (id == kNoOp) return channelLayout(kernel, layouts, result);
  const Op& op = kernel.fn.op(id);
  switch (op.kind) {
    case DESPINA_FAMILY(Source):
    case DESPINA_ELEMENTWISE:
    case OpKind::View:
    case OpKind::Reshape:
    case OpKind::Gather:
    case OpKind::Histogram: return layouts.of(op.result());
    case DESPINA_FAMILY(Memory): return layouts.accesses.at(id);
    case DESPINA_FAMILY(Control): return channelLayout(kernel, layouts, result);
    case OpKind::Dot: return plan.dots.at(id).accumulator;
    case OpKind::Reduce:
    case OpKind::Scan: return CollectivePlan::of(kernel.fn, layouts, op).results;
    case OpKind::Join: return joinedLayout(halvesOf(layouts, op));
    case OpKind::Split: return halvesOf(layouts, op);
    case OpKind::InlineAsm: return packedLayout(layouts, op);
    case DESPINA_FAMILY(Statement):
    case DESPINA_FAMILY(Schedule): break;
  }
  internalError("this operation has no results");
}

const Layout& channelLayout(const AnalyzedKernel& kernel, const Layouts& layouts, ValueId value) {
  const Function& fn = kernel.fn;
  const OpId owner =
      fn.definer(value) ? fn.definerId(value) : kernel.structure.ownerOf(kernel.structure.blockOf(value));
  if (fn.type(value).isScalar() || fn.op(owner).kind == OpKind::If) return layouts.of(value);
  const auto channels = channelsOf(fn, owner);
  size_t index = 0;
  while (value != fn.op(owner).results[index] && value != channels.arguments.front()[index] &&
         value != channels.arguments.back()[index])
    ++index;
  return layouts.of(channels.arguments.back()[index]);
}

Layout halvesOf(const Layouts& layouts, const Op& op) {
  const bool isJoin = op.kind == OpKind::Join;
  return halvedLayout(layouts.of(isJoin ? op.result() : op.source()))
      .value_or(layouts.of(isJoin ? op.lhs() : op.result()));
}

Layout packedLayout(const Layouts& layouts, const Op& op) {
  Layout layout = layouts.of(op.result());
  const auto isInPack = [&](uint32_t bit) { return bit != 0 && op.assembly().pack % (2 * bit) == 0; };
  for (Bits* threads : {&layout.lanes, &layout.warps}) {
    for (uint32_t& bit : *threads) {
      if (!isInPack(bit)) continue;
      // With no register bit to give in exchange, those threads hold copies.
      const auto other = std::ranges::find_if_not(layout.registers, isInPack);
      if (other == layout.registers.end()) {
        layout.registers.push_back(std::exchange(bit, 0));
      } else {
        std::swap(bit, *other);
      }
    }
  }
  Bits pack;
  std::ranges::copy_if(layout.registers, std::back_inserter(pack), isInPack);
  std::ranges::sort(pack);
  return layout.leading(pack);
}

}  // namespace despina::gpu

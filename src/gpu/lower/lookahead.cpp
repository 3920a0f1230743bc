#include "gpu/lower/lookahead.h"

#include <algorithm>

#include "support/check.h"

namespace despina::gpu {

using namespace ir;

void Lookahead::addEntry(OpId load, const Layout& layout, bool isOnlyLayout) {
  Entry entry{load, layout, isOnlyLayout};
  for (int i = 0; i < role_->kernel.patternOf(load).registersIn(layout); ++i)
    entry.carried.words.push_back(role_->code.variable(imm(0)));
  entries_.push_back(std::move(entry));
}

void Lookahead::add(OpId load, const Layout& layout) { addEntry(load, layout, true); }

void Lookahead::addIndicesOf(const Buffer& buffer) {
  constexpr int kMostRegisters = 16;
  const AnalyzedKernel& kernel = role_->kernel;
  const Function& fn = kernel.fn;
  using Demand = std::pair<ValueId, Layout>;
  std::vector<Demand> seen;
  std::vector<Demand> pending;
  const Layout copied = kernel.patternOf(buffer.load).coalesced(role_->threads.warps);
  for (const ValueId operand : fn.op(buffer.load).operands)
    pending.emplace_back(operand, copied.through(IndexMap::ofBroadcast(buffer.panels.shape, fn.shape(operand))));

  while (!pending.empty()) {
    const auto [value, layout] = pending.back();
    pending.pop_back();
    const Op* op = fn.definer(value);
    if (!op || !kernel.structure.isWithin(value, loop_) || std::ranges::count(seen, Demand(value, layout)) > 0)
      continue;
    seen.emplace_back(value, layout);
    if (op->kind == OpKind::View) {
      const IndexMap map = IndexMap::ofView(fn.shape(value), fn.shape(op->operands[0]), op->attributes.axes);
      pending.emplace_back(op->operands[0], layout.through(map));
    } else if (op->kind != OpKind::Load) {
      for (const ValueId operand : op->operands) pending.emplace_back(operand, layout);
    } else if (const OpId load = fn.definerId(value); kernel.patternOf(load).registersIn(layout) <= kMostRegisters) {
      const auto isSame = [&](const Entry& entry) { return entry.load == load && entry.layout.hasSameThreads(layout); };
      if (std::ranges::none_of(entries_, isSame)) addEntry(load, layout, false);
    }
  }
}

void Lookahead::issue(Operand iteration, int distance) {
  if (entries_.empty()) return;
  role_->atIteration(loop_, iteration, distance, [&] {
    for (Entry& entry : entries_) {
      const IssuedLoad issued = issueLoad(*role_, entry.load, entry.layout);
      DESPINA_CHECK(issued.words.size() == entry.carried.words.size());
      for (size_t i = 0; i < issued.words.size(); ++i) role_->code.assign(entry.carried.words[i], issued.words[i]);
      entry.carried.layout = issued.layout;
      entry.carried.vector = issued.vector;
    }
  });
}

void Lookahead::take() {
  Code& code = role_->code;
  for (const Entry& entry : entries_) {
    if (entry.carried.layout.lanes.empty()) continue;  // the loop is too short for anything to have been issued
    IssuedLoad taken = entry.carried;
    for (Operand& word : taken.words) word = code.compute(Kind::B32, "mov.b32", {word});
    const ValueId value = role_->fn.op(entry.load).result();
    const Tile tile = taken.unpacked(code, role_->fn.dtype(value), entry.layout);
    entry.isOnlyLayout ? role_->bind(value, tile) : role_->supply(value, tile);
  }
}

}  // namespace despina::gpu

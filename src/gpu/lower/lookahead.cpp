#include "gpu/lower/lookahead.h"

#include <algorithm>

#include "gpu/analysis/slices.h"
#include "gpu/plan/copies.h"
#include "gpu/plan/demands.h"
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
  for (const ValueId argument : recurrencesOf(kernel, buffer.load)) {
    if (!recurrences_.contains(argument))
      recurrences_[argument] = role_->code.variable(role_->scalar(kernel.structure.sources(argument).front()));
  }

  Demands seen;
  Demands pending;
  for (const Layout& copied : copyLayouts(kernel, buffer, role_->threads.shape))
    std::ranges::copy(demandsIn(kernel, buffer.load, copied), std::back_inserter(pending));

  while (!pending.empty()) {
    const Demand demand = pending.back();
    pending.pop_back();
    const OpId id = fn.definerId(demand.value);
    if (id == kNoOp || !kernel.structure.isWithin(id, loop_) || std::ranges::count(seen, demand) > 0) continue;
    seen.push_back(demand);
    const Layout& layout = demand.layout;
    if (fn.op(id).kind != OpKind::Load) {
      std::ranges::copy(demandsIn(kernel, id, layout), std::back_inserter(pending));
    } else if (kernel.patternOf(id).registersIn(layout) <= kMostRegisters) {
      const auto isSame = [&](const Entry& entry) { return entry.load == id && entry.layout.hasSameThreads(layout); };
      if (std::ranges::none_of(entries_, isSame)) addEntry(id, layout, false);
    }
  }
}

void Lookahead::issue(Operand iteration, int distance, std::span<const OpId> only) {
  if (entries_.empty()) return;
  role_->atIteration(loop_, iteration, distance, [&] {
    bindRecurrences();
    for (Entry& entry : entries_) {
      if (entry.isOnlyLayout && !only.empty() && std::ranges::count(only, entry.load) == 0) continue;
      const IssuedLoad issued = issueLoad(*role_, entry.load, entry.layout);
      DESPINA_CHECK(issued.words.size() == entry.carried.words.size());
      for (size_t i = 0; i < issued.words.size(); ++i) role_->code.assign(entry.carried.words[i], issued.words[i]);
      entry.carried.layout = issued.layout;
      entry.carried.vector = issued.vector;
    }
  });
}

void Lookahead::bindRecurrences() {
  for (const auto& [argument, variable] : recurrences_) role_->bind(argument, role_->code.copy(variable));
}

void Lookahead::advance() {
  for (const auto& [argument, variable] : recurrences_)
    role_->code.assign(variable, role_->scalar(role_->kernel.structure.sources(argument).back()));
}

void Lookahead::take() {
  bindRecurrences();
  Code& code = role_->code;
  for (const Entry& entry : entries_) {
    if (entry.carried.layout.lanes.empty()) continue;  // the loop is too short for anything to have been issued
    IssuedLoad taken = entry.carried;
    for (Operand& word : taken.words) word = code.copy(word);
    const ValueId value = role_->fn.op(entry.load).result();
    const Tile tile = taken.unpacked(code, role_->fn.dtype(value), entry.layout);
    entry.isOnlyLayout ? role_->bind(value, tile) : role_->supply(value, tile);
  }
}

}  // namespace despina::gpu

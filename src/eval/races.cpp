#include "eval/races.h"

#include <bit>

namespace despina::eval {
namespace {

constexpr uint64_t kPageBytes = 4096;

}  // namespace

void Races::beginProgram(const ir::ProgramId& program) {
  periods_.push_back({program});
  programStart_ = now();
}

void Races::synchronize() {
  periods_.back().endsInAtomic = true;
  periods_.push_back({periods_.back().program});
}

void Races::turnToPage(uint64_t key, int size) {
  latestKey_ = key;
  latestPage_ = pages_.try_emplace(key, kPageBytes / size).first->second.data();
}

/// Accesses of different sizes are kept apart.
[[gnu::always_inline]] inline Races::History& Races::historyOf(uint64_t address, int size) {
  if (const uint64_t key = address - address % kPageBytes + size; key != latestKey_) turnToPage(key, size);
  return latestPage_[address % kPageBytes >> std::countr_zero<unsigned>(size)];
}

bool Races::isUnordered(uint32_t period) const {
  return period != 0 && period < programStart_ && !(periods_[period].endsInAtomic && now() > programStart_);
}

std::optional<Races::Rival> Races::read(uint64_t address, int size) {
  History& history = historyOf(address, size);
  if (history.wasChanged != 0 && isUnordered(history.written)) return Rival{periods_[history.written].program, true};
  if (!isUnordered(history.read)) history.read = now();  // another's read must outlast ours, in case we go on to write
  return std::nullopt;
}

std::optional<Races::Rival> Races::write(uint64_t address, int size, bool changesValue) {
  History& history = historyOf(address, size);
  if (changesValue && isUnordered(history.written)) return Rival{periods_[history.written].program, true};
  if (changesValue && isUnordered(history.read)) return Rival{periods_[history.read].program, false};
  history.written = now();
  if (changesValue) history.wasChanged = 1;
  return std::nullopt;
}

std::optional<Races::Rival> Races::update(uint64_t address, int size) {
  const History& history = historyOf(address, size);
  return isUnordered(history.written) ? std::optional(Rival{periods_[history.written].program, true}) : std::nullopt;
}

}  // namespace despina::eval

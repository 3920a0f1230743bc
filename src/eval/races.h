#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/messages.h"

namespace despina::eval {

/// Finds programs whose plain accesses conflict. Programs run one after another here, so each element remembers when
/// it was last read and last written. Two accesses count as ordered if the earlier program went on to an atomic
/// operation and the later one has been through one, whatever their addresses: some races are missed, but no lock is
/// mistaken for one.
class Races {
 public:
  struct Rival {
    ir::ProgramId program;
    bool wrote;
  };

  void beginProgram(const ir::ProgramId& program);
  void synchronize();

  std::optional<Rival> read(uint64_t address, int size);
  /// Writing the value that is there already harms nobody.
  std::optional<Rival> write(uint64_t address, int size, bool changesValue);
  /// An atomic operation races only with a plain write.
  std::optional<Rival> update(uint64_t address, int size);

 private:
  /// A stretch of one program between atomic operations.
  struct Period {
    ir::ProgramId program{};
    bool endsInAtomic = false;
  };

  /// Positions in `periods_`, or 0 for never.
  struct History {
    uint32_t read = 0;
    uint32_t written : 31 = 0;
    uint32_t wasChanged : 1 = 0;
  };

  void turnToPage(uint64_t key, int size);
  History& historyOf(uint64_t address, int size);
  bool isUnordered(uint32_t period) const;
  uint32_t now() const { return static_cast<uint32_t>(periods_.size() - 1); }

  std::vector<Period> periods_{1};
  uint32_t programStart_ = 0;
  std::unordered_map<uint64_t, std::vector<History>> pages_;
  uint64_t latestKey_ = 0;
  History* latestPage_ = nullptr;
};

}  // namespace despina::eval

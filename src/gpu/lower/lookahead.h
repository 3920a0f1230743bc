#pragma once

#include "gpu/lower/global.h"

namespace despina::gpu {

/// Loads of a `for` loop that are issued an iteration before they are needed, and carried in registers meanwhile.
class Lookahead {
 public:
  Lookahead(Role& role, ir::OpId loop) : role_(&role), loop_(loop) {}

  void add(ir::OpId load, const Layout& layout);
  /// Adds the loads that a staged load's address depends on, in the layouts in which its copy will ask for them.
  /// Its recurrences are added too, and get registers of their own in which to run ahead of the loop.
  void addIndicesOf(const Buffer& buffer);

  /// Issues the loads of the iteration `distance` after `iteration`, if there is one. If `only` is not empty, it
  /// chooses among those that `add` was given.
  void issue(Operand iteration, int distance, std::span<const ir::OpId> only = {});
  /// Makes what was last issued the loads' values, for the rest of the scope.
  void take();
  /// After `take`, in its scope: advances the recurrences by one iteration.
  void advance();
  bool hasRecurrences() const { return !recurrences_.empty(); }

 private:
  struct Entry {
    ir::OpId load;
    Layout layout;
    /// Whether other layouts are converted from this one, or loaded again.
    bool isOnlyLayout;
    IssuedLoad carried;
  };

  void addEntry(ir::OpId load, const Layout& layout, bool isOnlyLayout);
  void bindRecurrences();

  Role* role_;
  ir::OpId loop_;
  std::vector<Entry> entries_;
  /// By the loop's argument: its value in the iteration that is to be taken next.
  std::map<ir::ValueId, Operand> recurrences_;
};

}  // namespace despina::gpu

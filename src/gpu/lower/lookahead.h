#pragma once

#include "gpu/lower/global.h"

namespace despina::gpu {

/// Loads of a `for` loop that are issued an iteration before they are needed, and carried in registers meanwhile.
class Lookahead {
 public:
  Lookahead(Role& role, ir::OpId loop) : role_(&role), loop_(loop) {}

  void add(ir::OpId load, const Layout& layout);
  /// Adds the loads that a staged load's address depends on, in the layouts in which its copy will ask for them.
  void addIndicesOf(const Buffer& buffer);

  /// Issues the loads of the iteration `distance` after `iteration`, if there is one. If `only` is not empty, it
  /// chooses among those that `add` was given.
  void issue(Operand iteration, int distance, std::span<const ir::OpId> only = {});
  /// Makes what was last issued the loads' values, for the rest of the scope.
  void take();

 private:
  struct Entry {
    ir::OpId load;
    Layout layout;
    /// Whether other layouts are converted from this one, or loaded again.
    bool isOnlyLayout;
    IssuedLoad carried;
  };

  void addEntry(ir::OpId load, const Layout& layout, bool isOnlyLayout);

  Role* role_;
  ir::OpId loop_;
  std::vector<Entry> entries_;
};

}  // namespace despina::gpu

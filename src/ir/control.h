#pragma once

#include <vector>

#include "ir/function.h"

namespace despina::ir {

inline bool isLoop(OpKind kind) { return kind == OpKind::For || kind == OpKind::While; }

/// The lists through which `if`, `for` and `while` pass their values, so that one piece of code serves all three.
/// Result i is fed by element i of every source, and appears as element i of every argument list.
template <typename ValueList>
struct Channels {
  struct List {
    ValueList* values;
    int first;  ///< where the carried values start in it

    auto& operator[](size_t i) const { return (*values)[first + i]; }
  };

  std::vector<List> sources;    ///< the initial values and the yields
  std::vector<List> arguments;  ///< the regions' arguments
};

template <typename MaybeConstFunction>
auto channelsOf(MaybeConstFunction& fn, OpId id) {
  auto& op = fn.op(id);
  using Result = Channels<std::remove_reference_t<decltype((op.operands))>>;
  const BlockId first = op.regions.front();
  const BlockId last = op.regions.back();
  if (op.kind == OpKind::If) return Result{{{&fn.yielded(first), 0}, {&fn.yielded(last), 0}}, {}};
  if (op.kind == OpKind::For) {
    return Result{{{&op.operands, 1}, {&fn.yielded(last), 0}}, {{&fn.block(last).arguments, 1}}};
  }
  return Result{{{&op.operands, 0}, {&fn.yielded(last), 0}},
                {{&fn.block(first).arguments, 0}, {&fn.block(last).arguments, 0}}};
}

/// Removes result `index` of a control operation, with all that feeds and carries it.
void eraseChannel(Function& fn, OpId id, size_t index);

}  // namespace despina::ir

#pragma once

#include <span>

#include "cpu/lower/context.h"

namespace despina::cpu {

/// The values that an `if`, `for` or `while` passes on from its regions. A scalar is a variable. A tile in a loop has
/// two buffers that swap places after each step, so that the next value can be made while this one is still being read;
/// one is enough if each element is only ever used to make its own successor.
class Carried {
 public:
  Carried(Context& context, ir::OpId control);

  /// Sets the values on the way into a loop, or at the end of a branch. `isIdle` says that a `for` will not run.
  void assign(std::span<const ir::ValueId> sources, const Reg& isIdle = Reg::boolean(true));
  /// Lets `targets` stand for the current values.
  void bind(std::span<const ir::ValueId> targets);
  /// To be called at the start and the end of a loop's body.
  void beginStep(ir::BlockId body);
  void endStep(ir::BlockId body);

 private:
  struct Slot {
    ir::Type type;
    Variable current;  ///< the scalar, or the buffer's address
    std::optional<Variable> spare;
    Buffer now;
    Buffer next;
    /// Tiles to compute straight into `next`.
    ir::Values lodgers;
    /// A sum of products that starts at zero, which the first product overwrites rather than reads.
    bool startsUnwritten = false;
  };

  ir::Values chainInPlace(const ir::Op& loop, size_t slot) const;

  Context& context_;
  Code& code_;
  std::vector<Slot> slots_;
};

}  // namespace despina::cpu

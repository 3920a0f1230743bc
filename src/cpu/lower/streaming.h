#pragma once

#include "cpu/lower/sweep.h"

// A core runs one program at a time, so nothing hides its waits for memory unless the code does.

namespace despina::cpu {

/// Whether a store should go round the caches, which saves reading each line before it is overwritten. It should if
/// the launch stores more this way than would stay in the last-level cache anyhow. `extents` is this store's size.
Reg shouldBypassCaches(Context& context, ir::OpId store, const Regs& extents);

/// The scalars that differ in the program which this thread most likely runs next.
Context::Scalars assumeNextProgram(Context& context);

/// A program that reads a tile, works on it and then writes would leave memory idle for much of the time. So a later
/// nest of the same size prefetches, element for element, what the next program or the loop's next step will read.
class NextTiles {
 public:
  /// For the nest of the operation being lowered.
  NextTiles(Context& context, const ir::Shape& shape);

  void prefetch(const Step& step) { prefetch(step.point, step.lanes); }
  void prefetch(const Point& point, int lanes);

 private:
  struct Box {
    ir::Type type;
    int along;
    Reg origin;
    Regs strides;
    Regs ends;
  };

  /// The element of the box that is as far through it as the point is through the nest.
  Regs counterpart(const Point& point, const Box& box);

  Code& code_;
  ir::Shape shape_;
  std::vector<Box> boxes_;
};

}  // namespace despina::cpu

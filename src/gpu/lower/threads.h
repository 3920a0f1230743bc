#pragma once

#include <vector>

#include "gpu/layout.h"
#include "gpu/thread/module.h"

namespace despina::gpu {

/// One thread's share of a tile: an operand for each register of the layout.
struct Tile {
  Layout layout;
  Operands elements;

  /// The element that agrees with `index` on the register bits.
  Operand at(uint32_t index) const { return elements[layout.registerAt(index)]; }
};

/// The warps that play one role: who each thread is, and how they wait for each other.
class Threads {
 public:
  /// `id` counts from 0 within the role. `barrier` is the number of the named barrier that is the role's own.
  Threads(Module& module, Operand id, int warps, int barrier);

  Module& module;
  Code& code;
  const ThreadShape shape;

  Operand id() const { return id_; }
  /// The warp's number, in a form that the assembler knows to be the same in all lanes.
  Operand warp();
  /// The XOR of what this thread's lane bits and warp bits contribute.
  Operand spread(const Bits& lanes, const Bits& warpBits);
  Operand spreadUniformly(const Bits& warpBits);
  /// This thread's share of the coordinate along an axis.
  Operand coordinate(const Layout& layout, const ir::Shape& tile, int axis);
  /// True in exactly one of the threads that hold the same elements.
  Operand isFirstCopy(const Layout& layout);
  /// This block's place in its cluster, and the cluster's size: 1 or 2.
  Operand rank() { return special(inst::Read::Source::ClusterRank); }
  Operand clusterSize() { return special(inst::Read::Source::ClusterSize); }
  Operand special(inst::Read::Source source, int axis = 0);
  /// Computes something that depends only on the thread once, at the start of the role.
  Operand invariant(const std::function<Operand()>& compute);

  void barrier();
  void warpBarrier() { code.append({inst::WarpBarrier{}}); }

  /// The address of a byte of shared memory.
  Operand address(int offset);

 private:
  Operand gatherBits(Operand source, const Bits& contributions);

  Operand id_;
  Operand sharedBase_;
  int barrier_;
  int rootDepth_;
};

}  // namespace despina::gpu

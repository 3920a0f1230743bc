#pragma once

#include <vector>

#include "gpu/layout.h"
#include "gpu/ptx/module.h"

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
  const int warps;

  Operand id() const { return id_; }
  /// The warp's number, in a form that the assembler knows to be the same in all lanes.
  Operand warp();
  /// The XOR of what this thread's lane bits and warp bits contribute.
  Operand spread(const Bits& lanes, const Bits& warpBits);
  Operand spreadUniformly(const Bits& warpBits);
  /// This thread's share of the coordinate along an axis.
  Operand coordinate(const Layout& layout, const ir::Shape& shape, int axis);
  /// True in exactly one of the threads that hold the same elements.
  Operand isFirstCopy(const Layout& layout);
  /// True in one lane of the warp, always the same.
  Operand elect();
  /// This block's place in its cluster, and the cluster's size: 1 or 2.
  Operand rank() { return special("cluster_ctarank"); }
  Operand clusterSize() { return special("cluster_nctarank"); }
  Operand special(std::string_view name);
  /// Computes something that depends only on the thread once, at the start of the role.
  Operand invariant(const std::function<Operand()>& compute);

  void barrier();
  void warpBarrier() { code.emit("bar.warp.sync -1"); }

  /// Ping-pong. The first turn goes to the first, and what is left over is taken at the end.
  void startPingPong();
  void takeTurn();
  void passTurn();
  void endPingPong();

  /// The address of a byte of shared memory.
  Operand address(int offset);

 private:
  Operand group() { return spreadUniformly({0, 0, 1}); }
  Operand gatherBits(Operand source, const Bits& contributions);

  Operand id_;
  Operand sharedBase_;
  int barrier_;
  int rootDepth_;
};

}  // namespace despina::gpu

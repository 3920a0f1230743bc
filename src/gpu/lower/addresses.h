#pragma once

#include "gpu/analysis/address_terms.h"
#include "gpu/lower/role.h"
#include "ir/access.h"

namespace despina::gpu {

/// A bound of a box as an i32 within the tile, 0 to `size`.
Operand clampedBound(Role& role, ir::ValueId bound, int64_t size);

/// A scalar pointer in a loop, as the sum of a part that is worked out before the loop and a part that changes in it.
/// The assembler neither regroups sums nor hoists anything out of a branch.
struct SplitAddress {
  Operand steady = imm64(0);
  Operand varying = imm64(0);

  static SplitAddress of(Role& role, ir::ValueId pointer, ir::OpId loop);
};

/// Where one thread's elements of an access lie in global memory, and which are live. Registers are those of `layout`.
class Addresses {
 public:
  Addresses(Role& role, ir::OpId access, const Layout& wanted, int mostBytes = kVectorBytes);

  /// The wanted layout, with the registers of a vector first, and those that only repeat others last.
  Layout layout;
  /// How many elements one instruction moves.
  int vector;
  DType dtype;

  Address of(int reg);
  /// Whether all of the `count` elements from `reg` on are live.
  Operand isLive(int reg, int count);
  /// How many elements of the vector at `reg` are live, if no lower bound cuts it.
  Operand liveCount(int reg);
  /// How many elements lie from `reg` to the end of its row; negative if it is past that.
  Operand room(int reg);
  /// Whether any of the row that `reg` is in is live, if no lower bound cuts it.
  Operand isRowLive(int reg);
  /// Whether a bound cuts through a vector. It is the same in all threads, and often plainly false.
  Operand isRagged();
  bool hasRaggedBegin() const;

 private:
  struct Axis {
    /// In bytes, or in elements if it is only 32 bits wide.
    Operand stride;
    /// The bounds within the tile, and the same less this thread's share of the coordinate.
    Operand begin, end;
    Operand ownBegin, ownEnd;
    /// The largest share that any thread has.
    int largestOwn = 0;
  };

  /// Fills `axes_`, and gives this thread's share of the offset in bytes.
  Operand readBox();
  void addUp(const AddressTerms& sum);
  Operand advance(Operand address, const Axis& axis, Operand steps);
  /// Whether the element at `at`, plus this thread's share, is within the bound. A constant bound settles that for all
  /// registers but those that straddle it, and the others then need neither a predicate nor a fill value.
  Operand reachesBegin(const Axis& axis, int at);
  Operand precedesEnd(const Axis& axis, int at);
  Operand passesOtherTests(int reg, int except);

  Role& role_;
  Code& code_;
  ir::Access access_;
  const ir::Shape& shape_;
  int innerAxis_;
  std::vector<Axis> axes_;
  IndexMap toPointer_, toMask_;
  Tile pointers_, masks_;
};

}  // namespace despina::gpu

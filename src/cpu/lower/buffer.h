#pragma once

#include <vector>

#include "cpu/machine/code.h"
#include "ir/type.h"

namespace despina::cpu {

/// Where a tile's elements lie in the arena.
struct Buffer {
  Reg base;
  DType dtype{};
  std::vector<int64_t> strides;  ///< in elements

  Reg address(Code& code, const Regs& index) const;
  /// The same room, holding the part of a larger tile that starts at `index`.
  Buffer startingAt(Code& code, const Regs& index) const;
};

/// Row-major, except that `innermost`, if it is an axis, is moved last.
std::vector<int64_t> denseStrides(const ir::Shape& shape, int innermost = -1);

/// Places buffers in the thread's scratch memory, reusing the room of those that have been read for the last time.
/// Times are positions in the program's text.
class Arena {
 public:
  /// Gives a byte offset.
  int64_t allocate(int64_t bytes, int now, int lastUse);
  /// With room for a vector that starts at any buffer's last element.
  int64_t size() const;

 private:
  struct Tenant {
    int64_t begin;
    int64_t end;
    int lastUse;
  };

  std::vector<Tenant> tenants_;  ///< by address
  int64_t highWater_ = 0;
};

}  // namespace despina::cpu

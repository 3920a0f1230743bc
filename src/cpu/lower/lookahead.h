#pragma once

#include "cpu/lower/context.h"

namespace despina::cpu {

/// A list of the cache lines that the program will touch after a `dot`, for the micro-kernel to prefetch. A GPU hides
/// the wait for the next tiles behind other programs; a core has only this. The list is a guess, and a wrong one costs
/// nothing but time.
class Lookahead {
 public:
  /// Writes the code that makes the list. The whole product looks at it `looks` times.
  Lookahead(Context& context, ir::OpId dot, const Reg& looks);

  bool isEmpty() const { return !position_; }
  /// The micro-kernel's last three arguments, for a call that looks `looks` times.
  Regs take(const Reg& looks);

 private:
  /// Accesses that are expected when `condition` holds, with the scalars that will have changed by then.
  struct Guess {
    std::vector<ir::OpId> accesses;
    Reg condition;
    Context::Scalars assumed;
  };

  std::vector<Guess> guess(ir::OpId dot);
  bool collect(ir::BlockId block, int after, ir::OpId dot, std::vector<ir::OpId>& accesses) const;
  bool isPredictable(const ir::Op& op, ir::OpId dot) const;
  int64_t mostLines(const std::vector<ir::OpId>& accesses) const;
  void list(const ir::Op& access, Context::Scalars& assumed);

  Context& context_;
  Code& code_;
  Reg start_;
  Variable end_;
  Reg pace_;
  std::optional<Variable> position_;
};

}  // namespace despina::cpu

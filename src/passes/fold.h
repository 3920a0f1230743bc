#pragma once

#include <optional>

#include "ir/function.h"

namespace despina::passes {

/// Makes operations for a folding rule. What it gives back is itself simplified, and may be an existing value.
class Emitter {
 public:
  virtual ~Emitter() = default;
  virtual ir::ValueId emit(ir::OpKind kind, ir::Values operands, ir::Type type, ir::Attributes attributes) = 0;
};

/// A simpler value equal to the one result of `op`, if a rule applies.
std::optional<ir::ValueId> fold(const ir::Function& fn, const ir::Op& op, Emitter& out);

}  // namespace despina::passes

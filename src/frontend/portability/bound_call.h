#pragma once

#include "frontend/portability/portability.h"
#include "frontend/prelude.h"

namespace despina::frontend::portability {

/// A call of a builtin that has succeeded, so its arguments are of the kinds that it takes.
struct BoundCall {
  Emitter& emit;
  const prelude::Entry& callee;
  const Variables& arguments;

  /// None if the builtin has no such parameter.
  Value operator[](std::string_view name) const {
    const Value* found = findVariable(arguments, name);
    return found ? *found : Value();
  }
  const Value& first() const { return arguments.front().second; }
  std::string name() const { return format("`{}`", callee.displayName()); }
};

/// Of a number or a tensor.
inline DType dtypeOf(const Value& value) { return lower(typeOf(value)).dtype; }

inline int rankOf(const Value& value) { return value.as<Tensor>() ? value.as<Tensor>()->rank() : 0; }

}  // namespace despina::frontend::portability

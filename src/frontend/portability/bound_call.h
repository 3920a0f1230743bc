#pragma once

#include "frontend/portability/portability.h"
#include "frontend/prelude.h"

namespace despina::frontend::portability {

/// A call of a builtin that has succeeded, so its arguments are of the kinds that it takes.
struct BoundCall {
  Emitter& emit;
  const prelude::Entry& callee;
  const Variables& arguments;
  const Value& result;

  /// None if the builtin has no such parameter.
  Value operator[](std::string_view name) const {
    const Value* found = findVariable(arguments, name);
    return found ? *found : Value();
  }
  const Value& first() const { return arguments.front().second; }
  std::string name() const { return format("`{}`", callee.displayName()); }
};

struct Rule {
  /// Those of the builtins that it is for, each between spaces. "libdevice" stands for all of its functions.
  std::string_view names;
  void (*check)(const BoundCall&);
};

std::span<const Rule> numberRules();
std::span<const Rule> shapeRules();
std::span<const Rule> memoryRules();

/// Applies all the rules.
void checkCall(const BoundCall& call);
void warnOfDifferences(const BoundCall& call);

/// Triton's IR has no signs on its integers.
inline bool isOneTypeInIr(DType a, DType b) {
  return a == b || (isInteger(a) && isInteger(b) && bitWidth(a) == bitWidth(b));
}

/// Of a number or a tensor.
inline DType dtypeOf(const Value& value) { return lower(typeOf(value)).dtype; }

inline int rankOf(const Value& value) { return value.as<Tensor>() ? value.as<Tensor>()->rank() : 0; }

}  // namespace despina::frontend::portability

#include "ir/op.h"

#include <array>

#include "support/check.h"

namespace despina::ir {

const OpInfo& info(OpKind kind) {
  static constexpr std::array kInfo = {
#define DESPINA_OP(Name, spelling, family, operands, effect, Struct) \
  OpInfo{spelling, Family::family, operands, Effect::effect},
#include "ir/ops.def"
  };
  return kInfo[static_cast<size_t>(kind)];
}

Attributes defaultAttributes(OpKind kind) {
  static constexpr std::array kMakers = {
#define DESPINA_OP(Name, spelling, family, operands, effect, Struct) +[] { return Attributes(Struct{}); },
#include "ir/ops.def"
  };
  return kMakers[static_cast<size_t>(kind)]();
}

Attributes attributesFor(OpKind kind, Attributes given) {
  if (given.is<NoAttributes>()) return defaultAttributes(kind);
  DESPINA_CHECK(given.hasSameStruct(defaultAttributes(kind)));
  return given;
}

bool isElementwise(OpKind kind) {
  const Family family = info(kind).family;
  return family == Family::Arithmetic || family == Family::Comparison || family == Family::Elementwise;
}

}  // namespace despina::ir

#include "ir/op.h"

#include <array>

namespace despina::ir {

const OpInfo& info(OpKind kind) {
  static constexpr std::array kInfo = {
#define DESPINA_OP(Name, spelling, family, operands, effect, attributes) \
  OpInfo{spelling, Family::family, operands, Effect::effect, attributes},
#include "ir/ops.def"
  };
  return kInfo[static_cast<size_t>(kind)];
}

bool isElementwise(OpKind kind) {
  const Family family = info(kind).family;
  return family == Family::Arithmetic || family == Family::Comparison || family == Family::Elementwise;
}

}  // namespace despina::ir

#include "ir/attributes.h"

#include <array>
#include <utility>

#include "support/check.h"
#include "support/format.h"

namespace despina::ir {

Attributes::Attributes(NoAttributes) {}
#define DESPINA_ATTRIBUTES(Struct, ...) \
  Attributes::Attributes(Struct fields) : fields_(std::move(fields)) {}
#include "ir/attributes.def"

Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;
bool Attributes::operator==(const Attributes&) const = default;

void Attributes::refuse(const Attributes& wanted) const {
  static constexpr std::array kNames = {
      "NoAttributes",
#define DESPINA_ATTRIBUTES(Struct, ...) #Struct,
#include "ir/attributes.def"
  };
  internalError(
      format("an operation with {} is asked for {}", kNames[fields_.index()], kNames[wanted.fields_.index()]));
}

}  // namespace despina::ir

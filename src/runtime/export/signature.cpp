#include "runtime/export/signature.h"

#include <algorithm>

#include "despina/error.h"
#include "frontend/frontend.h"
#include "support/format.h"

namespace despina::runtime {

void Signature::addItem(std::string_view item) {
  constexpr std::string_view kRestrict = ":restrict";
  const bool isRestricted = item.ends_with(kRestrict);
  const size_t first = facts.size();
  addValue(item.substr(0, item.size() - (isRestricted ? kRestrict.size() : 0)));
  bool hasPointer = false;
  for (size_t i = first; i < facts.size(); ++i) {
    if (types[i].indirection == 0) continue;
    hasPointer = true;
    facts[i].overlapGroup = isRestricted && overlapGroups_ < UINT8_MAX ? ++overlapGroups_ : 1;
  }
  if (isRestricted && !hasPointer) {
    throw Error("invalid-signature", format("'{}' in the signature: only a pointer can be :restrict", item));
  }
}

void Signature::addValue(std::string_view item) {
  ir::Facts promise;
  const size_t colon = item.find_first_of("'\"") == std::string_view::npos ? item.rfind(':') : std::string_view::npos;
  if (colon != std::string_view::npos) {
    const std::string_view hint = item.substr(colon + 1);
    if (hint != "1" && hint != "4" && hint != "8" && hint != "16") {
      throw Error("invalid-signature",
                  format("'{}' in the signature: a promise is :1, :4, :8 or :16, and then :restrict", item));
    }
    promise = {
        .divisor = static_cast<uint8_t>(std::stoi(std::string(hint))), .isOne = hint == "1", .isNonNegative = true};
  }
  arguments.push_back(frontend::parseArguments(item.substr(0, colon)).at(0));
  flatten(arguments.back(), promise);
}

void Signature::flatten(const Constant& argument, ir::Facts promise) {
  if (const auto* placeholder = std::get_if<Placeholder>(&argument.value)) {
    const KernelType& type = placeholder->type;
    if (type.indirection > 0) promise = {.divisor = std::max<uint8_t>(promise.divisor, byteSize(type.scalar))};
    add(type, type.indirection == 0 && isFloat(type.scalar) ? ir::Facts{} : promise);
  } else if (const auto* descriptor = std::get_if<DescriptorPlaceholder>(&argument.value)) {
    const size_t rank = descriptor->blockShape.size();
    const auto aligned = static_cast<uint8_t>(16 / byteSize(descriptor->dtype));
    add({descriptor->dtype, 1}, {.divisor = 16});
    for (size_t axis = 0; axis < rank; ++axis) add({DType::I32}, {.isNonNegative = true});
    for (size_t axis = 1; axis < rank; ++axis) add({DType::I64}, {.divisor = aligned, .isNonNegative = true});
    add({DType::I64}, {.isOne = true, .isNonNegative = true});
  } else if (const auto* sequence = std::get_if<Sequence>(&argument.value)) {
    for (const Constant& item : sequence->items) flatten(item, promise);
  }
}

void Signature::add(KernelType type, ir::Facts promise) {
  types.push_back(std::move(type));
  facts.push_back(promise);
}

std::vector<ir::Facts> Signature::withAnyIntegers() const {
  std::vector<ir::Facts> any = facts;
  for (size_t i = 0; i < any.size(); ++i)
    any[i].isExtreme = types[i].indirection == 0 && isInteger(types[i].scalar) && !any[i].isOne;
  return any;
}

Signature readSignature(const Kernel& kernel, std::string_view text) {
  Signature signature;
  for (const std::string_view item : frontend::splitList(text)) signature.addItem(item);
  const std::vector<Parameter>& parameters = kernel.parameters();
  signature.given = signature.arguments;
  const size_t given = signature.given.size();
  for (size_t i = given; i < parameters.size() && parameters[i].defaultValue; ++i) {
    signature.arguments.push_back(parameters[i].defaultValue.value_or(Constant{}));
  }
  if (signature.arguments.size() != parameters.size()) {
    throw Error("invalid-signature",
                format("the signature has {} items, but {}() takes {}: {}", given, kernel.name(), parameters.size(),
                       join(parameters, ", ", [](const Parameter& parameter) { return parameter.name; })));
  }
  for (size_t i = 0; i < given; ++i) {
    if (parameters[i].isConstexpr && std::holds_alternative<Placeholder>(signature.arguments[i].value)) {
      throw Error(
          "invalid-signature",
          format("'{}' is a tl.constexpr, so the signature must give its value, not a type", parameters[i].name));
    }
  }
  return signature;
}

}  // namespace despina::runtime

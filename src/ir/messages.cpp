#include "ir/messages.h"

#include <utility>

#include "ir/element.h"
#include "support/format.h"

namespace despina::ir {
namespace {

std::string showElement(DType type, uint64_t bits, bool hex) {
  if (hex || type == DType::Pointer) return format("0x{:0{}x}", bits, 2 * byteSize(type));
  if (isFloat(type)) return format("{:f}", decodeFloat(type, bits));
  return isSigned(type) ? format("{}", decodeInteger(type, bits)) : format("{}", bits);
}

}  // namespace

std::string PrintFormat::line(const ProgramId& program, int64_t position, uint64_t bits) const {
  return printedLine(program,
                     format("idx {} {}{}{}", showIndex(type.shape, position, true), text,
                            operand < 0 ? "" : format("(operand {}) ", operand), showElement(type.dtype, bits, hex)));
}

std::string printedLine(const ProgramId& program, std::string_view text) {
  return format("pid ({}) {}\n", join(program, ", "), text);
}

std::string showIndex(const Shape& shape, int64_t position, bool padded) {
  std::vector<std::string> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = format("{:{}}", position % shape[axis], padded ? format("{}", shape[axis] - 1).size() : 1);
  }
  return "(" + join(index, ", ") + ")";
}

Error assertionFailure(Diagnostic site, const ProgramId& program) {
  site.name = "assertion-failed";
  site.message = format("assertion failed in program ({}){}{}", join(program, ", "), site.message.empty() ? "" : ": ",
                        site.message);
  return Error(std::move(site));
}

Error interruption() { return {"interrupted", "the launch was interrupted"}; }

}  // namespace despina::ir

#include "gpu/thread/module.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "gpu/thread/pack.h"

namespace despina::gpu {

Operand Module::parameter(int index) {
  const DType type = fn_.dtype(fn_.block(ir::Function::body()).arguments[index]);
  const int bytes = byteSize(type);
  const Operand value =
      code.compute(bytes == 8 ? Kind::B64 : Kind::B32, inst::Read{inst::Read::Source::Parameter, index});
  return bytes >= 4 ? value : unpack(code, type, {&value, 1}, 1)[0];
}

ir::LocationId Module::locate(ir::LocationId location) {
  if (location == ir::kNowhere || !fn_.location(location).file) return code.location;
  return std::exchange(code.location, location);
}

std::string asIdentifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return name;
}

}  // namespace despina::gpu

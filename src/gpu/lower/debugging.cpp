#include "gpu/lower/debugging.h"

namespace despina::gpu {

using namespace ir;

void forEachPrintedElement(Role& role, const Op& op, const std::function<void(const PrintedElement&)>& show) {
  Code& code = role.code;
  auto trueSize = op.print().axes.begin();  // the sizes before padding, one operand after another
  for (int n = 0; n < op.operands.size(); ++n) {
    const Type& type = role.fn.type(op.operands[n]);
    const Tile tile = role.get(op.operands[n], role.layouts.of(op.operands[n]));
    const Shape shape(trueSize, trueSize + type.rank());
    trueSize += type.rank();
    for (int reg = 0; reg < tile.elements.size(); ++reg) {
      PrintedElement element{n, type.dtype, shape, {}, tile.elements[reg], role.threads.isFirstCopy(tile.layout)};
      for (int axis = 0; axis < type.rank(); ++axis) {
        element.coordinates.push_back(code.add(role.threads.coordinate(tile.layout, type.shape, axis),
                                               imm(coordinate(type.shape, axis, tile.layout.indexOf(reg)))));
        element.isShown = code.bitAnd(element.isShown, code.less(element.coordinates.back(), imm(shape[axis])));
      }
      show(element);
    }
  }
}

Operand assertionFails(Role& role, const Op& assertion) {
  Code& code = role.code;
  const Tile tile = role.get(assertion.condition(), role.layouts.of(assertion.condition()));
  Operand holds = truth(true);
  for (const Operand element : tile.elements) holds = code.bitAnd(holds, element);
  return code.bitAnd(code.invert(holds), role.threads.isFirstCopy(tile.layout));
}

}  // namespace despina::gpu

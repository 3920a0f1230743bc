#include "passes/bound_ids.h"

#include <array>

#include "analysis/spans.h"

namespace despina::passes {

void boundProgramIds(ir::Function& fn) {
  const Grid grid = analysis::largestSafeGrid(fn);
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    ir::Op& op = fn.op(id);
    if (op.kind != ir::OpKind::ProgramId) return;
    const int32_t limit = std::array{grid.x, grid.y, grid.z}[op.grid().axis];
    if (limit < INT32_MAX) op.attributes.as<ir::GridAttributes>().limit = limit;
  });
}

}  // namespace despina::passes

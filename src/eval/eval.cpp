#include "eval/eval.h"

#include <memory>

#include "eval/checker.h"

namespace despina::eval {

void run(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options) {
  const std::unique_ptr<Evaluator> evaluator = options.checks ? std::make_unique<Checker>(fn, arguments, grid, options)
                                               : options.isConfined
                                                   ? std::make_unique<BoundedEvaluator>(fn, arguments, grid, options)
                                                   : std::make_unique<Evaluator>(fn, arguments, grid, options);
  evaluator->require([&](const ir::Op& op) {
    return info(op.kind).effect != ir::Effect::None || op.kind == ir::OpKind::InlineAsm ||
           (options.checks && op.kind == ir::OpKind::Hint);
  });
  for (const Stop& stop : options.stops) {
    for (const ir::ValueId value : stop.values) evaluator->require(value);
  }
  for (int32_t z = 0; z < grid.z; ++z) {
    for (int32_t y = 0; y < grid.y; ++y) {
      for (int32_t x = 0; x < grid.x; ++x) evaluator->runProgram({x, y, z});
    }
  }
}

}  // namespace despina::eval

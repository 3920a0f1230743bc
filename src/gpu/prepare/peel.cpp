#include "gpu/prepare/peel.h"

#include <map>

#include "gpu/analysis/kernel.h"
#include "ir/control.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The assembler's time grows with the copy.
constexpr int kMostPeeledOps = 200;

/// Whether the operation is `counter * step == 0`, or `!=`, for a step that cannot wrap round to 0.
bool testsForFirstIteration(const AnalyzedKernel& kernel, const Op* op, ValueId counter) {
  if (!op || (op->kind != OpKind::Eq && op->kind != OpKind::Ne) || !isInteger(kernel.fn.dtype(op->lhs()))) return false;
  const analysis::Polynomial difference = kernel.integers.exact(op->lhs()) - kernel.integers.exact(op->rhs());
  return difference.terms().size() == 1 && difference.terms()[0].factors == Values{counter} &&
         kernel.integers.range(difference) != analysis::Range{};
}

/// The loop's tests for its first iteration, if it is worth peeling.
std::vector<OpId> findFirstIterationTests(const AnalyzedKernel& kernel, OpId loop) {
  const Function& fn = kernel.fn;
  std::vector<OpId> tests;
  int size = 0;
  bool isPlain = true;
  fn.walk(fn.op(loop).regions[0], [&](OpId id) {
    const Op& op = fn.op(id);
    ++size;
    isPlain &= !isLoop(op.kind) && op.kind != OpKind::Dot && op.kind != OpKind::InlineAsm;
    if (op.kind == OpKind::If && testsForFirstIteration(kernel, fn.definer(op.condition()), kernel.iterationOf(loop)))
      tests.push_back(fn.definerId(op.condition()));
  });
  return isPlain && size <= kMostPeeledOps ? tests : std::vector<OpId>();
}

/// Turns the loop into a branch on whether it runs at all.
void peel(Builder& before, Op& loop, const std::vector<OpId>& tests) {
  Function& fn = before.fn;
  const Block& body = fn.block(loop.regions[0]);
  const auto iterate = [&](Builder& out, const Values& arguments) {
    Cloner cloner(out);
    for (size_t i = 0; i < arguments.size(); ++i) cloner.map(body.arguments[i], arguments[i]);
    cloner.clone({body.ops.begin(), body.ops.end() - 1});
    Values next = fn.yielded(loop.regions[0]);
    for (ValueId& value : next) value = cloner[value];
    return next;
  };
  const ValueId count = loop.tripCount();
  const ValueId zero = before.integer(fn.type(count), 0);
  const ValueId one = before.integer(fn.type(count), 1);

  Builder taken = before.at(fn.addBlock());
  Values arguments = loop.operands;
  arguments[0] = zero;
  Values operands = iterate(taken, arguments);
  operands.insert(operands.begin(), taken.binary(OpKind::Sub, count, one));

  for (const OpId id : tests) {
    Op& test = fn.op(id);
    if (test.kind != OpKind::Constant)
      replace(test, OpKind::Constant, {}, ConstantAttributes{.bits = test.kind == OpKind::Ne ? 1U : 0U});
  }
  Builder inside = before.at(fn.addBlock());
  for (ValueId& argument : arguments) argument = fn.addArgument(inside.block, fn.type(argument));
  arguments[0] = inside.binary(OpKind::Add, arguments[0], one);
  inside.yield(iterate(inside, arguments));
  const OpId rest = taken.create(OpKind::For, operands, taken.typesOf(loop.results), loop.attributes, {inside.block});
  taken.yield(fn.op(rest).results);

  Builder skipped = before.at(fn.addBlock());
  skipped.yield({loop.operands.begin() + 1, loop.operands.end()});
  const ValueId runs = before.binary(OpKind::Lt, zero, count);
  replace(loop, OpKind::If, {runs}, {}, {taken.block, skipped.block});
}

}  // namespace

void peelFirstIterations(Function& fn) {
  std::map<OpId, std::vector<OpId>> tests;
  {
    const AnalyzedKernel kernel(fn);
    fn.walk(Function::body(), [&](OpId id) {
      if (fn.op(id).kind == OpKind::For) tests[id] = findFirstIterationTests(kernel, id);
    });
  }
  forEachOp(fn, [&](OpId id, Builder& out) {
    if (tests.contains(id) && !tests[id].empty()) peel(out, fn.op(id), tests[id]);
  });
}

}  // namespace despina::gpu

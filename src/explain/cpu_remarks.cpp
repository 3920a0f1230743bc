#include <bit>

#include "cpu/cpu.h"
#include "cpu/machine/arithmetic.h"
#include "cpu/machine/micro_kernel.h"
#include "cpu/machine/target.h"
#include "cpu/plan/fusion.h"
#include "explain/accesses.h"
#include "explain/remarks.h"
#include "support/format.h"

namespace despina::explain {

using namespace ir;

namespace {

Remark remarkOnAccess(const Function& fn, const analysis::Structure& structure, const Op& op,
                      const cpu::Target& target) {
  const std::string access = describeAccess(fn, structure, op);
  const Type& type = fn.type(op.value());
  if (type.elementCount() == 1) return {op.location, access};
  if (op.kind != OpKind::Load && op.kind != OpKind::Store) {
    return {op.location, access + ": one element at a time",
            "a processor has no atomics on vectors. Reduce the tile first, or give each program a part of its own"};
  }
  const int axis = cpu::contiguousAxis(fn, op);
  if (axis == cpu::kNoAxis) {
    return {op.location, access + ": each element by itself", adviseOnScatter(fn, structure, op)};
  }
  const int64_t lanes = std::min<int64_t>(target.lanes(), std::bit_floor<uint64_t>(type.shape[axis]));
  return {op.location, format("{}: contiguous along axis {}, in vectors of {} elements", access, axis, lanes)};
}

Remark remarkOnDot(const Function& fn, const Op& op, const cpu::Target& target) {
  const auto kernel = cpu::MicroKernel::choose(target, fn, op);
  std::string how;
  if (kernel.operands != fn.dtype(op.lhs())) how = format(", multiplying as {}", toString(kernel.operands));
  if (kernel.usesTiles) {
    how += ", on the matrix unit";
  } else if (kernel.group() > 1) {
    how += format(", {} products to a lane", kernel.group());
  }
  return {op.location,
          format("dot, {} by {}: a micro-kernel that keeps {} x {} sums in registers{}", toString(fn.type(op.lhs())),
                 toString(fn.type(op.rhs())), kernel.rows, kernel.width(), how)};
}

}  // namespace

Remarks remarkOnCpu(const Function& fn, const std::string& processor) {
  const auto target = cpu::Target::of({processor});
  const analysis::Structure structure(fn);
  Remarks remarks{{.text = format("code for {}, with {} vector registers of {} bits", target.processor,
                                  target.vectorRegisters, 8 * target.vectorBytes)}};
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    if (info(op.kind).family == Family::Memory) remarks.push_back(remarkOnAccess(fn, structure, op, target));
    if (op.kind == OpKind::Dot) remarks.push_back(remarkOnDot(fn, op, target));
    if (op.kind == OpKind::Math && !cpu::isInlined(fn, op) && !fn.type(op.result()).isScalar()) {
      remarks.push_back({op.location, format("`{}` calls the C library for each element", op.math().text),
                         "only the float32 functions of `tl` itself are vectorised. Write it with those, if you can"});
    }
  });
  return remarks;
}

}  // namespace despina::explain

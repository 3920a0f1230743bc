// Where both accept a kernel, and their results may differ.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "frontend/constant_operators.h"
#include "frontend/portability/bound_call.h"

namespace despina::frontend::portability {
namespace {

using ir::OpKind;

void warnOfNarrowSum(const BoundCall& call) {
  const DType dtype = dtypeOf(call.first());
  const bool isNarrow = dtype == DType::F16 || (dtype == DType::BF16 && call.callee.name == "sum");
  if (!isNarrow || !call["dtype"].isNone()) return;
  call.emit.warn("differs-from-triton",
                 format("Triton rounds each partial sum of {} to {}, where Despina keeps float32", call.name(),
                        spell(scalarType(dtype))),
                 "pass `dtype=tl.float32`");
}

void warnOfSoftmax(const BoundCall& call) {
  const int64_t axis = static_cast<int64_t>(call.emit.known(call["dim"]).real());
  if (axis == 0 || axis == -rankOf(call.first()) || isTrue(call.emit.known(call["keep_dims"]))) return;
  const Shape shape = typeOf(call.first()).shape;
  if (shape.size() == 2 && shape[0] != shape[1] && shape[0] != 1 && shape[1] != 1)
    refuse("this `tl.softmax` along a later axis", "pass `keep_dims=True`");
  call.emit.warn("differs-from-triton", "Triton broadcasts the sums of this `tl.softmax` along the wrong axis",
                 "pass `keep_dims=True`");
}

void warnOfLiteral(Emitter& emit, const Value& value, const Value& target) {
  const auto* literal = value.as<double>();
  const KernelType* type = target.as<Tensor>() ? &target.as<Tensor>()->type : target.as<KernelType>();
  if (!literal || !type || type->scalar != DType::F64 || dtypeOf(value) != DType::F32) return;
  if (std::isnan(*literal) || static_cast<float>(*literal) == *literal) return;
  emit.warn("differs-from-triton", format("Triton rounds {} to float32 on its way to float64", show(value)),
            format("write `tl.full((), {}, tl.float64)`", show(value)));
}

}  // namespace

void warnOfDifferences(const BoundCall& call) {
  const std::string& name = call.callee.qualifiedName;
  if (name == "language.sum" || name == "language.cumsum") warnOfNarrowSum(call);
  if (name == "language.softmax") warnOfSoftmax(call);
  if (name == "language.cast") warnOfLiteral(call.emit, call["input"], call["dtype"]);
  if (name == "language.store") warnOfLiteral(call.emit, call["value"], call["pointer"]);
}

/// Only rows are followed, and only through arithmetic: in a larger tile, an unset lane may meet no live one.
void warnOfUnsetLanes(Emitter& emit) {
  const ir::Function& fn = emit.fn();
  std::unordered_map<ir::ValueId, ir::OpId> culprits;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    if (emit.loadsWithoutOther.contains(id) && fn.shape(op.result()).size() == 1) culprits[op.result()] = id;
    const auto unset = std::ranges::find_if(op.operands, [&](ir::ValueId value) { return culprits.contains(value); });
    if (unset == op.operands.end()) return;
    const ir::OpId load = culprits.at(*unset);
    if (isElementwise(op.kind) && op.kind != OpKind::Select && op.kind != OpKind::And) culprits[op.result()] = load;
    if (op.kind != OpKind::Reduce && !(op.kind == OpKind::Store && fn.constantBits(op.mask()) == 1)) return;
    emit.builder.location = fn.op(load).location;
    emit.warn("differs-from-triton",
              format("the lanes that this load masks off are {}, and Triton does not promise that they are zero",
                     op.kind == OpKind::Store ? "stored" : "part of a reduction"),
              "pass `other=0`");
  });
}

}  // namespace despina::frontend::portability

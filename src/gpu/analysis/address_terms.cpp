#include "gpu/analysis/address_terms.h"

namespace despina::gpu {

using namespace ir;

AddressTerms AddressTerms::of(const AnalyzedKernel& kernel, OpId access) {
  const Function& fn = kernel.fn;
  AddressTerms sum{.loop = kernel.innermostLoop(access)};
  ValueId root = fn.op(access).pointer();
  while (sum.loop != kNoOp && !fn.type(root).isScalar()) {
    const Op* offset = fn.definer(root, OpKind::Offset);
    const Op* view = fn.definer(root, OpKind::View);
    if (offset && kernel.structure.isWithin(root, sum.loop)) {
      sum.terms.push_back({offset->rhs(), offset->scale()});
      root = offset->lhs();
    } else if (view && fn.type(view->source()).isScalar()) {
      root = view->source();
    } else {
      break;
    }
  }
  if (fn.type(root).isScalar()) {
    sum.base = root;
  } else {
    sum.terms.push_back({root});
  }
  return sum;
}

}  // namespace despina::gpu

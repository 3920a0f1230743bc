#include "gpu/analysis/tensor_cores.h"

namespace despina::gpu {

using namespace ir;

namespace {

bool suitsTensorCores(const Function& fn, const Op& dot) {
  const Type& a = fn.type(dot.lhs());
  const bool hasType = byteSize(a.dtype) == 1  ? a.dtype != DType::I1
                       : a.dtype == DType::F32 ? dot.attributes.precision == Precision::Tf32 || isTf32x3(fn, dot)
                                               : a.dtype == DType::F16 || a.dtype == DType::BF16;
  const DType sum = isFloat(a.dtype) || dot.isScaledDot() ? DType::F32 : DType::I32;
  return hasType && fn.dtype(dot.result()) == sum && a.shape.back() * byteSize(a.dtype) >= kDepthBytes;
}

}  // namespace

bool isTf32x3(const Function& fn, const Op& dot) {
  return fn.dtype(dot.lhs()) == DType::F32 && dot.attributes.precision == Precision::Tf32x3;
}

bool fitsMma(const Function& fn, const Op& dot) {
  const Shape& shape = fn.shape(dot.result());
  return suitsTensorCores(fn, dot) && shape[shape.size() - 2] >= kMmaRows && shape.back() >= kMmaColumns;
}

bool fitsWgmma(const Function& fn, const Op& dot, int rowAxis) {
  const Shape& shape = fn.shape(dot.result());
  return suitsTensorCores(fn, dot) && shape.size() == 2 && shape[rowAxis] >= kWgmmaRows && shape[1 - rowAxis] >= 16;
}

}  // namespace despina::gpu

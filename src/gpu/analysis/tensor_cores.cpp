#include "gpu/analysis/tensor_cores.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

bool suitsTensorCores(const Function& fn, const Op& dot) {
  const Type& a = fn.type(dot.lhs());
  const bool hasType = byteSize(a.dtype) == 1  ? a.dtype != DType::I1
                       : a.dtype == DType::F32 ? dot.precision() == Precision::Tf32 || isTf32x3(fn, dot)
                                               : a.dtype == DType::F16 || a.dtype == DType::BF16;
  const DType sum = isFloat(a.dtype) || dot.isScaledDot() ? DType::F32 : DType::I32;
  return hasType && fn.dtype(dot.result()) == sum && a.shape.back() * byteSize(a.dtype) >= kDepthBytes;
}

}  // namespace

bool isTf32x3(const Function& fn, const Op& dot) {
  return fn.dtype(dot.lhs()) == DType::F32 && dot.precision() == Precision::Tf32x3;
}

bool fitsMma(const Function& fn, const Op& dot) {
  const Shape& shape = fn.shape(dot.result());
  return suitsTensorCores(fn, dot) && shape[shape.size() - 2] >= kMmaRows && shape.back() >= kMmaColumns;
}

int mfmaElements(const Function& fn, const Op& dot) {
  const DType type = fn.dtype(dot.lhs());
  const DType sum = fn.dtype(dot.result());
  if (type == DType::F64) return sum == DType::F64 ? 1 : 0;
  if (type == DType::I8) return sum == DType::I32 ? 8 : 0;
  if (sum != DType::F32 || dot.isScaledDot()) return 0;
  if (type == DType::F32) return dot.precision() == Precision::Tf32 ? 2 : 1;
  if (isFnuz(type) && isFnuz(fn.dtype(dot.rhs()))) return 8;
  return type == DType::F16 || type == DType::BF16 ? 4 : 0;
}

bool fitsMfma(const Function& fn, const Op& dot) {
  const Shape& shape = fn.shape(dot.result());
  const int elements = mfmaElements(fn, dot);
  const int leastColumns = fn.dtype(dot.lhs()) == DType::F64 ? 16 : 4;  // as far as one lane's sums reach
  return elements > 0 && fn.shape(dot.lhs()).back() >= 4 * elements && shape.back() >= leastColumns &&
         std::max(shape[shape.size() - 2], shape.back()) >= 16;
}

bool fitsWgmma(const Function& fn, const Op& dot, int rowAxis) {
  const Shape& shape = fn.shape(dot.result());
  return suitsTensorCores(fn, dot) && shape.size() == 2 && shape[rowAxis] >= kWgmmaRows && shape[1 - rowAxis] >= 16;
}

bool suitsTcgen05(const Function& fn, const Op& dot) {
  const auto overflows = [&](int rowAxis) {
    return fitsWgmma(fn, dot, rowAxis) && tensorColumnsOf(fn.type(dot.result()), rowAxis) > kTensorMemoryColumns;
  };
  return isFloat(fn.dtype(dot.lhs())) && !overflows(0) && !overflows(1);
}

bool fitsScaledTcgen05(const Function& fn, const Op& dot, int rowAxis) {
  // The sums get half of tensor memory. Each operand's scales get a quarter, in which they stand four times.
  constexpr int kMostScales = kTensorMemoryColumns / 4 * kTensorMemoryLanes;
  const Type& sums = fn.type(dot.result());
  const int64_t runs = std::max<int64_t>(fn.shape(dot.lhsScales())[1], 4);
  return fitsWgmma(fn, dot, rowAxis) && sums.shape[rowAxis] >= kTensorMemoryLanes &&
         tensorColumnsOf(sums, rowAxis) <= kTensorMemoryColumns / 2 &&
         std::ranges::max(sums.shape) * runs <= kMostScales;
}

int64_t tensorColumnsOf(const Type& tile, int rowAxis) {
  const int64_t words = tile.shape[1 - rowAxis] * byteSize(tile.dtype) / 4;
  return std::max<int64_t>(tile.shape[rowAxis] / kTensorMemoryLanes, 1) * words;
}

}  // namespace despina::gpu

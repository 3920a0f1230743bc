#include "gpu/amd/mfma.h"

#include "gpu/amd/arithmetic.h"
#include "gpu/lower/dots.h"
#include "gpu/plan/mfma.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::amd {

using namespace ir;

namespace {

/// What follows the shape in the instruction's name, and in the intrinsic's. The right operand comes first.
std::pair<std::string, std::string> typeSuffixes(const MfmaShape& shape, DType left, DType right) {
  if (isFnuz(left)) {
    return {format("{}_{}", float8Name(right), float8Name(left)),
            format(".{}.{}", float8Name(right), float8Name(left))};
  }
  if (left == DType::I8) return {"i8", ".i8"};
  if (left == DType::BF16) return {"bf16", "bf16.1k"};
  if (left == DType::F32 && shape.elements > 1) return {"xf32", ".xf32"};
  return {format("f{}", bitWidth(left)), format("f{}", bitWidth(left))};
}

}  // namespace

Tile lowerMfma(Role& role, const Buffers& buffers, OpId dot) {
  Code& code = role.code;
  const DotPlan& plan = role.plan.dots.at(dot);
  const MfmaShape& shape = plan.mfma;
  Tile sum = role.get(role.fn.op(dot).accumulator(), plan.accumulator);
  Factor left(role, buffers, dot, plan.left);
  Factor right(role, buffers, dot, plan.right);

  const DType sumType = role.fn.dtype(role.fn.op(dot).result());
  const std::string sumName = format("{}{}", isFloat(sumType) ? 'f' : 'i', bitWidth(sumType));
  const std::string sizes = format("{0}x{0}x{1}", shape.size, shape.depth());
  const auto [suffix, llvmSuffix] = typeSuffixes(shape, left.dtype, right.dtype);
  role.threads.module.noteInstruction(dot, format("v_mfma_{}_{}_{}", sumName, sizes, suffix));
  using Vector = inst::Intrinsic::Vector;
  const Vector sums{sumType, shape.sums()};
  const Vector factor = byteSize(left.dtype) == 1 ? Vector{DType::I64} : Vector{left.dtype, shape.elements};
  // The last three would have lanes share their operands.
  const inst::Intrinsic mfma{format("llvm.amdgcn.mfma.{}.{}{}", sumName, sizes, llvmSuffix),
                             {sums, factor, factor, sums, {DType::I32}, {DType::I32}, {DType::I32}}};

  const auto addProduct = [&](int depth, int part, std::span<Operand> own, uint32_t index) {
    Operands inputs;
    for (const Factor* each : {&right, &left}) {
      const uint32_t start = each->indexOf(index, depth) ^ each->side.fragments.indexOf(part);
      std::ranges::copy(pack(code, each->dtype, each->fragment(start, shape.elements)), std::back_inserter(inputs));
    }
    inputs.insert(inputs.end(), own.begin(), own.end());
    inputs.insert(inputs.end(), 3, imm(0));
    for (Operand& each : own) each = code.fresh(each.kind);
    code.append({mfma, {own.begin(), own.end()}, inputs});
  };
  for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
    left.fetch(depth, plan.depthStep);
    right.fetch(depth, plan.depthStep);
    for (int part = 0; part < plan.depthStep / shape.groups(); part += shape.elements) {
      for (int reg = 0; reg < sum.elements.size(); reg += shape.sums())
        addProduct(depth, part, std::span(sum.elements).subspan(reg, shape.sums()), sum.layout.indexOf(reg));
    }
  }
  return sum;
}

}  // namespace despina::gpu::amd

#include "gpu/nvidia/mma.h"

#include "gpu/analysis/tensor_cores.h"
#include "gpu/lower/dots.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/plan/dots.h"
#include "gpu/thread/arithmetic.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

/// What an instruction takes of each element.
enum class Part : uint8_t { Whole, Tf32Leading, Tf32Rest };

/// The first `words` words of the fragment that starts at `index`.
Operands fragmentWords(Code& code, const Factor& factor, uint32_t index, int words, Part part) {
  Operands elements = factor.fragment(index, words * 4 / byteSize(factor.dtype));
  for (size_t i = 0; i < elements.size() && part != Part::Whole; ++i) {
    const Operand leading = code.bitAnd(elements[i], imm(kTf32Mask));
    elements[i] = part == Part::Tf32Leading ? leading : code.apply(Alu::Sub, DType::F32, {elements[i], leading});
  }
  return pack(code, factor.dtype, elements);
}

/// The block scales of one operand.
class Scales {
 public:
  Scales(Role& role, OpId dot, const DotPlan::Side& side, ValueId scales, const Layout& layout)
      : dtype(role.fn.dtype(scales)),
        runs(static_cast<int>(role.fn.shape(scales)[side.depthAxis])),
        code_(role.code),
        tile_(role.get(scales, layout)),
        fromResult_(resultToSide(role.fn.shape(role.fn.op(dot).result()), role.fn.shape(scales), side)) {}

  const DType dtype;
  const int runs;

  /// "%r, {byte, thread}": a word with the scales from `run` on, and where in it they are.
  Ptx select(uint32_t resultIndex, int run) const {
    const int first = tile_.layout.registerAt(fromResult_(resultIndex)) + run;
    const size_t count = std::min<size_t>(tile_.elements.size(), 4);
    const Operand word = pack(code_, dtype, {&tile_.elements[first - first % 4], count})[0];
    return Ptx("{}, {{}, 0}", code_.inRegister(word), first % 4);
  }

 private:
  Code& code_;
  Tile tile_;
  IndexMap fromResult_;
};

/// Writes the `mma.sync` instructions of one dot.
class MmaWriter {
 public:
  MmaWriter(Role& role, OpId dot, const Factor& left, const Factor& right)
      : code_(role.code), left_(left), right_(right), isDeep_(role.threads.module.target.hasDeepMma) {
    const Op& op = role.fn.op(dot);
    const DotPlan& plan = role.plan.dots.at(dot);
    if (op.isScaledDot()) {
      scales_.emplace_back(role, dot, plan.left, op.lhsScales(), plan.scales[0]);
      scales_.emplace_back(role, dot, plan.right, op.rhsScales(), plan.scales[1]);
    }
    opcode_ = op.isScaledDot() ? scaledOpcode() : plainOpcode(role.fn.dtype(op.result()));
    role.threads.module.noteInstruction(dot, opcode_);
  }

  /// Adds the products of the `kDepthBytes` from `depth` on.
  void addStep(int depth, Tile& sum, Part leftPart = Part::Whole, Part rightPart = Part::Whole) const {
    // Turing's instructions take half the depth. Its integer ones take half the rows, too.
    const size_t rightWords = isDeep_ ? 2 : 1;
    const size_t rowHalves = isDeep_ || isFloat(left_.dtype) ? 2 : 1;
    for (size_t first = 0; first < 2; first += rightWords) {
      for (int reg = 0; reg < sum.elements.size(); reg += 4) {
        const uint32_t index = sum.layout.indexOf(reg);
        const Operands a = fragmentWords(code_, left_, left_.indexOf(index, depth), 4, leftPart);
        const Operands b = fragmentWords(code_, right_, right_.indexOf(index, depth), 2, rightPart);
        for (size_t half = 0; half < 2; half += rowHalves) {
          add({&a[2 * first + half], rowHalves * rightWords}, {&b[first], rightWords},
              {&sum.elements[reg + 2 * half], 2 * rowHalves}, selectScales(index, depth));
        }
      }
    }
  }

 private:
  std::string plainOpcode(DType sumType) const {
    return format("mma.sync.aligned.m{}n8k{}.row.col.{}.{}.{}.{}", isDeep_ || isFloat(sumType) ? 16 : 8,
                  kDepthBytes / byteSize(left_.dtype) / (isDeep_ ? 1 : 2), suffixOf(sumType), operandType(left_.dtype),
                  operandType(right_.dtype), suffixOf(sumType));
  }

  std::string scaledOpcode() const {
    const bool isFp8 = isFloat(left_.dtype);
    return format("mma.sync.aligned.m16n8k{}.row.col.kind::{}.block_scale.scale_vec::{}X.f32.{}.{}.f32.{}",
                  isFp8 ? 32 : 64, isFp8 ? "mxf8f6f4" : "mxf4nvf4", scales_[0].runs * kDepthBytes / left_.depth(),
                  isFp8 ? suffixOf(left_.dtype) : "e2m1", isFp8 ? suffixOf(right_.dtype) : "e2m1",
                  isFloat(scales_[0].dtype) ? "ue4m3" : "ue8m0");
  }

  Ptx selectScales(uint32_t index, int depth) const {
    Ptx selected;
    for (const Scales& each : scales_)
      selected.append(Ptx(", {}", each.select(index, depth * each.runs / left_.depth())));
    return selected;
  }

  void add(std::span<const Operand> a, std::span<const Operand> b, std::span<Operand> sums, const Ptx& scales) const {
    const Operands result = freshWords(code_, 4 * static_cast<int>(sums.size()));
    const Ptx product("{} {}, {}, {}, {}{}", opcode_, result, code_.inRegisters(a), code_.inRegisters(b),
                      code_.inRegisters(sums), scales);
    code_.append(product.instruction(result));
    std::ranges::copy(result, sums.begin());
  }

  Code& code_;
  const Factor& left_;
  const Factor& right_;
  bool isDeep_;
  std::vector<Scales> scales_;
  std::string opcode_;
};

/// The small terms come first, and the accumulator last, since the tensor cores truncate their sums.
void addTf32x3(Module& module, const DotPlan& plan, const MmaWriter& mma, Factor& left, Factor& right, Tile& sum) {
  constexpr int kMostHeld = 32;
  Code& code = module.code;
  const bool holdsAll = plan.left.fragments.registerCount() + plan.right.fragments.registerCount() <= kMostHeld;
  const auto forEachStep = [&](const std::function<void(int)>& add) {
    for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
      for (Factor* factor : {&left, &right})
        holdsAll ? factor->fetch(0, left.depth()) : factor->fetch(depth, plan.depthStep);
      add(depth);
    }
  };
  Tile product{sum.layout, Operands(sum.elements.size(), imm(0))};
  forEachStep([&](int depth) {
    mma.addStep(depth, product, Part::Tf32Rest, Part::Tf32Leading);
    mma.addStep(depth, product, Part::Tf32Leading, Part::Tf32Rest);
  });
  // An infinite operand leaves NaN in its rest, which must not spoil the infinite product.
  for (Operand& each : product.elements)
    each = code.select(code.compare(Relation::Ordered, DType::F32, each, each), each, imm(0));
  forEachStep([&](int depth) { mma.addStep(depth, product, Part::Tf32Leading, Part::Tf32Leading); });
  for (size_t i = 0; i < sum.elements.size(); ++i)
    sum.elements[i] = applyArithmetic(module, OpKind::Add, DType::F32, {product.elements[i], sum.elements[i]});
}

}  // namespace

bool canHideCopies(const Role& role, OpId dot) {
  constexpr int kLeastInstructions = 32;
  const DotPlan& plan = role.plan.dots.at(dot);
  const int64_t steps = role.fn.shape(plan.left.value)[plan.left.depthAxis] / plan.depthStep;
  return plan.unit == Unit::Mma && !isTf32x3(role.fn, role.fn.op(dot)) &&
         steps * plan.accumulator.registerCount() / 4 >= kLeastInstructions;
}

Tile lowerMma(Role& role, const Buffers& buffers, OpId dot, const DeferredCopies& copies) {
  const DotPlan& plan = role.plan.dots.at(dot);
  Tile sum = role.get(role.fn.op(dot).accumulator(), plan.accumulator);
  Factor left(role, buffers, dot, plan.left);
  Factor right(role, buffers, dot, plan.right);
  const MmaWriter mma(role, dot, left, right);
  if (isTf32x3(role.fn, role.fn.op(dot))) {
    addTf32x3(role.threads.module, plan, mma, left, right, sum);
    return sum;
  }
  for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
    left.fetch(depth, plan.depthStep);
    right.fetch(depth, plan.depthStep);
    copies.issue(role.code, depth / plan.depthStep, left.depth() / plan.depthStep);
    mma.addStep(depth, sum);
  }
  return sum;
}

}  // namespace despina::gpu::nvidia

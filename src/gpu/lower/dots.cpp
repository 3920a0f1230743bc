#include "gpu/lower/dots.h"

#include <utility>
#include "gpu/analysis/tensor_cores.h"
#include "gpu/plan/dots.h"
#include "gpu/ptx/arithmetic.h"
#include "gpu/ptx/cast.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {

using namespace ir;

namespace {

std::string_view operandType(DType type) {
  return type == DType::F32 ? "tf32" : type == DType::I8 ? "s8" : type == DType::U8 ? "u8" : suffixOf(type);
}

/// What an instruction takes of each element.
enum class Part : uint8_t { Whole, Tf32Leading, Tf32Rest };

Panels panelsAsRead(const Role& role, const DotPlan::Side& side) {
  const Type& type = role.fn.type(side.value);
  return {type.shape, majorAxis(role.fn, role.plan, side).value_or(side.depthAxis), byteSize(type.dtype)};
}

/// One operand of a dot, wherever it is.
class Factor {
 public:
  Factor(Role& role, const Buffers& buffers, OpId dot, const DotPlan::Side& side)
      : dtype(role.fn.dtype(side.value)),
        role_(role),
        side_(side),
        shape_(role.fn.shape(side.value)),
        fromResult_(resultToSide(role.fn.shape(role.fn.op(dot).result()), shape_, side)),
        depthBits_(axisBits(shape_, side.depthAxis)) {
    if (side.buffer < 0) {
      registers_ = role.get(side.value, side.fragments);
    } else {
      shared_ = buffers.tile(side.buffer);
      shared_.offsets.bits = shared_.offsets(side.toBuffer.bits);
    }
  }

  const DType dtype;

  int depth() const { return 1 << depthBits_.size(); }
  uint32_t indexOf(uint32_t resultIndex, int depth) const {
    return fromResult_(resultIndex) ^ combine(depthBits_, depth);
  }

  /// Makes the `step` elements from `depth` on available in registers.
  void fetch(int depth, int step) {
    if (side_.buffer < 0 || std::exchange(fetched_, depth) == depth) return;
    const Layout slice = side_.fragments.without(span(Bits(depthBits_.begin() + log2(step), depthBits_.end())));
    registers_ = readShared(role_.threads, shared_, slice, combine(depthBits_, depth));
  }

  Operand element(uint32_t index) const { return registers_.at(index); }

  /// The first `words` words of the fragment that starts at `index`.
  Operands fragment(uint32_t index, int words, Part part = Part::Whole) const {
    Operands elements;
    for (int reg = 0; reg < words * 4 / byteSize(dtype); ++reg)
      elements.push_back(element(index ^ side_.fragments.indexOf(reg)));
    for (size_t i = 0; i < elements.size() && part != Part::Whole; ++i) {
      const Operand leading = role_.code.bitAnd(elements[i], imm(kTf32Mask));
      elements[i] =
          part == Part::Tf32Leading ? leading : role_.code.compute(Kind::B32, "sub.rn.f32", {elements[i], leading});
    }
    return pack(role_.code, dtype, elements);
  }

  bool isInRegisters() const { return side_.buffer < 0; }
  bool isTransposed() const { return majorAxis(role_.fn, role_.plan, side_) == side_.ownAxis; }

  /// The matrix descriptor for this warpgroup's part that starts at `index`.
  Operand descriptor(uint32_t index) const {
    Bits groups = panelsAsRead(role_, side_).plainOffsets()(side_.fragments.warps);
    std::fill_n(groups.begin(), log2(kWarpsPerGroup), 0);
    return matrixDescriptor(role_, side_, role_.code.add(shared_.base, role_.threads.spreadUniformly(groups)), index);
  }

 private:
  Role& role_;
  const DotPlan::Side& side_;
  const Shape& shape_;
  IndexMap fromResult_;
  Bits depthBits_;
  SharedTile shared_;
  Tile registers_;
  int fetched_ = -1;
};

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
  std::string select(uint32_t resultIndex, int run) const {
    const int first = tile_.layout.registerAt(fromResult_(resultIndex)) + run;
    const size_t count = std::min<size_t>(tile_.elements.size(), 4);
    const Operand word = pack(code_, dtype, {&tile_.elements[first - first % 4], count})[0];
    return format("{}, {{{}, 0}}", code_.inRegister(word), first % 4);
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
        const Operands a = left_.fragment(left_.indexOf(index, depth), 4, leftPart);
        const Operands b = right_.fragment(right_.indexOf(index, depth), 2, rightPart);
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

  std::string selectScales(uint32_t index, int depth) const {
    return join(scales_, "",
                [&](const Scales& each) { return ", " + each.select(index, depth * each.runs / left_.depth()); });
  }

  void add(std::span<const Operand> a, std::span<const Operand> b, std::span<Operand> sums,
           const std::string& scales) const {
    const Operands result = freshWords(code_, 4 * static_cast<int>(sums.size()));
    code_.define(result, format("{} {}, {}, {}, {}{}", opcode_, code_.vector(result), code_.vector(a), code_.vector(b),
                                code_.vector(sums), scales));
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
    each = code.select(code.compute(Kind::Pred, "setp.num.f32", {each, each}), each, imm(0));
  forEachStep([&](int depth) { mma.addStep(depth, product, Part::Tf32Leading, Part::Tf32Leading); });
  for (size_t i = 0; i < sum.elements.size(); ++i)
    sum.elements[i] = applyArithmetic(module, OpKind::Add, DType::F32, {product.elements[i], sum.elements[i]});
}

void addFmaStep(Module& module, DType sumType, const Factor& left, const Factor& right, int depth, Tile& sum) {
  for (int reg = 0; reg < sum.elements.size(); ++reg) {
    const auto widened = [&](const Factor& factor) {
      const Operand element = factor.element(factor.indexOf(sum.layout.indexOf(reg), depth));
      return cast(module.code, module.target, factor.dtype, sumType, {element})[0];
    };
    Operand& total = sum.elements[reg];
    if (isFloat(sumType)) {
      total = applyArithmetic(module, OpKind::Fma, sumType, {widened(left), widened(right), total});
    } else {
      const Operand product = applyArithmetic(module, OpKind::Mul, sumType, {widened(left), widened(right)});
      total = applyArithmetic(module, OpKind::Add, sumType, {total, product});
    }
  }
}

}  // namespace

Operand matrixDescriptor(Role& role, const DotPlan::Side& side, Operand base, uint32_t index) {
  Code& code = role.code;
  const Panels panels = panelsAsRead(role, side);
  // All fields count 16 bytes: the start, the distance between panels, that between groups of 8 rows; then a version,
  // and the swizzle.
  const int64_t panelStride =
      panels.innerAxis == side.ownAxis ? int64_t{panels.rowCount()} * panels.rowBytes() / 16 : 1;
  const int64_t version = role.plan.strategy.allowsTcgen05 ? 1 : 0;
  const int64_t swizzle = 8 - log2(panels.rowBytes());
  const Operand start = code.bitAnd(code.shift(base, -4), imm(0x3FFF));
  const Operands words{code.add(start, imm((panelStride << 16) + panels.plainOffsets()(index) / 16)),
                       imm(8 * panels.rowBytes() / 16 + (version << 14) + (swizzle << 30))};
  return unpack(code, DType::U64, words, 1)[0];
}

bool canHideCopies(const Role& role, OpId dot) {
  constexpr int kLeastInstructions = 32;
  const DotPlan& plan = role.plan.dots.at(dot);
  const int64_t steps = role.fn.shape(plan.left.value)[plan.left.depthAxis] / plan.depthStep;
  return plan.unit == Unit::Mma && !isTf32x3(role.fn, role.fn.op(dot)) &&
         steps * plan.accumulator.registerCount() / 4 >= kLeastInstructions;
}

Tile lowerDot(Role& role, const Buffers& buffers, OpId dot, const DeferredCopies& copies) {
  const DotPlan& plan = role.plan.dots.at(dot);
  const DType sumType = role.fn.dtype(role.fn.op(dot).result());
  Tile sum = role.get(role.fn.op(dot).accumulator(), plan.accumulator);
  Factor left(role, buffers, dot, plan.left);
  Factor right(role, buffers, dot, plan.right);
  std::optional<MmaWriter> mma;
  if (plan.unit == Unit::Mma) mma.emplace(role, dot, left, right);
  if (mma && isTf32x3(role.fn, role.fn.op(dot))) {
    addTf32x3(role.threads.module, plan, *mma, left, right, sum);
    return sum;
  }
  for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
    left.fetch(depth, plan.depthStep);
    right.fetch(depth, plan.depthStep);
    copies.issue(role.code, depth / plan.depthStep, left.depth() / plan.depthStep);
    if (mma) {
      mma->addStep(depth, sum);
      continue;
    }
    for (int i = 0; i < plan.depthStep; ++i) addFmaStep(role.threads.module, sumType, left, right, depth + i, sum);
  }
  return sum;
}

Tile issueWgmma(Role& role, const Buffers& buffers, OpId dot) {
  Code& code = role.code;
  const Op& op = role.fn.op(dot);
  const DotPlan& plan = role.plan.dots.at(dot);
  const Factor left(role, buffers, dot, plan.left);
  const Factor right(role, buffers, dot, plan.right);

  const bool startsAtZero = role.fn.constantBits(op.accumulator()) == 0;
  const auto inPlace = role.tileKernel.accumulators.find(dot);
  Tile sum = inPlace != role.tileKernel.accumulators.end()
                 ? role.get(inPlace->second, plan.accumulator)
                 : Tile{plan.accumulator, freshWords(code, 4 * plan.accumulator.registerCount())};
  if (!startsAtZero) {
    const Tile initial = role.get(op.accumulator(), plan.accumulator);
    for (size_t i = 0; i < sum.elements.size(); ++i) code.assign(sum.elements[i], initial.elements[i]);
  }

  const uint32_t columnBits = span(axisBits(role.fn.shape(op.result()), plan.right.ownAxis));
  const int columns = std::min(plan.accumulator.without(~columnBits).registerCount() * 4, role.registers.mostColumns());
  const size_t perInstruction = columns / 2;
  const std::string opcode =
      format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{}", columns, plan.depthStep,
             suffixOf(role.fn.dtype(op.result())), operandType(left.dtype), operandType(right.dtype));
  role.threads.module.noteInstruction(dot, opcode);
  std::string flags = isFloat(left.dtype) ? ", 1, 1" : "";
  if (byteSize(left.dtype) == 2) {
    flags += left.isInRegisters() ? "" : format(", {:d}", left.isTransposed());
    flags += format(", {:d}", right.isTransposed());
  }

  // All operands are made ready first: a register may not change between the fence and its instruction.
  std::vector<std::string> instructions;
  for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
    for (size_t reg = 0; reg < sum.elements.size(); reg += perInstruction) {
      const uint32_t index = sum.layout.indexOf(static_cast<int>(reg));
      const uint32_t leftIndex = left.indexOf(index, depth);
      instructions.push_back(format(
          "{} {}, {}, {}, {}{}", opcode, code.vector({&sum.elements[reg], perInstruction}),
          left.isInRegisters() ? code.vector(left.fragment(leftIndex, 4)) : toString(left.descriptor(leftIndex)),
          right.descriptor(right.indexOf(index, depth)), code.inRegister(truth(depth > 0 || !startsAtZero)), flags));
    }
  }
  code.emit("wgmma.fence.sync.aligned");
  for (const std::string& instruction : instructions) code.emit("{}", instruction);
  code.emit("wgmma.commit_group.sync.aligned");
  code.clobber(sum.elements);
  return sum;
}

}  // namespace despina::gpu

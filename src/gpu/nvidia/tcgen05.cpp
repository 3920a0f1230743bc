#include "gpu/nvidia/tcgen05.h"

#include <algorithm>

#include "gpu/analysis/tensor_cores.h"
#include "gpu/nvidia/rings.h"
#include "gpu/nvidia/wgmma.h"
#include "gpu/plan/dots.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

constexpr int kMostColumnsOfDot = 256;

/// How one `tcgen05.ld` or `tcgen05.st` covers a part of a buffer.
struct TensorTransfer {
  /// Its shape and its number of repeats.
  std::string suffix;
  /// The buffer's, with the instruction's registers first.
  Layout layout;
  int elements = 0;
  int elementsPerWord = 0;

  explicit TensorTransfer(const TensorBuffer& buffer) {
    // The registers must lie side by side, which is harder to arrange for many.
    constexpr size_t kMostWords = 32;
    constexpr uint32_t kLowerRows = 8U << TensorBuffer::kLaneShift;
    const Bits& registers = buffer.layout.registers;
    const Bits addresses = buffer.addresses(registers);
    // What the registers of one repeat add to the address, and how many columns that spans.
    const bool isSums = buffer.use == TensorBuffer::Use::Sums;
    const bool isScales = buffer.use == TensorBuffer::Use::Scales;
    Bits steps = isSums ? Bits{1, kLowerRows} : isScales ? Bits{} : Bits{kLowerRows};
    const uint32_t width = isSums ? 8 : isScales ? 1 : 4;
    uint32_t repeats = 1;
    for (; position(addresses, width * repeats) >= 0 && (size_t{1} << steps.size()) < kMostWords; repeats *= 2)
      steps.push_back(width * repeats);

    Bits first;
    std::ranges::copy_if(registers, std::back_inserter(first),
                         [&](uint32_t bit) { return buffer.addresses(bit) == 0; });
    elementsPerWord = 1 << first.size();
    for (const uint32_t step : steps) first.push_back(registers[position(addresses, step)]);
    suffix = format("sync.aligned.{}x{}b.x{}.b32", isScales ? 32 : 16, 32 * width, repeats);
    layout = buffer.layout.leading(first);
    elements = 1 << first.size();
  }
};

/// How many block scales of each line one instruction takes.
int scalesPerStep(const Function& fn, const Op& op) {
  return static_cast<int>(fn.shape(op.lhsScales())[1] * kDepthBytes / fn.shape(op.lhs())[1]);
}

std::string tcgen05Opcode(const Function& fn, const Op& op) {
  const std::string stem = "tcgen05.mma.cta_group::1.kind::";
  const int bytes = byteSize(fn.dtype(op.lhs()));
  if (!op.isScaledDot()) return stem + (bytes == 4 ? "tf32" : bytes == 2 ? "f16" : "f8f6f4");
  const int scales = scalesPerStep(fn, op);
  return format("{}{}.block_scale.scale_vec::{}X", stem,
                scales == 1   ? "mxf8f6f4"
                : scales == 2 ? "mxf4"
                              : "mxf4nvf4",
                scales);
}

int instructionRows(const Function& fn, const DotPlan& dot) {
  return std::min<int>(fn.shape(dot.left.value)[dot.left.ownAxis], kTensorMemoryLanes);
}

int instructionColumns(const Function& fn, const DotPlan& dot) {
  return std::min<int>(fn.shape(dot.right.value)[dot.right.ownAxis], kMostColumnsOfDot);
}

/// The instruction descriptor. With block scales, `run` is the number of the first that the instruction takes.
uint32_t describeInstruction(const Role& role, const Op& op, const DotPlan& dot, uint32_t run) {
  const Function& fn = role.fn;
  uint32_t bits = instructionColumns(fn, dot) / 8 << 17 | instructionRows(fn, dot) / 16 << 24;
  for (const int which : {0, 1}) {
    const DotPlan::Side& side = which == 0 ? dot.left : dot.right;
    const DType type = fn.dtype(side.value);
    // Each kind of instruction numbers its own types. A byte is two e2m1 numbers.
    const uint32_t code = type == DType::F32 ? 2 : type == DType::F16 || type == DType::F8E4M3 ? 0 : 1;
    const bool isTransposed = side.buffer >= 0 && majorAxis(fn, role.plan, side) == side.ownAxis;
    bits |= code << (7 + 3 * which) | (isTransposed ? 1U : 0U) << (15 + which);
  }
  constexpr uint32_t kFloatSums = 1 << 4;
  constexpr uint32_t kPowersOfTwo = 1 << 23;
  if (!op.isScaledDot()) return bits | kFloatSums;
  return bits | run % 4 << 4 | run % 4 << 29 | (isFloat(fn.dtype(op.lhsScales())) ? 0 : kPowersOfTwo);
}

}  // namespace

TensorMemory::TensorMemory(Role& role, const Buffers& buffers)
    : role_(role), buffers_(buffers), code_(role.code), threads_(role.threads), tile_(role.tileKernel) {
  if (!isUsed()) return;
  const Operand start = threads_.address(tile_.shared.tensorMemoryStart);
  inFirstWarp([&] {
    emit(code_, "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{}], {}", start, tile_.tensorMemory.columns);
    // Until then no other block starts on this multiprocessor.
    emit(code_, "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned");
    const Operand leader = elect(code_);
    for (int dot = 0; dot < kMostDotsInFlight; ++dot)
      emitIf(code_, leader, "mbarrier.init.shared::cta.b64 [{}], 1", barrierOf(imm(dot)));
    emit(code_, "fence.proxy.async.shared::cta");
  });
  emit(code_, "tcgen05.fence::before_thread_sync");
  threads_.barrier();
  emit(code_, "tcgen05.fence::after_thread_sync");
  const Operand loaded = code_.fresh(Kind::B32);
  code_.append({inst::Load{Space::Shared, 4}, {loaded}, {start}});
  base_ = shuffle(code_, loaded, imm(0));  // so that the assembler keeps it in a uniform register
  for (const TensorBuffer& buffer : tile_.plan.tensorMemory.buffers)
    bases_.push_back(buffer.slots == 1 ? base_ : code_.variable(base_));
  issued_ = code_.variable(imm(0));
  awaited_ = code_.variable(imm(0));
}

void TensorMemory::finish() {
  if (!isUsed()) return;
  threads_.barrier();
  inFirstWarp([&] {
    emit(code_, "tcgen05.fence::after_thread_sync");
    emit(code_, "tcgen05.dealloc.cta_group::1.sync.aligned.b32 {}, {}", base_, tile_.tensorMemory.columns);
  });
}

bool TensorMemory::isUsed() const { return &role_.program == &tile_.consumer && tile_.plan.usesTcgen05(); }

void TensorMemory::inFirstWarp(const Code::Body& body) { code_.when(code_.equal(threads_.warp(), imm(0)), body); }

Address TensorMemory::address(int buffer, uint32_t index) {
  const uint32_t offset = tile_.plan.tensorMemory.buffers[buffer].addresses(index);
  return {bases_[buffer], tile_.tensorMemory.buffers[buffer].begin + offset};
}

Address TensorMemory::warpsAddress(int buffer, uint32_t index) {
  const TensorBuffer& place = tile_.plan.tensorMemory.buffers[buffer];
  Bits warps = place.addresses(place.layout.warps);
  // Each warp of a group has its own quarter of the lanes, even for a tile that they all hold.
  for (int i = 0; i < log2(kWarpsPerGroup); ++i) warps[i] = kWarpSize << i << TensorBuffer::kLaneShift;
  const Operand own = code_.add(bases_[buffer], threads_.spreadUniformly(warps));
  return {own, tile_.tensorMemory.buffers[buffer].begin + place.addresses(index)};
}

Operand TensorMemory::barrierOf(Operand dot) {
  const Operand slot = code_.bitAnd(dot, imm(kMostDotsInFlight - 1));
  return code_.add(threads_.address(tile_.shared.dotBarriers), code_.mul(slot, imm(SharedMemoryMap::kMbarrierBytes)));
}

void TensorMemory::load(ValueId value, int buffer) {
  const TensorBuffer& place = tile_.plan.tensorMemory.buffers[buffer];
  const TensorTransfer transfer(place);
  Tile tile{transfer.layout};
  emit(code_, "tcgen05.fence::after_thread_sync");
  for (int reg = 0; reg < transfer.layout.registerCount(); reg += transfer.elements) {
    const Operands words = freshWords(code_, 4 * transfer.elements);
    const Address from = warpsAddress(buffer, transfer.layout.indexOf(reg));
    code_.append(Ptx("tcgen05.ld.{} {}, {}", transfer.suffix, words, from).instruction(words));
    tile.elements.insert(tile.elements.end(), words.begin(), words.end());
  }
  emit(code_, "tcgen05.wait::ld.sync.aligned");
  emit(code_, "tcgen05.fence::before_thread_sync");
  role_.bind(value, partOf(tile, place.layout));
}

void TensorMemory::store(ValueId value, int buffer) {
  const TensorBuffer& place = tile_.plan.tensorMemory.buffers[buffer];
  const TensorTransfer transfer(place);
  const Tile tile = role_.get(value, transfer.layout);
  // Of the warpgroups that hold the same elements, the first stores them.
  Bits copies(place.layout.warps.size());
  for (size_t i = log2(kWarpsPerGroup); i < copies.size(); ++i) copies[i] = place.layout.warps[i] == 0 ? 1U << i : 0;
  code_.when(code_.equal(threads_.spreadUniformly(copies), imm(0)), [&] {
    emit(code_, "tcgen05.fence::after_thread_sync");
    for (int reg = 0; reg < transfer.layout.registerCount(); reg += transfer.elements) {
      Operands words;
      for (int i = reg; i < reg + transfer.elements; i += transfer.elementsPerWord)
        words.push_back(
            pack(code_, role_.fn.dtype(value), std::span(tile.elements).subspan(i, transfer.elementsPerWord))[0]);
      emit(code_, "tcgen05.st.{} {}, {}", transfer.suffix, warpsAddress(buffer, transfer.layout.indexOf(reg)),
           code_.inRegisters(words));
    }
    emit(code_, "tcgen05.wait::st.sync.aligned");
    emit(code_, "tcgen05.fence::before_thread_sync");
  });
}

Ptx TensorMemory::product(const Op& op, const DotPlan& dot, int row, int column, int depth) {
  const Function& fn = role_.fn;
  const auto locate = [&](int operand, const DotPlan::Side& side, int own, int other) {
    const Shape& shape = fn.shape(op.operands[operand]);
    const uint32_t index =
        combine(axisBits(shape, side.ownAxis), own) ^ combine(axisBits(shape, side.depthAxis), other);
    if (dot.tensorBuffers[operand] >= 0) return Ptx("{}", address(dot.tensorBuffers[operand], index));
    return Ptx("{}", matrixDescriptor(role_, side, buffers_.tile(side.buffer).base, index));
  };
  const int run = op.isScaledDot() ? depth / dot.depthStep * scalesPerStep(fn, op) : 0;
  const Ptx sums = locate(2, dot.left, row, column);
  const Ptx a = locate(DotPlan::operandOf(dot.left), dot.left, row, depth);
  const Ptx b = locate(DotPlan::operandOf(dot.right), dot.right, column, depth);
  const Operand description = code_.inRegister(imm(describeInstruction(role_, op, dot, run)));
  Ptx scales;
  if (op.isScaledDot()) {
    scales = Ptx(", {}, {}", locate(DotPlan::scalesOf(dot.left), dot.left, row, run),
                 locate(DotPlan::scalesOf(dot.right), dot.right, column, run));
  }
  const Operand accumulates = code_.inRegister(truth(depth > 0 || fn.constantBits(op.accumulator()) != 0));
  return Ptx("{} {}, {}, {}, {}{}, {}", tcgen05Opcode(fn, op), sums, a, b, description, scales, accumulates);
}

void TensorMemory::issueDot(OpId id) {
  const Function& fn = role_.fn;
  const Op& op = fn.op(id);
  const DotPlan& dot = role_.plan.dots.at(id);
  const Shape& shape = fn.shape(op.result());
  threads_.module.noteInstruction(id, tcgen05Opcode(fn, op));
  threads_.barrier();
  inFirstWarp([&] {
    emit(code_, "tcgen05.fence::after_thread_sync");
    const Operand leader = elect(code_);
    for (int depth = 0; depth < fn.shape(op.lhs())[1]; depth += dot.depthStep) {
      for (int row = 0; row < shape[dot.left.ownAxis]; row += instructionRows(fn, dot)) {
        for (int column = 0; column < shape[dot.right.ownAxis]; column += instructionColumns(fn, dot))
          emitIf(code_, leader, "{}", product(op, dot, row, column, depth));
      }
    }
    emitIf(code_, leader, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [{}]",
           barrierOf(issued_));
  });
  code_.assign(issued_, code_.add(issued_, imm(1)));
  for (const int buffer : dot.tensorBuffers) {
    if (buffer < 0 || bases_[buffer] == base_) continue;
    const Operand second = code_.add(base_, imm(role_.plan.tensorMemory.buffers[buffer].slotColumns()));
    code_.assign(bases_[buffer], code_.select(code_.equal(bases_[buffer], base_), second, base_));
  }
}

void TensorMemory::awaitDots(int pending) {
  const auto hasMore = [&] { return code_.less(imm(pending), code_.sub(issued_, awaited_)); };
  code_.when(hasMore(), [&] {
    code_.repeat([&] {
      waitForPhase(code_, barrierOf(awaited_), code_.bitAnd(code_.shift(awaited_, -log2(kMostDotsInFlight)), imm(1)));
      code_.assign(awaited_, code_.add(awaited_, imm(1)));
      return hasMore();
    });
  });
}

}  // namespace despina::gpu::nvidia

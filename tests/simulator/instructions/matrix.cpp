// Tensor-core instructions. In every fragment, a lane's quad (lane / 4) picks a row of A or a column of B, and its
// place in the quad picks a register's worth of the other axis.

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "block.h"
#include "fault.h"
#include "matrix_operands.h"

namespace sim {
namespace {

constexpr int kMaxDepth = 64;

/// A row of A or a column of B. Doubles hold every input type, and the integer sums, exactly.
using Line = std::array<double, kMaxDepth>;

struct Shape {
  int m = 0;
  int n = 0;
  int k = 0;
};

Shape takeShape(Decoder& d) {
  Shape shape;
  const std::string text(d.takePrefixed("m").value_or(""));
  if (std::sscanf(text.c_str(), "%dn%dk%d", &shape.m, &shape.n, &shape.k) != 3 || shape.k > kMaxDepth) {
    fail("unknown instruction: the shape is not simulated");
  }
  return shape;
}

int elementsPerRegister(Type type) { return std::max(1, 32 / type.bits); }

void checkRegisterCount(const std::vector<Slot>& slots, int elements, Type type) {
  const size_t expected = elements / 32 / elementsPerRegister(type);
  if (slots.size() != expected) fail("a fragment has %zu registers where its shape needs %zu", slots.size(), expected);
}

/// `lines` is 8 or 16. Registers step first over the halves of the lines, then along the depth.
std::vector<Line> readFragment(Warp& warp, const std::vector<Slot>& slots, int lines, Type type) {
  std::vector<Line> matrix(lines);
  const int packed = elementsPerRegister(type);
  const int halves = lines / 8;
  for (int r = 0; r < slots.size(); ++r) {
    for (int lane = 0; lane < 32; ++lane) {
      double* elements = &matrix[(lane / 4) + (8 * (r % halves))][((r / halves * 4) + (lane % 4)) * packed];
      for (int i = 0; i < packed; ++i) elements[i] = decodeElement(warp[slots[r]][lane] >> (i * type.bits), type);
    }
  }
  return matrix;
}

/// The accumulating half of a matrix product.
struct Accumulator {
  Type type;
  std::vector<Slot> targets;
  std::vector<Slot> sources;
  int depth;
  bool saturates;

  uint64_t encode(double sum) const {
    if (type.isFloat()) return encodeFloat(sum, type.kind);
    return static_cast<uint32_t>(static_cast<int64_t>(saturates ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum));
  }

  void add(Warp& warp, const std::vector<Line>& a, const std::vector<Line>& b, double sign, bool keepsOld) const {
    const int packed = elementsPerRegister(type);
    std::vector<uint64_t> results(targets.size());
    for (int lane = 0; lane < 32; ++lane) {
      std::fill(results.begin(), results.end(), 0);
      for (int element = 0; element < targets.size() * packed; ++element) {
        const Line& row = a[(lane / 4) + (8 * (element / 2 % 2))];
        const Line& column = b[(8 * (element / 4)) + (2 * (lane % 4)) + (element % 2)];
        const int shift = element % packed * type.bits;
        double sum = 0;
        for (int k = 0; k < depth; ++k) sum += row[k] * column[k];
        const double old = keepsOld ? decodeElement(warp[sources[element / packed]][lane] >> shift, type) : 0;
        results[element / packed] |= encode((sign * sum) + old) << shift;
      }
      for (size_t r = 0; r < targets.size(); ++r) warp[targets[r]][lane] = results[r];
    }
  }
};

/// The block scales of one operand of `mma`. Each quad gives those of its own lines, from the lanes that `thread`
/// picks.
struct BlockScales {
  int count = 0;  ///< for each line; 0 if there are none
  bool isE4M3 = false;
  Slot data = 0;
  std::vector<Slot> selectors;  ///< the first byte, and `thread`

  static BlockScales take(Decoder& d) {
    if (!d.take("block_scale")) return {};
    const int kind = d.takeOneOf({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
    const int count = 1 << std::max(d.takeOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"}), 0);
    const bool isE4M3 = d.takeOneOf({"ue8m0", "ue4m3"}) == 1;
    if (kind < 0 || count != (kind == 0 ? 1 : kind == 2 && isE4M3 ? 4 : 2) || isE4M3 != (count == 4))
      fail("unknown instruction: these block scales do not exist");
    return {count, isE4M3};
  }

  BlockScales at(Decoder& d, size_t operand) const {
    return count == 0 ? *this : BlockScales{count, isE4M3, d.source(operand), d.sources(d.operand(operand + 1))};
  }

  std::vector<Line> apply(Warp& warp, std::vector<Line> matrix, int depth) const {
    if (count == 0) return matrix;
    const size_t halves = matrix.size() / 8;
    const uint64_t byte = lowBits(warp[selectors.at(0)][0], 16);
    const uint64_t thread = lowBits(warp[selectors.at(1)][0], 16) * halves;
    if (byte > 3 || byte % count != 0 || thread > 3) fail("no such selector of block scales");
    for (size_t line = 0; line < matrix.size(); ++line) {
      const uint64_t word = warp[data][(line % 8 * 4) + thread + (line / 8)];
      for (int k = 0; k < depth; ++k)
        matrix[line][k] *= decodeScale(word >> (8 * (byte + (k * count / depth))), isE4M3);
    }
    return matrix;
  }
};

Action mma(Decoder& d) {
  d.ignore({"sync", "aligned", "row", "col", "rn"});
  const BlockScales scales = BlockScales::take(d);
  const auto takeOperandType = [&] { return scales.count > 1 && d.take("e2m1") ? kE2M1 : d.takeType(); };
  const Shape shape = takeShape(d);
  const Accumulator accumulator{d.takeType(), d.targets(d.operand(0)), d.sources(d.operand(3)), shape.k,
                                d.take("satfinite")};
  const Type aType = takeOperandType();
  const Type bType = takeOperandType();
  if (d.takeType().kind != accumulator.type.kind) fail("the two accumulator types must agree");
  const std::vector<Slot> a = d.sources(d.operand(1));
  const std::vector<Slot> b = d.sources(d.operand(2));
  checkRegisterCount(a, shape.m * shape.k, aType);
  checkRegisterCount(b, shape.n * shape.k, bType);
  checkRegisterCount(accumulator.targets, shape.m * shape.n, accumulator.type);
  checkRegisterCount(accumulator.sources, shape.m * shape.n, accumulator.type);
  return [=, aScales = scales.at(d, 4), bScales = scales.at(d, 6)](Warp& warp, Mask active) {
    if (!convergeWhole(warp, active)) return;
    accumulator.add(warp, aScales.apply(warp, readFragment(warp, a, shape.m, aType), shape.k),
                    bScales.apply(warp, readFragment(warp, b, shape.n, bType), shape.k), 1, true);
  };
}

struct SharedOperand {
  Slot descriptor;
  Type type;
  bool transposed;

  std::vector<Line> read(Warp& warp, int firstLine, int lines, int depth, std::vector<SharedSpan>& spans) const {
    const uint64_t* bits = warp[descriptor];
    if (std::count(bits, bits + 32, bits[0]) != 32) fail("the lanes disagree on a matrix descriptor");
    const Descriptor layout(bits[0]);
    const int size = type.bytes();
    const int perPiece = 16 / size;
    std::vector<Line> matrix(lines);
    for (int line = 0; line < lines; line += transposed ? perPiece : 1) {
      for (int k = 0; k < depth; k += transposed ? 1 : perPiece) {
        const uint32_t address = transposed ? layout.address(k, (firstLine + line) * size, true)
                                            : layout.address(firstLine + line, k * size, false);
        warp.block.shared.startRead(address, 16, warp.access(), warp.history);
        spans.push_back({address, 16, warp.line()});
        const std::byte* piece = warp.block.shared.bytes(address, 16);
        for (int i = 0; i < perPiece; ++i, piece += size) {
          uint64_t element = 0;
          std::memcpy(&element, piece, size);
          (transposed ? matrix[line + i][k] : matrix[line][k + i]) = decodeElement(element, type);
        }
      }
    }
    return matrix;
  }
};

/// Each warp computes its 16 rows at once. Nobody can tell, since touching the operands before the wait is a fault.
Action wgmmaAsync(Decoder& d) {
  d.instruction().inFlight = Instruction::InFlight::Chains;
  const Shape shape = takeShape(d);
  const std::vector<Slot> registers = d.targets(d.operand(0));
  const Accumulator accumulator{d.takeType(), registers, registers, shape.k, d.take("satfinite")};
  const bool aInRegisters = d.operand(1).form == Operand::Form::List;
  const std::vector<Slot> aSlots = d.sources(d.operand(1));
  const size_t count = d.operandCount();
  const SharedOperand a{aSlots[0], d.takeType(), !aInRegisters && count > 6 && d.immediate(6) != 0};
  const SharedOperand b{d.source(2), d.takeType(), count > 6 && d.immediate(count - 1) != 0};
  const double sign = count > 4 && d.immediate(4) != d.immediate(5) ? -1 : 1;
  if (shape.m != 64 || shape.n % 8 != 0 || shape.n > 256 || shape.k * a.type.bytes() != 32) fail("no such wgmma shape");
  if ((a.transposed || b.transposed) && a.type.bits != 16) fail("only 16-bit operands can be transposed");
  checkRegisterCount(registers, 16 * shape.n, accumulator.type);
  if (aInRegisters) checkRegisterCount(aSlots, 16 * shape.k, a.type);

  return [=, keepsOld = d.source(3), keepsIf = d.operand(3).negated ? 0 : 1](Warp& warp, Mask active) {
    if (!convergeWhole(warp, active)) return;
    std::vector<SharedSpan> spans;
    const auto rows =
        aInRegisters ? readFragment(warp, aSlots, 16, a.type) : a.read(warp, 16 * (warp.index % 4), 16, shape.k, spans);
    accumulator.add(warp, rows, b.read(warp, 0, shape.n, shape.k, spans), sign, (warp[keepsOld][0] & 1) == keepsIf);

    warp.wgmmas.issue(std::move(spans));
    const uint32_t number = warp.wgmmas.issued();
    warp.wgmmaUses.resize(warp.block.launch.program.syntax.registerCount);
    for (const Slot slot : registers) warp.wgmmaUses[slot] = {number, true};
    if (!aInRegisters) return;
    for (const Slot slot : aSlots) warp.wgmmaUses[slot] = {number, false};
  };
}

/// The operations belong to the whole warpgroup: once one warp has waited, no warp's part still reads shared memory.
void finishWgmmas(Block& block, int warpgroup, size_t groupsLeft) {
  const uint8_t agent = block.warpgroupAgent(warpgroup);
  for (int index = 4 * warpgroup; index < 4 * (warpgroup + 1); ++index) {
    Warp& warp = block.warps[index];
    const uint32_t epoch = ++warp.history.seen[agent];
    warp.wgmmas.finishUpTo(warp.wgmmas.issuedBefore(groupsLeft), [&](const std::vector<SharedSpan>& spans) {
      for (const SharedSpan& span : spans) block.shared.finishRead(span.address, span.size, {epoch, span.line, agent});
    });
    warp.barrierState = BarrierState::Released;
  }
  block.noteProgress();
}

Action wgmma(Decoder& d) {
  d.ignore({"sync", "aligned"});
  if (d.take("mma_async")) return wgmmaAsync(d);
  if (d.take("wait_group")) {
    return [groupsLeft = d.immediate(0)](Warp& warp, Mask active) {
      if (!convergeWhole(warp, active)) return;
      if (warp.barrierState == BarrierState::None) {
        warp.barrierState = BarrierState::Waiting;
        const int group = warp.index / 4;
        if (++warp.block.wgmmaWaits[group] % 4 == 0) finishWgmmas(warp.block, group, groupsLeft);
      }
      warp.stallUntilReleased();
    };
  }
  return [commits = d.takeOneOf({"commit_group", "fence"}) == 0](Warp& warp, Mask active) {
    if (convergeWhole(warp, active) && commits) warp.wgmmas.commit();
  };
}

using Core = std::array<std::array<uint16_t, 8>, 8>;

/// The half of a lane's register, within an 8 by 8 matrix.
uint16_t& halfOf(Core& core, int lane, int half, bool transposed) {
  const int column = (2 * (lane % 4)) + half;
  return transposed ? core[column][lane / 4] : core[lane / 4][column];
}

Core coreFrom(const uint64_t* lanes, bool transposed) {
  Core core;
  for (int lane = 0; lane < 32; ++lane) {
    for (const int half : {0, 1}) halfOf(core, lane, half, transposed) = lanes[lane] >> (16 * half);
  }
  return core;
}

void distribute(Core core, uint64_t* lanes, bool transposed) {
  for (int lane = 0; lane < 32; ++lane) {
    lanes[lane] = halfOf(core, lane, 0, transposed) | uint32_t{halfOf(core, lane, 1, transposed)} << 16;
  }
}

Action transferMatrices(Decoder& d) {
  const bool loads = d.opcode() == "ldmatrix";
  const bool transposed = d.take("trans");
  const size_t count = size_t{1} << std::max(0, d.takeOneOf({"x1", "x2", "x4"}));
  d.ignore({"sync", "aligned", "m8n8", "b16"});
  const Address address = d.address(loads ? 1 : 0, d.takeSpace());
  const std::vector<Slot> slots = loads ? d.targets(d.operand(0)) : d.sources(d.operand(1));
  if (slots.size() != count) fail("expected %zu registers", count);
  return [=](Warp& warp, Mask active) {
    if (!convergeWhole(warp, active)) return;
    std::array<Core, 4> cores;
    for (size_t i = 0; i < count && !loads; ++i) cores[i] = coreFrom(warp[slots[i]], transposed);
    for (int lane = 0; lane < 8 * count; ++lane) {
      const Location row{Space::Shared, warp.sharedAddress(address, lane, 16)};
      if (loads) std::memcpy(&cores[lane / 8][lane % 8], warp.read(row, 16, lane), 16);
      if (!loads) warp.write(row, &cores[lane / 8][lane % 8], 16, lane);
    }
    for (size_t i = 0; i < count && loads; ++i) distribute(cores[i], warp[slots[i]], transposed);
    warp.startEpoch();
  };
}

Action transposeMatrix(Decoder& d) {
  d.ignore({"sync", "aligned", "m8n8", "trans", "b16"});
  return [target = d.target(0), source = d.source(1)](Warp& warp, Mask active) {
    if (convergeWhole(warp, active)) distribute(coreFrom(warp[source], false), warp[target], true);
  };
}

}  // namespace

DecoderTable matrixInstructions() {
  return {{"mma", mma},
          {"wgmma", wgmma},
          {"ldmatrix", transferMatrices},
          {"stmatrix", transferMatrices},
          {"movmatrix", transposeMatrix}};
}

}  // namespace sim

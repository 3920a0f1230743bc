// What one thread hands to the tensor cores: products into tensor memory, and copies from shared memory.
//
// Row m of a matrix of 128 rows is in lane m. One of 64 rows takes half of each warp's lanes: 16 rows in each 32.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "block.h"
#include "matrix_operands.h"
#include "tcgen05.h"

namespace sim {
namespace {

enum class Family : uint8_t { F16, Tf32, F8, ScaledF8, ScaledF4, ScaledNvF4 };

/// An operand's elements. One of 4 bits may be padded: each 16 then fill the first half of 16 bytes.
struct Elements {
  Type type;
  int perPiece;

  double decode(const std::byte* piece, int index) const {
    uint64_t bits = 0;
    std::memcpy(&bits, piece + (index * type.bits / 8), std::max(type.bytes(), 1));
    return decodeElement(bits >> (index * type.bits % 8), type);
  }
};

Elements elementsOf(Family family, uint32_t code) {
  switch (family) {
    case Family::F16:
      if (code < 2) return {{code == 0 ? Kind::F16 : Kind::BF16, 16}, 8};
      break;
    case Family::Tf32:
      if (code == 2) return {{Kind::TF32, 32}, 4};
      break;
    case Family::F8:
    case Family::ScaledF8:
      if (code < 2) return {{code == 0 ? Kind::E4M3 : Kind::E5M2, 8}, 16};
      if (code == 5) return {{Kind::Bits, 4}, 16};
      break;
    case Family::ScaledF4:
    case Family::ScaledNvF4:
      if (code == 1) return {{Kind::Bits, 4}, 32};
  }
  fail("the operand type %u is not simulated for this kind of product", code);
}

/// The instruction descriptor.
struct Product {
  struct Side {
    Elements elements;
    int lines;
    bool isTransposed;
    /// The first byte of each word of scales that is used.
    uint32_t scaleByte;
  };

  Side a, b;
  Kind sum = Kind::F32;
  int depth;
  bool hasE4M3Scales;

  Product(Family family, uint32_t bits) {
    const auto field = [&](int first, int count) { return static_cast<uint32_t>(lowBits(bits >> first, count)); };
    const bool isScaled = family >= Family::ScaledF8;
    if ((bits & (isScaled ? 0x8700604fU : 0xe080604fU)) != 0)
      fail("the instruction descriptor 0x%x sets bits that are reserved, or not simulated", bits);
    a = {elementsOf(family, field(7, 3)), static_cast<int>(field(24, 5) * 16), field(15, 1) != 0, field(29, 2)};
    b = {elementsOf(family, field(10, 3)), static_cast<int>(field(17, 6) * 8), field(16, 1) != 0, field(4, 2)};
    depth = 2 * a.elements.perPiece;
    hasE4M3Scales = field(23, 1) == 0;
    if (isScaled && hasE4M3Scales && family != Family::ScaledNvF4) fail("only mxf4nvf4 takes scales in e4m3");
    if (!isScaled && field(4, 2) > 1) fail("the sums cannot have that type");
    if (!isScaled && field(4, 2) == 0) sum = Kind::F16;
    const int step = b.isTransposed && b.elements.type.bits == 8 ? 16 : 8;
    if ((a.lines != 128 && (a.lines != 64 || isScaled)) || b.lines == 0 || b.lines > 256 || b.lines % step != 0)
      fail("no such tcgen05 shape: %d by %d", a.lines, b.lines);
    for (const Side* side : {&a, &b}) {
      const int width = side->elements.type.bits;
      if (side->isTransposed && width != 8 && width != 16) fail("only operands of 8 or 16 bits are transposed here");
    }
  }

  uint32_t laneOf(uint32_t row) const { return a.lines == 128 ? row : (row / 16 * 32) + (row % 16); }
};

/// An operand's lines one after another: the rows of A, or the columns of B.
using Lines = std::vector<double>;

/// One operation's view of the two memories.
class TensorCore {
 public:
  TensorCore(Warp& warp, uint64_t chain)
      : warp_(warp), memory_(warp.block.tensorMemory), operation_(memory_.issue(warp, chain)) {}

  uint32_t read(uint32_t at) { return memory_.read(warp_, operation_, at); }
  void write(uint32_t at, uint32_t value) { memory_.write(warp_, operation_, at, value); }

  const std::byte* readPiece(uint32_t address) {
    SharedMemory& shared = warp_.block.shared;
    shared.startRead(address, 16, warp_.access(), warp_.history);
    shared.finishRead(address, 16, operation_.access);
    return shared.bytes(address, 16);
  }

  Lines readShared(const Descriptor& layout, const Product::Side& side, int depth) {
    Lines lines(side.lines * depth);
    const int perPiece = side.elements.perPiece;
    for (int line = 0; line < side.lines; line += side.isTransposed ? perPiece : 1) {
      for (int k = 0; k < depth; k += side.isTransposed ? 1 : perPiece) {
        const std::byte* piece = readPiece(side.isTransposed ? layout.address(k, line / perPiece * 16, true)
                                                             : layout.address(line, k / perPiece * 16, false));
        for (int i = 0; i < perPiece; ++i)
          lines[(line * depth) + k + (side.isTransposed ? i * depth : i)] = side.elements.decode(piece, i);
      }
    }
    return lines;
  }

  Lines readLeft(uint32_t start, const Product& product) {
    const Elements& elements = product.a.elements;
    if (product.a.isTransposed) fail("an operand in tensor memory cannot be transposed");
    if (elements.type.bits == 4) fail("an operand of 4 bits in tensor memory is not simulated");
    Lines lines;
    for (int row = 0; row < product.a.lines; ++row) {
      std::array<uint32_t, 8> words;
      for (uint32_t i = 0; i < 8; ++i) words[i] = read(start + TensorMemory::address(product.laneOf(row), i));
      for (int k = 0; k < product.depth; ++k) lines.push_back(elements.decode(reinterpret_cast<std::byte*>(&words), k));
    }
    return lines;
  }

  /// The scales of line i are in lane i % 32 and column i / 32, once for each warp's lanes.
  void applyScales(Lines& lines, const Product& product, const Product::Side& side, uint32_t start, int count) {
    if (start % 2 != 0) fail("scales start at an odd column, which is not calibrated");
    if (side.scaleByte % count != 0) fail("%d scales cannot start at byte %u of a word", count, side.scaleByte);
    for (int line = 0; line < side.lines; ++line) {
      const auto copy = [&](uint32_t which) {
        const uint32_t word = read(start + TensorMemory::address((which * 32) + (line % 32), line / 32));
        return lowBits(word >> (8 * side.scaleByte), 8 * count);
      };
      const uint64_t scales = copy(0);
      if (copy(1) != scales || copy(2) != scales || copy(3) != scales) fail("the four copies of a scale differ");
      for (int k = 0; k < product.depth; ++k) {
        const auto scale = static_cast<int>(lowBits(scales >> (k * count / product.depth * 8), 8));
        lines[(line * product.depth) + k] *= decodeScale(scale, product.hasE4M3Scales);
      }
    }
  }

  void accumulate(uint32_t start, const Product& product, const Lines& a, const Lines& b, bool keepsOld) {
    for (int row = 0; row < product.a.lines; ++row) {
      const auto left = a.begin() + (row * product.depth);
      for (int column = 0; column < product.b.lines; ++column) {
        const uint32_t at = start + TensorMemory::address(product.laneOf(row), column);
        double sum = std::inner_product(left, left + product.depth, b.begin() + (column * product.depth), 0.0);
        if (keepsOld) sum += decodeFloat(read(at), product.sum);
        write(at, encodeFloat(sum, product.sum));
      }
    }
  }

 private:
  Warp& warp_;
  TensorMemory& memory_;
  TensorOperation operation_;
};

/// As for wgmma, but for a version in bit 46.
Descriptor sharedDescriptor(uint64_t bits) {
  if (lowBits(bits >> 46, 16) != 1 || (bits & 0xc000c000) != 0)
    fail("the matrix descriptor 0x%lx is invalid, or of a form that is not simulated", bits);
  return Descriptor(bits);
}

uint32_t tensorAddress(Warp& warp, const Address& address, int lane) {
  return warp[address.base][lane] + address.offset;
}

int onlyLane(Mask active) {
  if (!std::has_single_bit(active)) fail("each of several lanes would start this operation");
  return *Lanes{active};
}

}  // namespace

Action multiplyIntoTensorMemory(Decoder& d) {
  const int kind =
      d.takeOneOf({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  if (kind < 0) fail("unknown instruction: the kind is not simulated");
  const auto family = static_cast<Family>(kind);
  const bool isScaled = family >= Family::ScaledF8 && d.take("block_scale");
  const int scales = isScaled ? 1 << std::max(d.takeOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"}), 0) : 0;
  const bool scalesFit = family == Family::ScaledNvF4 ? scales >= 2 : scales == std::max(kind - 2, 0);
  if (!scalesFit || d.operandCount() != (isScaled ? 7 : 5)) fail("unknown instruction: this form is not simulated");

  const Address sums = d.address(0, Space::Generic);
  const bool isLeftShared = d.operand(1).form != Operand::Form::Address;
  const Address left = isLeftShared ? Address{.base = d.source(1)} : d.address(1, Space::Generic);
  const Address leftScales = isScaled ? d.address(4, Space::Generic) : Address();
  const Address rightScales = isScaled ? d.address(5, Space::Generic) : Address();
  const Operand& enable = d.operand(d.operandCount() - 1);
  return [=, right = d.source(2), description = d.source(3), keepsOld = d.source(enable),
          keepsIf = enable.negated ? 0U : 1U](Warp& warp, Mask active) {
    const int lane = onlyLane(active);
    const Product product(family, warp[description][lane]);
    const uint32_t start = tensorAddress(warp, sums, lane);
    const uint32_t firstLane = start >> 16;
    if (firstLane != 0 && (firstLane != 16 || product.a.lines != 64)) fail("sums cannot start at lane %u", firstLane);
    if (!isLeftShared && tensorAddress(warp, left, lane) >> 16 != firstLane)
      fail("the left operand and the sums start at different lanes");

    const uint64_t shape = (product.a.lines << 20) + (product.b.lines << 8) + product.depth;
    TensorCore core(warp, (shape << 32) + start);
    Lines a = isLeftShared ? core.readShared(sharedDescriptor(warp[left.base][lane]), product.a, product.depth)
                           : core.readLeft(tensorAddress(warp, left, lane), product);
    Lines b = core.readShared(sharedDescriptor(warp[right][lane]), product.b, product.depth);
    if (isScaled) {
      core.applyScales(a, product, product.a, tensorAddress(warp, leftScales, lane), scales);
      core.applyScales(b, product, product.b, tensorAddress(warp, rightScales, lane), scales);
    }
    core.accumulate(start, product, a, b, (warp[keepsOld][lane] & 1) == keepsIf);
  };
}

Action copyIntoTensorMemory(Decoder& d) {
  const int shape = d.takeOneOf({"128x256b", "128x128b", "32x128b"});
  if (shape < 0 || (shape == 2) != d.take("warpx4")) fail("unknown instruction: the shape is not simulated");
  const uint32_t rows = shape == 2 ? 32 : 128;
  const uint32_t bytes = shape == 0 ? 32 : 16;
  return [=, target = d.address(0, Space::Generic), source = d.source(1)](Warp& warp, Mask active) {
    const int lane = onlyLane(active);
    const Descriptor layout = sharedDescriptor(warp[source][lane]);
    const uint32_t start = tensorAddress(warp, target, lane);
    TensorCore core(warp, 0);
    for (uint32_t row = 0; row < TensorMemory::kLanes; ++row) {
      for (uint32_t byte = 0; byte < bytes; byte += 16) {
        std::array<uint32_t, 4> words;
        std::memcpy(&words, core.readPiece(layout.address(row % rows, byte, false)), 16);
        for (uint32_t i = 0; i < 4; ++i) core.write(start + TensorMemory::address(row, (byte / 4) + i), words[i]);
      }
    }
  };
}

}  // namespace sim

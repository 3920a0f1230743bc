#include "gpu/nvidia/shifted_rows.h"

#include "gpu/lower/addresses.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/plan/copies.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

class ShiftedRows {
 public:
  ShiftedRows(Role& role, const Buffer& buffer, const SharedTile& shared)
      : role_(role),
        code_(role.code),
        buffer_(buffer),
        bytes_(buffer.panels.elementBytes),
        rowBytes_(buffer.panels.rowBytes()),
        shared_(shared),
        spares_{code_.add(shared.base, imm(buffer.panels.bytes())), buffer.panels.plainOffsets()},
        layouts_(ShiftedLayouts::of(role.kernel, buffer, role.threads.shape)) {
    role.threads.module.locate(role.fn.op(buffer.load).location);
    for (uint32_t& offset : spares_.offsets.bits) offset = offset / rowBytes_ * kVectorBytes;
  }

  void fetch() {
    fetch(layouts_.chunks, false);
    fetch(layouts_.rows, true);
  }

  void settle() {
    Addresses addresses(role_, buffer_.load, layouts_.rows);
    code_.when(
        role_.threads.isFirstCopy(layouts_.rows),
        [&] {
          for (int reg = 0; reg < layouts_.rows.registerCount(); ++reg)
            settle(layouts_.rows.indexOf(reg), skewOf(addresses, reg));
        },
        false);
  }

 private:
  /// Each register of `layout` stands for a chunk, or for the row whose spare chunk is wanted.
  void fetch(const Layout& layout, bool isSpare) {
    Addresses addresses(role_, buffer_.load, layout);
    const Operand guard = role_.threads.isFirstCopy(layout);
    const int skipped = isSpare ? rowBytes_ : 0;
    for (int reg = 0; reg < layout.registerCount(); ++reg) {
      const Operand skew = skewOf(addresses, reg);
      const Operand left = code_.add(code_.mul(addresses.room(reg), imm(bytes_)), code_.sub(skew, imm(skipped)));
      const Operand wanted = code_.max(code_.min(left, isSpare ? skew : imm(kVectorBytes)), imm(0));
      const auto [base, offset] = addresses.of(reg);
      const Operand aligned = code_.bitAnd(code_.add(base, imm64(offset % kVectorBytes)), imm64(-kVectorBytes));
      emitIf(code_, guard, "cp.async.cg.shared.global {}, [{}+{}], {}, {}",
             place(isSpare ? spares_ : shared_, layout, layout.indexOf(reg)), aligned,
             offset - offset % kVectorBytes + skipped, kVectorBytes,
             code_.select(addresses.isRowLive(reg), wanted, imm(0)));
    }
  }

  void settle(uint32_t row, Operand skew) {
    const uint32_t chunks = 1U << layouts_.chunksOfRow.size();
    const auto placeOf = [&](uint32_t chunk) {
      return chunk < chunks ? place(shared_, layouts_.rows, row ^ combine(layouts_.chunksOfRow, chunk))
                            : place(spares_, layouts_.rows, row);
    };
    Operands words;
    for (uint32_t chunk = 0; chunk <= chunks; ++chunk) {
      const Operands read = freshWords(code_, kVectorBytes);
      const Address from = placeOf(chunk);
      code_.append({inst::Load{Space::Shared, kVectorBytes, from.offset}, read, {from.base}});
      words.insert(words.end(), read.begin(), read.end());
    }
    for (const int distance : {2, 1}) {
      const Operand slides = code_.less(imm(0), code_.bitAnd(skew, imm(4 * distance)));
      for (size_t i = 0; i + distance < words.size(); ++i)
        words[i] = code_.select(slides, words[i + distance], words[i]);
    }
    for (size_t i = 0; i + 1 < words.size() && bytes_ < 4; ++i)
      words[i] = code_.apply(Alu::FunnelRight, DType::U32, {words[i], words[i + 1], code_.shift(skew, 3)});
    for (size_t chunk = 0; chunk < chunks; ++chunk) {
      const Address to = placeOf(chunk);
      const Operands settled(&words[4 * chunk], &words[4 * chunk + 4]);
      code_.append({inst::Store{Space::Shared, kVectorBytes, to.offset}, {}, withAddress(code_, to, settled)});
    }
  }

  /// How many bytes past a chunk's start the element lies. In a box, that repeats after a chunk's worth of steps.
  Operand skewOf(Addresses& addresses, int reg) {
    const Shape& shape = buffer_.panels.shape;
    const bool isBox = role_.fn.type(role_.fn.op(buffer_.load).pointer()).isScalar();
    uint32_t telling = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      Bits bits = axisBits(shape, axis);
      if (isBox || axis == buffer_.panels.innerAxis)
        bits.resize(std::min<size_t>(bits.size(), log2(kVectorBytes / bytes_)));
      telling |= span(bits);
    }
    const auto [base, offset] = addresses.of(addresses.layout.registerAt(addresses.layout.indexOf(reg) & telling));
    return code_.bitAnd(code_.add(code_.narrow(base), imm(offset)), imm(kVectorBytes - 1));
  }

  Address place(const SharedTile& tile, const Layout& layout, uint32_t index) {
    return sharedAddress(role_.threads, tile, layout.lanes, layout.warps, index);
  }

  Role& role_;
  Code& code_;
  const Buffer& buffer_;
  int bytes_;
  int rowBytes_;
  const SharedTile& shared_;
  /// Maps each element to the spare chunk of its row.
  SharedTile spares_;
  ShiftedLayouts layouts_;
};

}  // namespace

void fetchShiftedRows(Role& role, const Buffer& buffer, const SharedTile& shared) {
  ShiftedRows(role, buffer, shared).fetch();
}

void settleShiftedRows(Role& role, const Buffer& buffer, const SharedTile& shared) {
  ShiftedRows(role, buffer, shared).settle();
}

}  // namespace despina::gpu::nvidia

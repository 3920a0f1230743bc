#include <algorithm>

#include "cpu/lower/operations.h"
#include "cpu/lower/streaming.h"
#include "cpu/machine/convert.h"
#include "cpu/run/frame.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr int kSmallestBlock = 4;

int neighbourAxis(const Buffer& buffer, const Shape& shape) {
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (shape[axis] > 1 && buffer.strides[axis] == 1) return axis;
  }
  return kNoAxis;
}

void copyInto(Context& context, const Buffer& buffer, ValueId tile, const Nest& nest) {
  NextTiles nextTiles(context, nest.shape);
  sweep(context, nest, [&](Step& step) {
    nextTiles.prefetch(step);
    step.write(buffer, step.point, cast(context.code, step.element(tile), context.fn.dtype(tile), buffer.dtype));
  });
}

/// Swaps the off-diagonal quarters of the square, then of each quarter, and so on.
void transpose(Code& code, Regs& rows) {
  const int size = static_cast<int>(rows.size());
  for (int half = size / 2; half >= 1; half /= 2) {
    for (int upper = 0; upper < size; ++upper) {
      if ((upper & half) != 0) continue;
      const Reg a = rows[upper];
      const Reg b = rows[upper + half];
      rows[upper] = code.shuffle(a, b, size, [&](int i) { return (i & half) != 0 ? size + i - half : i; });
      rows[upper + half] = code.shuffle(a, b, size, [&](int i) { return (i & half) != 0 ? size + i : i + half; });
    }
  }
}

/// Computes strips of `block` rows along `from`, and writes each out along `to`, a square at a time.
void fillAcross(Context& context, const Buffer& buffer, ValueId tile, const Regs& begins, const Regs& extents, int from,
                int to, int block) {
  Code& code = context.code;
  const Shape& shape = context.fn.shape(tile);
  const int size = byteSize(buffer.dtype);
  const int64_t pitch = shape[from] + kCacheLine / size;  // so that the rows fall in different sets of the cache
  const Reg room = context.allocate(block * pitch * size);
  Buffer strip{room, buffer.dtype, std::vector<int64_t>(shape.size())};
  strip.strides[from] = 1;
  strip.strides[to] = pitch;

  Regs planes = extents;
  for (const int axis : {from, to}) planes[axis] = 1;
  Regs firstPlane = begins;
  for (const int axis : {from, to}) firstPlane[axis] = 0;
  forEachIndex(code, firstPlane, planes, [&](Regs index) {
    code.loop(begins[to], extents[to], block, [&](const Reg& top) {
      index[to] = top;
      index[from] = begins[from];
      Nest nest(context, shape, extents, from, {tile});
      nest.begins = index;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (axis != from) nest.ends[axis] = code.min(code.add(index[axis], axis == to ? block : 1), extents[axis]);
      }
      strip.base = code.advance(room, code.subtract(0, top), pitch * size);
      copyInto(context, strip, tile, nest);

      code.loop(begins[from], extents[from], block, [&](const Reg& left) {
        index[from] = left;
        copyTurned(code, memoryKind(buffer.dtype), block, strip.address(code, index), pitch * size,
                   buffer.address(code, index), buffer.strides[from] * size);
      });
    });
  });
}

}  // namespace

void copyTurned(Code& code, Kind kind, int size, const Reg& from, int64_t fromPitch, const Reg& to, int64_t toPitch) {
  Regs rows;
  for (int i = 0; i < size; ++i) rows.push_back(code.load(kind, size, code.advance(from, i, fromPitch)));
  transpose(code, rows);
  for (int i = 0; i < size; ++i) code.store(rows[i], code.advance(to, i, toPitch));
}

void fill(Context& context, const Buffer& buffer, ValueId tile, const Regs& extents) {
  const Buffer* source = context.buffer(tile);
  if (source && source->base.name == buffer.base.name) return;
  fillPart(context, buffer, tile, Regs(extents.size()), extents, INT32_MAX);
}

void fillPart(Context& context, const Buffer& buffer, ValueId tile, const Regs& begins, const Regs& ends,
              int64_t longestRow) {
  const Buffer* source = context.buffer(tile);
  const Shape& shape = context.fn.shape(tile);
  const int to = neighbourAxis(buffer, shape);
  const int from = source ? innermostAxis(shape) : context.fusion.grain(tile);

  if (from != kNoAxis && to != kNoAxis && from != to) {
    const int64_t sizes = shape[from] | shape[to];
    const int64_t perRegister = context.target.vectorBytes / std::max(byteSize(buffer.dtype), 4);
    const auto block = static_cast<int>(std::min({sizes & -sizes, perRegister, longestRow}));
    if (block >= kSmallestBlock) return fillAcross(context, buffer, tile, begins, ends, from, to, block);
  }
  Nest nest(context, shape, ends, chooseAxis(shape, to), {tile});
  nest.begins = begins;
  nest.lanes = static_cast<int>(std::min<int64_t>(nest.lanes, longestRow));
  nest.interiorLanes = static_cast<int>(std::min<int64_t>(nest.interiorLanes, longestRow));
  copyInto(context, buffer, tile, nest);
}

void bindResult(Context& context, ValueId result, const Buffer& buffer) {
  if (!context.fn.type(result).isScalar()) return context.bind(result, buffer);
  context.bind(result, Step(context).read(buffer, {}));
}

}  // namespace despina::cpu

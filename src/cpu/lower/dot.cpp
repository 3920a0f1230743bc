#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/lower/lookahead.h"
#include "cpu/lower/operations.h"
#include "cpu/lower/sweep.h"
#include "cpu/machine/convert.h"
#include "cpu/machine/micro_kernel.h"
#include "cpu/run/frame.h"
#include "support/round_up.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr int64_t kPageBytes = 4096;
/// A quarter of a small second-level cache, which also holds the sums and the next step's operands.
constexpr int64_t kMaxSlabBytes = int64_t{128} * 1024;

/// Lowers c + a @ b. B is packed in panels as wide as the micro-kernel, a *slab* of them at a time. A passes each slab
/// a few rows at a time, and is read where it lies if it can be. So the first-level cache keeps either the slab's only
/// panel, or else those rows of A while the panels stream past them.
class Product {
 public:
  Product(Context& context, OpId id)
      : context_(context),
        code_(context.code),
        fn_(context.fn),
        id_(id),
        op_(fn_.op(id)),
        shape_(fn_.shape(op_.result())),
        rowAxis_(static_cast<int>(shape_.size()) - 2),
        fullDepth_(fn_.shape(op_.operands[0]).back()),
        kernel_(MicroKernel::choose(context.target, fn_, op_)),
        type_(kernel_.sums),
        paddedColumns_(roundUp(shape_.back(), kernel_.width())),
        extents_(context.extents(op_.result())),
        rows_(code_.roundUp(extents_[rowAxis_], kernel_.heights().back())),
        depth_(code_.roundUp(liveDepth(), kernel_.depthOfStep())),
        slabWidth_(panelsInSlab() * kernel_.width()) {}

  void lower() {
    const ValueId result = op_.result();
    const Buffer home = context_.homeOf(result);
    const bool sumsAtHome = home.dtype == type_ && paddedColumns_ == shape_.back();
    Shape padded = shape_;
    padded.back() = paddedColumns_;
    const Buffer sums = sumsAtHome ? home : context_.allocate(Type{type_, padded});
    kernel_.pitchOfC = paddedColumns_;
    startsAtZero_ = context_.isZeroUnwritten(op_.operands[2]);
    code_.when(code_.negation(startsAtZero_), [&] { fill(context_, sums, op_.operands[2], extents_); });
    const Rows a = placeA();
    kernel_.prepared(code_, [&] { multiply(a, sums); });
    if (!sumsAtHome) copyBack(sums, home);
    context_.bind(result, home);
  }

 private:
  /// A's rows, which may be in the kernel's own memory.
  struct Rows {
    Reg start;
    Reg pitch;  ///< in bytes
    int64_t batchStride = 0;
    Reg areCrowded = Reg::boolean(false);  ///< whether they compete for the same few sets of each cache
  };

  int64_t bytesOfPanelRow() const { return int64_t{kernel_.width()} * byteSize(kernel_.operands); }

  /// With a line to spare, so that the same row of each panel falls in a different set.
  int64_t panelPitch() const {
    return (fullDepth_ + (kernel_.flipsA ? kernel_.group() : 0)) * bytesOfPanelRow() + kCacheLine;
  }

  /// A wide slab lets B be read along its rows, and A just once. The second-level cache keeps up with a micro-kernel
  /// that takes one line of it in a step, but the trip there is wasted on few rows.
  int64_t panelsInSlab() const {
    if (kernel_.usesTiles || bytesOfPanelRow() * kernel_.group() > kCacheLine || shape_[rowAxis_] < 8 * kernel_.rows)
      return 1;
    return std::clamp<int64_t>(kMaxSlabBytes / (fullDepth_ * bytesOfPanelRow()), 1, paddedColumns_ / kernel_.width());
  }

  bool hasWideSlabs() const { return slabWidth_ > kernel_.width(); }

  /// Visits the panels of a slab that start below `columns`, which counts from the slab's first column.
  void forEachPanel(const Reg& slab, const Reg& columns,
                    const std::function<void(const Reg& panel, const Reg& column)>& body) {
    if (!hasWideSlabs()) return body(slab, 0);
    code_.loop(0, code_.binary("udiv", code_.roundUp(columns, kernel_.width()), kernel_.width()), 1,
               [&](const Reg& n) { body(code_.advance(slab, n, panelPitch()), code_.multiply(n, kernel_.width())); });
  }

  /// Where the tile's trailing zeros start along `axis`, if it comes from a box that is filled with zeros.
  std::optional<Reg> zerosFrom(ValueId tile, int axis) const {
    const Op* op = fn_.definer(tile);
    if (!op) return std::nullopt;
    if (op->kind == OpKind::Cast) return zerosFrom(op->operands[0], axis);
    if (op->kind == OpKind::View && fn_.type(op->operands[0]).elementCount() == fn_.type(tile).elementCount()) {
      const std::vector<int>& axes = op->axes();
      const auto found = std::find(axes.begin(), axes.end(), axis);
      return found == axes.end() ? std::nullopt : zerosFrom(op->operands[0], static_cast<int>(found - axes.begin()));
    }
    if (op->kind != OpKind::Load) return std::nullopt;
    const Access access = Access::of(*op);
    if (access.box.empty() || fn_.constantBits(access.value) != 0) return std::nullopt;
    return context_.scalar(access.box[axis].end);
  }

  /// Only where both operands are zero, since zero times infinity is not.
  Reg liveDepth() const {
    const std::optional<Reg> inA = zerosFrom(op_.operands[0], rowAxis_ + 1);
    const std::optional<Reg> inB = zerosFrom(op_.operands[1], rowAxis_);
    return inA && inB ? code_.clamp(code_.max(*inA, *inB), 0, fullDepth_) : Reg(fullDepth_);
  }

  /// The micro-kernel works through the whole of the last panel, and subnormal rubbish there would slow it a
  /// hundredfold.
  void clearSpareColumns(const Buffer& buffer, const Reg& batch, const Reg& rows, const Reg& panelEnd) {
    const Reg& columns = extents_.back();
    code_.loop(code_.roundDown(columns, kernel_.lanes), panelEnd, kernel_.lanes, [&](const Reg& column) {
      const Reg kept = code_.resize(code_.subtract(columns, column), Kind::I32, true);
      const Reg isSpare = code_.atMost(kept, Reg::laneNumbers(Kind::I32, kernel_.lanes));
      code_.loop(0, rows, 1, [&](const Reg& row) {
        code_.storeWhere(isSpare, Reg::zero(registerKind(type_), kernel_.lanes),
                         buffer.address(code_, at(batch, row, column)));
      });
    });
  }

  Regs at(const Reg& batch, const Reg& row, const Reg& column) const {
    return rowAxis_ == 0 ? Regs{row, column} : Regs{batch, row, column};
  }

  /// Converts rows of `type` that fill whole panels, and puts those of each group side by side. It may work in place.
  void packRows(const Rows& from, DType type, const Reg& slab, const Reg& columns) {
    code_.loop(0, depth_, kernel_.group(), [&](const Reg& k) {
      forEachPanel(slab, columns, [&](const Reg& panel, const Reg& column) {
        const auto row = [&](int n) {
          const Reg start = code_.advance(from.start, code_.multiply(code_.add(k, n), from.pitch));
          const Reg given = code_.load(memoryKind(type), kernel_.width(), code_.advance(start, column, byteSize(type)));
          const Reg values = cast(code_, given, type, kernel_.operands);
          return kernel_.group() == 1 ? values : code_.resize(values, Kind::I32, false);
        };
        Reg groups = row(0);
        for (int n = 1; n < kernel_.group(); ++n)
          groups = code_.binary("or", groups, code_.binary("shl", row(n), int64_t{n} * bitWidth(kernel_.operands)));
        code_.store(groups, code_.advance(panel, k, bytesOfPanelRow()));
      });
    });
  }

  /// Whether B runs along its depth, as the weights of a linear layer do. Then each group lies together already.
  bool canTurnGroups() const {
    const int64_t block = context_.target.lanes();
    return kernel_.group() > 1 && context_.fusion.grainAsOperand(op_.operands[1]) == rowAxis_ &&
           fullDepth_ % (block * kernel_.group()) == 0;
  }

  /// Computes the panel's columns as rows, and turns them round as if each group were one element.
  void turnGroups(const Reg& panel, const Regs& begins, const Regs& ends) {
    const int block = context_.target.lanes();
    const int64_t width = kernel_.width();
    const int64_t pitch = fullDepth_ * byteSize(kernel_.operands) + kCacheLine;  // so that rows fall in different sets
    Buffer columns{context_.allocate(width * pitch), kernel_.operands, {1, pitch / byteSize(kernel_.operands)}};
    if (rowAxis_ == 1) columns.strides.insert(columns.strides.begin(), 0);
    fillPart(context_, columns.startingAt(code_, at(0, 0, begins.back())), op_.operands[1], begins, ends, INT32_MAX);
    code_.loop(0, code_.binary("udiv", depth_, kernel_.group()), block, [&](const Reg& k) {
      code_.loop(0, width, block, [&](const Reg& column) {
        copyTurned(code_, Kind::I32, block, code_.advance(code_.advance(columns.base, column, pitch), k, 4), pitch,
                   code_.advance(code_.advance(panel, k, width * 4), column, 4), width * 4);
      });
    });
  }

  /// Copies the slab's leading panels, as far as they are wholly live in a plain matrix, and gives their width. A
  /// panel's rows are so short that testing each against the box would take longer than copying it.
  Reg packPlainPanels(const Reg& slab, const Reg& first, const Reg& columns) {
    const ValueId b = op_.operands[1];
    const std::optional<Access> matrix = plainMatrix(b);
    if (!matrix) return 0;
    const Reg end =
        code_.roundDown(code_.clamp(context_.scalar(matrix->box[1].end), 0, shape_.back()), kernel_.width());
    const Reg live = code_.clamp(code_.subtract(end, first), 0, code_.roundUp(columns, kernel_.width()));
    const Reg plain = code_.select(isLive(*matrix, {0, first}, {depth_, first}), live, 0);
    code_.when(code_.less(0, plain), [&] { packRows(rowsOf(*matrix, first), fn_.dtype(b), slab, plain); });
    return plain;
  }

  /// Computes the panel that starts at `column`, unless it `isCopied` already, and makes it ready to be multiplied.
  void finishPanel(const Reg& start, const Reg& isCopied, const Reg& batch, const Reg& column, const Buffer& sums) {
    const int64_t width = kernel_.width();
    Buffer room{start, kernel_.operands, {width, 1}};
    if (rowAxis_ == 1) room.strides.insert(room.strides.begin(), 0);
    const Buffer panel = room.startingAt(code_, at(0, 0, column));
    const Reg end = code_.add(column, width);
    const bool isWhole = extents_.back().known && *extents_.back().known % width == 0;
    const Regs begins = at(batch, 0, column);
    const Regs ends = at(code_.add(batch, 1), depth_, isWhole ? end : code_.min(end, extents_.back()));
    code_.when(code_.negation(isCopied), [&] {
      if (canTurnGroups()) return turnGroups(start, begins, ends);
      fillPart(context_, panel, op_.operands[1], begins, ends, width);
      if (kernel_.group() > 1) packRows(rowsOf(room), kernel_.operands, start, width);
    });
    if (kernel_.flipsA) kernel_.appendExcess(code_, start, code_.binary("udiv", depth_, kernel_.group()));
    if (!isWhole && isFloat(kernel_.operands) && kernel_.group() == 1) {
      clearSpareColumns(panel, batch, depth_, end);
      if (!startsAtZero_.is(1)) clearSpareColumns(sums, batch, extents_[rowAxis_], end);
    }
  }

  Rows rowsOf(const Buffer& buffer) const {
    return {buffer.base, buffer.strides[rowAxis_] * byteSize(buffer.dtype), buffer.strides[0] * byteSize(buffer.dtype)};
  }

  Rows placeA() {
    const ValueId a = op_.operands[0];
    const Buffer* kept = context_.buffer(a);
    if (kept && kept->dtype == kernel_.operands && !kernel_.flipsA) return rowsOf(*kept);
    const Buffer copy = context_.allocate(fn_.type(a).with(kernel_.operands));
    Regs extents = extents_;
    extents.back() = depth_;
    const std::optional<Access> matrix = plainMatrix(a);
    // A matrix unit reads whole blocks of rows, live or not, and is slowed by rows that straddle cache lines.
    if (!matrix || fn_.dtype(a) != kernel_.operands || kernel_.usesTiles || kernel_.flipsA) {
      fill(context_, copy, a, extents);
      const Reg rows = rowAxis_ == 0 ? extents[0] : code_.multiply(extents[0], shape_[1]);
      if (kernel_.flipsA) kernel_.flip(code_, copy.base, code_.multiply(rows, fullDepth_));
      return rowsOf(copy);
    }
    const Rows own = rowsOf(*matrix, 0);
    const Reg areCrowded = paddedColumns_ < 4 * int64_t{kernel_.width()}
                               ? Reg::boolean(false)
                               : code_.equal(code_.binary("and", own.pitch, kPageBytes - 1), 0);
    Reg isInPlace = isLive(*matrix, {0, 0}, extents);
    if (!hasWideSlabs()) isInPlace = code_.both(isInPlace, code_.negation(areCrowded));
    if (!isInPlace.is(1)) code_.when(code_.negation(isInPlace), [&] { fill(context_, copy, a, extents); });
    return {.start = code_.select(isInPlace, own.start, copy.base),
            .pitch = code_.select(isInPlace, own.pitch, rowsOf(copy).pitch),
            .areCrowded = hasWideSlabs() ? code_.both(isInPlace, areCrowded) : Reg::boolean(false)};
  }

  /// The micro-kernel's rows of A from `start` on. Crowded ones are copied, so that they stay in the first-level cache.
  Rows placeBlock(const Rows& a, const Reg& start, int height) {
    if (a.areCrowded.is(0) || height < kernel_.rows) return {start, a.pitch};
    const int64_t pitch = fullDepth_ * byteSize(kernel_.operands);
    const auto piece = static_cast<int>(std::gcd(pitch, int64_t{kCacheLine}));
    const Reg copy = context_.allocate(height * pitch);
    const Reg isCopied = code_.both(a.areCrowded, code_.equal(depth_, fullDepth_));
    code_.when(isCopied, [&] {
      code_.loop(0, pitch, piece, [&](const Reg& byte) {
        for (int row = 0; row < height; ++row) {
          const Reg from = code_.advance(start, code_.add(code_.multiply(a.pitch, row), byte));
          code_.store(code_.load(Kind::I8, piece, from), code_.advance(copy, code_.add(byte, row * pitch)));
        }
      });
    });
    return {code_.select(isCopied, copy, start), code_.select(isCopied, pitch, a.pitch)};
  }

  /// The access, if the tile is a load of contiguous rows at an even pitch, which is still to be done.
  std::optional<Access> plainMatrix(ValueId tile) const {
    const Op* load = fn_.definer(tile, OpKind::Load);
    if (!load || context_.buffer(tile) || rowAxis_ != 0 || contiguousAxis(fn_, *load) != 1) return std::nullopt;
    const Access access = Access::of(*load);
    return fn_.type(access.pointer).isScalar() && fn_.type(access.mask).isScalar() ? std::optional(access)
                                                                                   : std::nullopt;
  }

  Rows rowsOf(const Access& matrix, const Reg& firstColumn) const {
    const int size = byteSize(fn_.dtype(matrix.value));
    return {code_.advance(context_.scalar(matrix.pointer), firstColumn, size),
            code_.multiply(context_.scalar(matrix.box[0].stride), size)};
  }

  Reg isLive(const Access& matrix, const Regs& begins, const Regs& ends) const {
    Reg all = context_.scalar(matrix.mask);
    for (int axis = 0; axis < 2; ++axis) {
      const Reg end = code_.min(context_.scalar(matrix.box[axis].end), fn_.shape(matrix.value)[axis]);
      all = code_.both(all, code_.atMost(context_.scalar(matrix.box[axis].begin), begins[axis]));
      all = code_.both(all, code_.atMost(ends[axis], end));
    }
    return all;
  }

  /// Takes the rows in blocks, and what the micro-kernel's own height leaves over in smaller ones.
  void forEachBlock(const std::function<void(const Reg& row, int height)>& body) {
    Reg done = 0;
    for (const int height : kernel_.heights()) {
      done = code_.loop(done, code_.subtract(rows_, height - 1), height, [&](const Reg& row) { body(row, height); });
    }
  }

  void multiply(const Rows& a, const Buffer& sums) {
    const Reg steps = code_.binary("udiv", depth_, kernel_.depthOfStep());
    const Reg looks = kernel_.looksIn(code_, steps);
    const Reg batches = rowAxis_ == 0 ? Reg(1) : extents_[0];
    const Reg panels = code_.binary("udiv", code_.roundUp(extents_.back(), kernel_.width()), kernel_.width());
    const Reg calls = code_.multiply(code_.multiply(batches, panels), code_.binary("udiv", rows_, kernel_.rows));
    Lookahead lookahead(context_, id_, code_.multiply(calls, looks));
    const Reg slab = context_.allocate(slabWidth_ / kernel_.width() * panelPitch());
    code_.loop(0, batches, 1, [&](const Reg& batch) {
      const Reg matrix = code_.advance(a.start, batch, a.batchStride);
      code_.loop(0, extents_.back(), slabWidth_, [&](const Reg& first) {
        const Reg columns = code_.min(code_.subtract(extents_.back(), first), slabWidth_);
        const Reg plain = packPlainPanels(slab, first, columns);
        forEachPanel(slab, columns, [&](const Reg& panel, const Reg& column) {
          const Reg isCopied = plain.is(0) ? Reg::boolean(false) : code_.less(column, plain);
          finishPanel(panel, isCopied, batch, code_.add(first, column), sums);
        });

        forEachBlock([&](const Reg& row, int height) {
          MicroKernel kernel = kernel_;
          kernel.rows = height;
          kernel.prefetches = height == kernel_.rows && !lookahead.isEmpty();
          const Rows block = placeBlock(a, code_.advance(matrix, code_.multiply(row, a.pitch)), height);
          forEachPanel(slab, columns, [&](const Reg& panel, const Reg& column) {
            const Reg c = sums.address(code_, at(batch, row, code_.add(first, column)));
            Regs arguments{block.start, block.pitch, panel, c, startsAtZero_, steps};
            for (const Reg& more : lookahead.take(kernel.prefetches ? looks : Reg(0))) arguments.push_back(more);
            code_.call(kernel.define(code_.module), arguments);
          });
        });
      });
    });
  }

  void copyBack(const Buffer& sums, const Buffer& home) {
    sweep(context_, Nest(context_, shape_, extents_, innermostAxis(shape_), {}), [&](Step& step) {
      step.write(home, step.point, cast(code_, step.read(sums, step.point), type_, home.dtype));
    });
  }

  Context& context_;
  Code& code_;
  const Function& fn_;
  const OpId id_;
  const Op& op_;
  const Shape& shape_;
  const int rowAxis_;
  const int64_t fullDepth_;
  MicroKernel kernel_;
  const DType type_;
  const int64_t paddedColumns_;
  const Regs extents_;
  const Reg rows_;
  const Reg depth_;
  const int64_t slabWidth_;
  Reg startsAtZero_;
};

}  // namespace

void lowerDot(Context& context, OpId id) { Product(context, id).lower(); }

}  // namespace despina::cpu

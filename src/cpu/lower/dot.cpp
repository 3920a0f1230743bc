#include <algorithm>
#include <utility>

#include "cpu/lower/lookahead.h"
#include "cpu/lower/operations.h"
#include "cpu/lower/sweep.h"
#include "cpu/machine/convert.h"
#include "cpu/machine/micro_kernel.h"
#include "cpu/run/frame.h"

namespace despina::cpu {

using namespace ir;

namespace {

/// The type in which products are formed and summed.
DType workingType(DType operands, DType result) {
  const bool isWide = bitWidth(operands) == 64 || bitWidth(result) == 64;
  if (isFloat(result)) return isWide ? DType::F64 : DType::F32;
  return isWide ? DType::I64 : DType::I32;
}

int64_t roundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

/// Lowers c + a @ b. B is taken in panels as wide as the micro-kernel. Each is packed into a buffer that stays in the
/// first-level cache while all the rows of A pass by, a few at a time. A is read where it lies if it can be.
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
        type_(workingType(fn_.dtype(op_.operands[0]), fn_.dtype(op_.result()))),
        kernel_(MicroKernel::choose(context.target, registerKind(type_), shape_.back())),
        paddedColumns_(roundUp(shape_.back(), kernel_.width())),
        extents_(context.extents(op_.result())),
        depth_(liveDepth()),
        operandType_(type_) {
    const DType given = fn_.dtype(op_.operands[0]);
    kernel_.takesPairs = type_ == DType::I32 && (bitWidth(given) == 8 || given == DType::I16) && fullDepth_ % 2 == 0 &&
                         !context.target.pairProductIntrinsic.empty();
    if (!kernel_.takesPairs) return;
    operandType_ = DType::I16;
    depth_ = code_.roundUp(depth_, 2);
  }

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
    multiply(placeA(), sums);
    if (!sumsAtHome) copyBack(sums, home);
    context_.bind(result, home);
  }

 private:
  /// A's rows, which may be in the kernel's own memory.
  struct Rows {
    Reg start;
    Reg pitch;  ///< in bytes
    int64_t batchStride = 0;
  };

  /// Where the tile's trailing zeros start along `axis`, if it comes from a box that is filled with zeros.
  std::optional<Reg> zerosFrom(ValueId tile, int axis) const {
    const Op* op = fn_.definer(tile);
    if (!op) return std::nullopt;
    if (op->kind == OpKind::Cast) return zerosFrom(op->operands[0], axis);
    if (op->kind == OpKind::View && fn_.type(op->operands[0]).elementCount() == fn_.type(tile).elementCount()) {
      const std::vector<int>& axes = op->attributes.axes;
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
        code_.storeWhere(isSpare, Reg::zero(kernel_.kind, kernel_.lanes),
                         buffer.address(code_, at(batch, row, column)));
      });
    });
  }

  Regs at(const Reg& batch, const Reg& row, const Reg& column) const {
    return rowAxis_ == 0 ? Regs{row, column} : Regs{batch, row, column};
  }

  /// Puts each two rows of a panel of i16 side by side, element by element.
  void interleaveRows(const Reg& panel) {
    const int width = kernel_.width();
    code_.loop(0, depth_, 2, [&](const Reg& k) {
      const Reg row = code_.advance(panel, k, int64_t{width} * 2);
      const auto widened = [&](int n) {
        return code_.resize(code_.load(Kind::I16, width, code_.advance(row, n, int64_t{width} * 2)), Kind::I32, false);
      };
      code_.store(code_.binary("or", widened(0), code_.binary("shl", widened(1), 16)), row);
    });
  }

  /// Gives the address of the panel that starts at `column`.
  Reg packPanel(const Reg& batch, const Reg& column, const Buffer& sums) {
    const int64_t width = kernel_.width();
    Buffer room{context_.allocate(fullDepth_ * width * byteSize(operandType_)), operandType_, {width, 1}};
    if (rowAxis_ == 1) room.strides.insert(room.strides.begin(), 0);
    const Buffer panel = room.startingAt(code_, at(0, 0, column));
    const Reg end = code_.add(column, width);
    const bool isWhole = extents_.back().known && *extents_.back().known % width == 0;
    fillPart(context_, panel, op_.operands[1], at(batch, 0, column),
             at(code_.add(batch, 1), depth_, isWhole ? end : code_.min(end, extents_.back())), width);
    if (kernel_.takesPairs) interleaveRows(room.base);
    if (!isWhole && isFloat(type_)) {
      clearSpareColumns(panel, batch, depth_, end);
      if (!startsAtZero_.is(1)) clearSpareColumns(sums, batch, extents_[rowAxis_], end);
    }
    return room.base;
  }

  Rows rowsOf(const Buffer& buffer) const {
    return {buffer.base, buffer.strides[rowAxis_] * byteSize(buffer.dtype), buffer.strides[0] * byteSize(buffer.dtype)};
  }

  Rows placeA() {
    const ValueId a = op_.operands[0];
    if (const Buffer* kept = context_.buffer(a); kept && kept->dtype == operandType_) return rowsOf(*kept);
    const Buffer copy = context_.allocate(fn_.type(a).with(operandType_));
    Regs extents = extents_;
    extents.back() = depth_;
    const Op* load = fn_.definer(a, OpKind::Load);
    if (!load || !isPlainMatrix(*load)) {
      fill(context_, copy, a, extents);
      return rowsOf(copy);
    }
    const Access access = Access::of(*load);
    Reg isLive = context_.scalar(access.mask);
    for (int axis = 0; axis < 2; ++axis) {
      isLive = code_.both(isLive, code_.atMost(context_.scalar(access.box[axis].begin), 0));
      isLive = code_.both(isLive, code_.atMost(extents[axis], context_.scalar(access.box[axis].end)));
    }
    if (!isLive.is(1)) code_.when(code_.negation(isLive), [&] { fill(context_, copy, a, extents); });
    return {code_.select(isLive, context_.scalar(access.pointer), copy.base),
            code_.select(isLive, code_.multiply(context_.scalar(access.box[0].stride), byteSize(operandType_)),
                         rowsOf(copy).pitch)};
  }

  bool isPlainMatrix(const Op& load) const {
    return rowAxis_ == 0 && fn_.dtype(load.result()) == operandType_ && contiguousAxis(fn_, load) == 1 &&
           fn_.type(load.operands[0]).isScalar() && fn_.type(load.operands[1]).isScalar();
  }

  /// Takes the rows in blocks, and what the micro-kernel's own height leaves over in smaller ones.
  void forEachBlock(const std::function<void(const Reg& row, int height)>& body) {
    Reg done = 0;
    for (const int height : {kernel_.rows, 2, 1}) {
      done = code_.loop(done, code_.subtract(extents_[rowAxis_], height - 1), height,
                        [&](const Reg& row) { body(row, height); });
    }
  }

  void multiply(const Rows& a, const Buffer& sums) {
    const Reg steps = kernel_.takesPairs ? code_.binary("udiv", depth_, 2) : depth_;
    const Reg looks =
        code_.multiply(code_.binary("udiv", steps, MicroKernel::kUnrolling), MicroKernel::kLooksPerUnrolling);
    const Reg batches = rowAxis_ == 0 ? Reg(1) : extents_[0];
    const Reg panels = code_.binary("udiv", code_.roundUp(extents_.back(), kernel_.width()), kernel_.width());
    const Reg calls =
        code_.multiply(code_.multiply(batches, panels), code_.binary("udiv", extents_[rowAxis_], kernel_.rows));
    Lookahead lookahead(context_, id_, code_.multiply(calls, looks));
    code_.loop(0, batches, 1, [&](const Reg& batch) {
      const Reg matrix = code_.advance(a.start, batch, a.batchStride);
      code_.loop(0, extents_.back(), kernel_.width(), [&](const Reg& column) {
        const Reg panel = packPanel(batch, column, sums);

        forEachBlock([&](const Reg& row, int height) {
          MicroKernel kernel = kernel_;
          kernel.rows = height;
          kernel.prefetches = height == kernel_.rows && !lookahead.isEmpty();
          Regs arguments{code_.advance(matrix, code_.multiply(row, a.pitch)), a.pitch,       panel,
                         sums.address(code_, at(batch, row, column)),         startsAtZero_, steps};
          for (const Reg& more : lookahead.take(kernel.prefetches ? looks : Reg(0))) arguments.push_back(more);
          code_.call(kernel.define(code_.module), arguments);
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
  const DType type_;
  MicroKernel kernel_;
  const int64_t paddedColumns_;
  const Regs extents_;
  Reg depth_;
  DType operandType_;
  Reg startsAtZero_;
};

}  // namespace

void lowerDot(Context& context, OpId id) { Product(context, id).lower(); }

}  // namespace despina::cpu

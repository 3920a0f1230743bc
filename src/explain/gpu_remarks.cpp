#include <algorithm>
#include <bit>

#include "explain/accesses.h"
#include "explain/remarks.h"
#include "gpu/analysis/tensor_cores.h"
#include "gpu/decisions.h"
#include "ir/access.h"
#include "ir/control.h"
#include "support/format.h"

namespace despina::explain {

using namespace ir;
using gpu::AccessPattern;
using gpu::Feed;
using gpu::kSectorBytes;

namespace {

/// Reads the back end's decisions, and where one fell short of the best, works out what stood in the way.
class GpuRemarker {
 public:
  GpuRemarker(const gpu::Decisions& decisions, const gpu::Options& options, Remarks& remarks)
      : decisions_(decisions),
        kernel_(decisions.tile.kernel),
        fn_(kernel_.fn),
        plan_(decisions.tile.plan),
        options_(options),
        remarks_(remarks) {}

  void run() {
    fn_.walk(Function::body(), [&](OpId id) {
      if (info(fn_.op(id).kind).family == Family::Memory) remarkOnAccess(id);
      if (fn_.op(id).kind == OpKind::Dot) remarkOnDot(id);
    });
    const Function& consumer = decisions_.tile.consumer.fn;
    for (const auto& [id, conversion] : decisions_.tile.conversions) {
      const Type& type = fn_.type(consumer.op(id).source());
      remarks_.push_back(
          {consumer.op(id).location, format("{} {} values change layout, {}", type.elementCount(), toString(type.dtype),
                                            conversion.shuffles ? "within each warp" : "through shared memory")});
    }
    remarkOnResources();
  }

 private:
  void add(OpId id, std::string text, std::string advice = {}) {
    remarks_.push_back({fn_.op(id).location, std::move(text), std::move(advice)});
  }

  // ---- Accesses

  void remarkOnAccess(OpId id) {
    const Op& op = fn_.op(id);
    const std::string access = describeAccess(fn_, kernel_.structure, op);
    if (fn_.type(op.value()).elementCount() == 1) return add(id, access);
    const AccessPattern pattern = kernel_.patternOf(id);
    if (decisions_.tile.tmaStores.stores.contains(id)) return add(id, access + ": a bulk tensor copy (TMA)");
    if (const int buffer = plan_.bufferOf(id); buffer >= 0)
      return remarkOnStaged(plan_.buffers[buffer], pattern, access);

    const auto found = decisions_.tile.layouts.accesses.find(id);
    const gpu::Layout layout =
        found != decisions_.tile.layouts.accesses.end() ? found->second : pattern.coalesced(plan_.strategy.threads());
    const std::string width =
        op.isAtomic() ? "" : format("{} bytes a thread, ", pattern.vectorIn(layout) * pattern.elementBytes);
    const int run = contiguousBytes(pattern, layout);
    if (pattern.innerAxis < 0) {
      add(id, format("{}: {}not known to be coalesced", access, width), adviseOnScatter(fn_, kernel_.structure, op));
    } else if (run < kSectorBytes && pattern.order.size() > pattern.innerBits) {
      add(id, format("{}: {}not coalesced", access, width),
          format("a warp touches runs of only {} bytes, and memory moves {} at a time. Widen the tile along axis {}",
                 run, kSectorBytes, pattern.innerAxis));
    } else {
      add(id, format("{}: {}coalesced", access, width), op.isAtomic() ? "" : adviseOnWidth(id, pattern));
    }
    if (op.kind == OpKind::Load && !remarkOnPrefetch(id)) remarkOnUnstaged(id);
  }

  /// Says whether the load is pipelined through registers.
  bool remarkOnPrefetch(OpId load) {
    const gpu::TileKernel& tile = decisions_.tile;
    bool isPipelined = false;
    tile.consumer.fn.walk(Function::body(), [&](OpId id) {
      const Op& op = tile.consumer.fn.op(id);
      if (!op.attributes.is<GroupAttributes>() || std::ranges::count(tile.groupOf(op).loads, load) == 0) return;
      if (op.kind == OpKind::Prefetch) add(load, "it is prefetched to the L2 cache");
      if (op.kind == OpKind::LoadNext) add(load, "it is issued an iteration early");
      isPipelined |= op.kind == OpKind::LoadNext;
    });
    return isPipelined;
  }

  /// How long a run of neighbours one warp touches.
  static int contiguousBytes(const AccessPattern& pattern, const gpu::Layout& layout) {
    const uint32_t inWarp = gpu::span(layout.lanes) | gpu::span(layout.registers);
    int bits = 0;
    while (bits < pattern.innerBits && (inWarp & pattern.order[bits]) != 0) ++bits;
    return pattern.elementBytes << bits;
  }

  /// The parameters behind a number that is not known to be a multiple of `wanted`; nothing if it is.
  std::optional<std::string> blameRemainder(ValueId value, int64_t wanted) const {
    if (kernel_.integers.divisor(value) >= wanted) return std::nullopt;
    std::set<std::string> names;
    const analysis::Polynomial whole =
        fn_.type(value).isScalar() ? kernel_.integers.exact(value) : analysis::Polynomial::symbol(value);
    for (const analysis::Polynomial::Term& term : whole.terms()) {
      if (kernel_.integers.divisor(analysis::Polynomial::sum({term})) >= wanted) continue;
      for (const ValueId factor : term.factors) {
        names.insert(nameSources(fn_, kernel_.structure, factor,
                                 [&](ValueId parameter) { return kernel_.integers.divisor(parameter) < wanted; }));
      }
    }
    names.erase("");
    return names.empty() ? "" : format(" (it depends on {})", join(names, " and "));
  }

  /// Empty if the access is as wide as its tile allows.
  std::string adviseOnWidth(OpId id, const AccessPattern& pattern) const {
    const Access access = Access::of(fn_.op(id));
    const Shape& shape = fn_.shape(access.value);
    const int64_t perThread = elementCount(shape) / plan_.strategy.threads().count();
    const int64_t best =
        std::min({int64_t{gpu::kVectorBytes} / pattern.elementBytes, shape[pattern.innerAxis], perThread});
    if (pattern.vector >= best) return {};
    const int64_t bytes = best * pattern.elementBytes;
    for (size_t axis = 0; axis < access.box.size(); ++axis) {
      if (axis == pattern.innerAxis || shape[axis] == 1) continue;
      if (const auto blame = blameRemainder(access.box[axis].stride, best)) {
        return format(
            "{} bytes at a time need rows that are a multiple of {} elements apart, which the stride is not "
            "known to be{}. Pad the tensor's rows; in a signature, promise `:16`",
            bytes, best, *blame);
      }
    }
    if (const auto blame = blameRemainder(access.pointer, bytes);
        blame && (fn_.shape(access.pointer).empty() || fn_.shape(access.pointer)[pattern.innerAxis] == 1)) {
      return format(
          "{} bytes at a time need a start that is aligned to as many, which this is not known to be{}. Pad "
          "or align the tensor, or say so with `tl.multiple_of`; in a signature, promise `:16`",
          bytes, *blame);
    }
    return format(
        "{} bytes at a time need groups of {} neighbours that are aligned, and masked alike. Along axis {}, "
        "use a plain `tl.arange` and a mask such as `offsets < n`",
        bytes, best, pattern.innerAxis);
  }

  void remarkOnStaged(const gpu::Buffer& buffer, const AccessPattern& pattern, const std::string& access) {
    const int slots = plan_.rings[buffer.ring].slots;
    const std::string depth = slots > 1 ? format(", in {} stages", slots) : "";
    if (buffer.feed == Feed::Tma) return add(buffer.load, format("{}: a bulk tensor copy (TMA){}", access, depth));
    const std::string width = buffer.isShifted ? "in aligned chunks that are then shifted into place"
                                               : format("{} bytes a thread", pattern.vector * pattern.elementBytes);
    const std::string text =
        format("{}: {} copy it to shared memory, {}{}", access,
               buffer.feed == Feed::ProducerCopy ? "warps of its own" : "the computing warps", width, depth);
    if (pattern.innerAxis < 0)
      return add(buffer.load, text, adviseOnScatter(fn_, kernel_.structure, fn_.op(buffer.load)));
    const std::string advice = adviseOnWidth(buffer.load, pattern);
    if (buffer.feed != Feed::ProducerCopy) return add(buffer.load, text, advice);
    add(buffer.load, text,
        advice.empty() ? "a bulk copy (TMA) " + adviseOnTma(buffer.load, pattern) : "no bulk copy (TMA): " + advice);
  }

  std::string adviseOnTma(OpId id, const AccessPattern& pattern) const {
    using enum gpu::TmaBox::Obstacle;
    switch (std::get<gpu::TmaBox::Obstacle>(gpu::TmaBox::attempt(kernel_, id, options_.target.mapStyle))) {
      case NoBox:
        return "needs a box, and these rows are picked by index. If they are evenly spaced, address them with "
               "`tl.arange`";
      case Mask:
        return "needs a rectangular mask. Mask the load only at the tensor's edges, and apply the rest with `tl.where`";
      case Alignment: return "needs rows that are aligned to 16 bytes. Use a larger tile, or pad the tensor's rows";
      case Fill: return "fills only with zero. Use `other=0`";
      case Rank: return "needs a tile of at most two axes. Give each matrix of the batch a program of its own";
      case Stride: return "needs a row stride that is not negative, and follows from the arguments alone";
      case RowEnd:
        return format(
            "needs rows that end at a multiple of {} elements, which these are not known to{}. Pad that "
            "size; in a signature, promise `:16`",
            pattern.vector,
            blameRemainder(Access::of(fn_.op(id)).box[pattern.innerAxis].end, pattern.vector).value_or(""));
      case Extent: return "needs the distance between an axis's two bounds to follow from the arguments alone";
      case Base:
        return "needs, on this chip, an address that is an offset from an argument that is aligned to 16 bytes";
    }
    return {};
  }

  /// A load that feeds a `dot` in its own loop ought to run ahead of it.
  void remarkOnUnstaged(OpId id) {
    const OpId loop = kernel_.innermostLoop(id);
    const auto isBeside = [&](OpId dot) { return kernel_.innermostLoop(dot) == loop; };
    if (loop == kNoOp || fn_.type(fn_.op(id).result()).rank() < 2) return;
    if (std::none_of(kernel_.dots.begin(), kernel_.dots.end(), isBeside)) return;
    add(id, "it is not fetched ahead, so the product waits for memory", adviseOnPipelining(id, loop));
  }

  std::string adviseOnPipelining(OpId load, OpId loop) const {
    if (fn_.op(loop).kind == OpKind::While) return "only `for` loops with no `break` or `return` are pipelined";
    if (plan_.strategy.stages < 2) return "two stages do not fit in shared memory. Use smaller tiles";
    for (const OpId other : kernel_.accesses) {
      const Op& op = fn_.op(other);
      if (op.kind == OpKind::Load || !kernel_.structure.isWithin(other, loop) || !kernel_.mayOverlap(load, other))
        continue;
      return format("line {} may write the same memory, through {}. Write to a tensor of its own",
                    fn_.diagnose(op.location, "", "").where.line, nameTensors(fn_, kernel_.structure, op.pointer()));
    }
    if (!kernel_.isStable(load, loop)) return "the loop waits on an atomic or a volatile load. Move that out of it";
    if (kernel_.loopOf(load) != loop) return "it is under an `if`. Use a mask instead";
    return "that needs at least 8 rows of 32 bytes, at addresses that follow from the loop's counter and scalars, and "
           "not from the tiles that it computes";
  }

  // ---- Products

  void remarkOnDot(OpId id) {
    const Op& op = fn_.op(id);
    const gpu::DotPlan& dot = plan_.dots.at(id);
    const std::string product = format("dot, {} by {}", toString(fn_.type(op.lhs())), toString(fn_.type(op.rhs())));
    if (dot.unit == gpu::Unit::Fma)
      return add(id, product + ": plain multiply-adds, no tensor cores", adviseOnUnit(op));
    const auto place = [&](int operand) {
      const int buffer = (dot.left.ownAxis < dot.right.ownAxis) == (operand == 0) ? dot.left.buffer : dot.right.buffer;
      if (buffer < 0 && dot.unit == gpu::Unit::Tcgen05) return "tensor memory, where the warps first write it";
      return buffer < 0                                      ? "registers"
             : plan_.buffers[buffer].feed == Feed::Registers ? "shared memory, where the warps first write it"
                                                             : "shared memory";
    };
    const gpu::TargetInfo& target = options_.target;
    const bool missesFaster =
        dot.unit == gpu::Unit::Mma && (target.hasWgmma || (target.hasTcgen05 && isFloat(fn_.dtype(op.lhs()))));
    const std::string advice =
        format("the faster `{}` needs a result of two axes that is at least 64 by 16. Use larger tiles",
               target.hasWgmma ? "wgmma" : "tcgen05");
    add(id,
        format("{}: tensor cores, {}; the left from {}, the right from {}", product,
               decisions_.program.dotInstructions.at(id), place(0), place(1)),
        missesFaster ? advice : "");
  }

  std::string adviseOnUnit(const Op& dot) const {
    const Type& a = fn_.type(dot.lhs());
    if (options_.target.hasMfma) {
      const int elements = gpu::mfmaElements(fn_, dot);
      if (elements == 0) return "MFMA takes floats and signed 8-bit integers";
      return format("MFMA needs a depth of at least {}, and a result that has 16 columns, or 4 and 16 rows",
                    4 * elements);
    }
    if (!options_.target.hasDeepMma && (a.dtype == DType::F32 || a.dtype == DType::BF16))
      return "this chip's take only float16 and 8-bit numbers. Convert both operands to float16, if its range will do";
    if (a.dtype == DType::F32 && dot.precision() == Precision::Ieee) {
      return "tensor cores take float32 only as TF32. If ten bits of mantissa will do, leave `input_precision` at "
             "\"tf32\"; \"tf32x3\" is nearly as exact as \"ieee\"";
    }
    if (a.dtype == DType::F64 || (isInteger(a.dtype) && bitWidth(a.dtype) > 8)) {
      return "they are used for float32 and narrower floats, and for 8-bit integers";
    }
    return format("they need a result of at least 16 by 8, a depth of at least {}, and sums of 32 bits",
                  32 / byteSize(a.dtype));
  }

  // ---- The whole kernel

  void remarkOnResources() {
    const gpu::Program& program = decisions_.program;
    std::string warps = format("{} threads: {} warps compute", program.threads, plan_.strategy.warps);
    if (plan_.strategy.warps != options_.warps) warps += format(", where num_warps asked for {}", options_.warps);
    if (plan_.hasProducer()) warps += ", and the others fetch";
    remarks_.push_back({.text = warps});
    if (!plan_.hasProducer() && !plan_.strategy.whyNoProducer.empty())
      remarks_.push_back({.text = format("no warps are set aside to fetch, since {}", plan_.strategy.whyNoProducer)});
    remarks_.push_back(
        {.text = format("{} bytes of shared memory, of {}", program.sharedBytes, options_.target.sharedBytes)});
    for (const gpu::ExternalFunction& function : program.externals) {
      remarks_.push_back({.text = format("`{}` is a call into libdevice for each element", function.name)});
    }
    int stages = 0;
    for (const gpu::Ring& ring : plan_.rings) stages = std::max(stages, ring.slots);
    if (stages < 2) return;
    const std::string why = format(", where num_stages asked for {}, to save shared memory", options_.stages);
    remarks_.push_back({.text = format("{} stages{}", stages, stages < options_.stages ? why : "")});
  }

  const gpu::Decisions& decisions_;
  const gpu::AnalyzedKernel& kernel_;
  const Function& fn_;
  const gpu::Plan& plan_;
  const gpu::Options& options_;
  Remarks& remarks_;
};

void remarkOnPadding(const Function& fn, Remarks& remarks) {
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    if (info(op.kind).family != Family::Memory) return;
    const Shape& shape = fn.shape(op.value());
    Shape padded = shape;
    for (int64_t& size : padded) size = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
    if (padded == shape) return;
    remarks.push_back({op.location, format("{} is padded to {}", toString(shape), toString(padded)),
                       format("{}% of the lanes idle, since a GPU's tiles are powers of two. Choose such a size",
                              100 - 100 * elementCount(shape) / elementCount(padded))});
  });
}

void remarkOnScheduler(const gpu::Program& program, Remarks& remarks) {
  if (!program.scheduler.isPersistent) return;
  remarks.push_back({.text = program.scheduler.rounds == 1
                                 ? "each block stays resident, and runs one program after another"
                                 : "each block runs several programs, one after another"});
  if (program.scheduler.groupAxis >= 0) {
    remarks.push_back({.text = format("programs that would return at once are skipped, if each index along axis {} "
                                      "of the grid has at least {} programs",
                                      program.scheduler.groupAxis, gpu::TileScheduler::kLeastGroupSize)});
  }
  if (program.usesMulticast) {
    remarks.push_back({.text = "if the programs pair off, two blocks form a cluster and fetch once what both need"});
  }
}

}  // namespace

Remarks remarkOnGpu(const Function& fn, gpu::Options options) {
  Remarks remarks;
  remarkOnPadding(fn, remarks);
  options.inspect = [&](const gpu::Decisions& decisions) { GpuRemarker(decisions, options, remarks).run(); };
  remarkOnScheduler(gpu::compile(fn, options), remarks);
  return remarks;
}

Remark remarkOnFusion(const passes::Fusion& fusion) {
  return {.text = (fusion.isFused() ? "fused: " : "neighbouring programs are not fused: ") + fusion.remark};
}

Remark remarkOnRegisters(int registers, int spilledBytes) {
  if (spilledBytes == 0) return {.text = format("{} registers a thread, and no spills", registers)};
  return {.text = format("{} registers a thread, and {} bytes spilled", registers, spilledBytes),
          .advice = "the tiles do not fit in registers. Use smaller tiles, or more warps"};
}

}  // namespace despina::explain

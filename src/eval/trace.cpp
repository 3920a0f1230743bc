#include "eval/trace.h"

#include <algorithm>
#include <numeric>

#include "eval/bounded.h"
#include "ir/access.h"

namespace despina::eval {

using namespace ir;

namespace {

constexpr size_t kMostPatches = 500'000;

/// Whether `next` carries on where the one row of `last` ends, and the two have one live part between them.
bool extend(Patch& last, const Patch& next) {
  if (last.rows > 1 || next.rows > 1 || last.parameter != next.parameter || last.start + last.columns != next.start)
    return false;
  if (next.isLive()) {
    if (last.isLive() && (last.liveColumns.end < last.columns || next.liveColumns.begin > 0)) return false;
    const int64_t begin = last.isLive() ? last.liveColumns.begin : last.columns + next.liveColumns.begin;
    last.liveColumns = {begin, last.columns + next.liveColumns.end};
    last.liveRows = next.liveRows;
  }
  last.columns += next.columns;
  return true;
}

class Tracer final : public BoundedEvaluator {
 public:
  Tracer(const Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options)
      : BoundedEvaluator(fn, arguments, grid, options), grid_(grid) {
    require([](const Op& op) { return info(op.kind).family == Family::Control && !op.regions.empty(); });
    fn.walk(Function::body(), [&](OpId id) {
      const Op& op = fn.op(id);
      for (size_t i = 0; info(op.kind).family == Family::Memory && i < op.operands.size(); ++i) {
        if (i < 2 || (i > 2 && op.kind != OpKind::CompareSwap)) require(op.operands[i]);
      }
    });
    requirePending();
  }

  bool readsMemory() const {
    bool found = false;
    fn_.walk(Function::body(),
             [&](OpId id) { found |= isRequired(id) && info(fn_.op(id).kind).family == Family::Memory; });
    return found;
  }

  /// Adds to `whole` only once the program has ended.
  void traceProgram(int64_t number, Trace& whole) {
    part_ = {};
    number_ = number;
    runProgram({static_cast<int32_t>(number % grid_.x), static_cast<int32_t>(number / grid_.x % grid_.y),
                static_cast<int32_t>(number / grid_.x / grid_.y)});
    ++whole.programs;
    whole.operations += part_.operations;
    whole.patches.insert(whole.patches.end(), part_.patches.begin(), part_.patches.end());
    for (const auto& [id, lanes] : part_.accesses) {
      whole.accesses[id].all += lanes.all;
      whole.accesses[id].live += lanes.live;
    }
  }

 private:
  /// One axis of an access.
  struct Axis {
    int64_t size = 1;
    int64_t stride = 0;
    Patch::Interval live{0, 1};
    /// How far the pointers' tile and the mask's move with it.
    int64_t pointerStep = 0;
    int64_t maskStep = 0;

    bool isRegular() const { return size > 1 && pointerStep == 0 && maskStep == 0; }
  };

  void reach(OpId id) override {
    const Op& op = fn_.op(id);
    part_.operations += static_cast<double>(operationsOf(op));
    if (info(op.kind).family == Family::Memory) record(id);
    if (!isRequired(id)) return;
    if (info(op.kind).effect != Effect::Writes) return runOp(id);
    Op peek = op;
    peek.kind = OpKind::Load;
    peek.attributes = MemoryAttributes{};
    if (op.kind == OpKind::CompareSwap) peek.operands.pop_back();
    runAccess(peek);
  }

  int64_t operationsOf(const Op& op) const {
    if (op.kind == OpKind::Dot) {
      const Shape& shape = fn_.shape(op.result());
      const int last = static_cast<int>(shape.size()) - 1;
      const int64_t depth = std::min(liveLength(op.operands[0], last), liveLength(op.operands[1], last - 1));
      return 2 * (last == 2 ? shape[0] : 1) * liveLength(op.operands[0], last - 1) * liveLength(op.operands[1], last) *
             depth;
    }
    const bool computes = info(op.kind).family == Family::Arithmetic || op.kind == OpKind::Math ||
                          op.kind == OpKind::Reduce || op.kind == OpKind::Scan;
    if (!computes || !isFloat(fn_.dtype(op.operands[0]))) return 0;
    return fn_.type(op.operands[0]).elementCount() * (op.kind == OpKind::Fma ? 2 : 1);
  }

  /// How much of a tile is live along an axis, if it comes from a load; otherwise all of it.
  int64_t liveLength(ValueId tile, int axis) const {
    const Op* op = fn_.definer(tile);
    if (op && op->kind == OpKind::Load) return axesOf(Access::of(*op))[axis].live.size();
    if (op && op->kind == OpKind::Cast) return liveLength(op->operands[0], axis);
    for (int i = 0; op && op->kind == OpKind::View && i < op->axes().size(); ++i) {
      if (op->axes()[i] == axis && fn_.shape(op->operands[0])[i] > 1) return liveLength(op->operands[0], i);
    }
    return fn_.shape(tile)[axis];
  }

  std::vector<Axis> axesOf(const Access& access) const {
    const auto scalar = [&](ValueId value) { return static_cast<int64_t>(tiles_[value][0]); };
    const auto stepOf = [&](ValueId value, int axis) {
      return fn_.shape(value).empty() || fn_.shape(value)[axis] == 1 ? 0 : AxisSplit(fn_.shape(value), axis).inner;
    };
    std::vector<Axis> axes;
    for (const int64_t size : fn_.shape(access.value)) {
      const auto number = static_cast<int>(axes.size());
      Axis& axis =
          axes.emplace_back(Axis{size, 0, {0, size}, stepOf(access.pointer, number), stepOf(access.mask, number)});
      if (access.box.empty()) continue;
      axis.stride = scalar(access.box[number].stride);
      axis.live.begin = std::clamp<int64_t>(scalar(access.box[number].begin), 0, size);
      axis.live.end = std::clamp<int64_t>(scalar(access.box[number].end), axis.live.begin, size);
    }
    return axes;
  }

  /// Rows that the compiler could not prove to be evenly spaced often are.
  void findEvenRows(const Access& access, std::vector<Axis>& axes) const {
    const Tile& rows = tiles_[access.pointer];
    const auto axis = std::ranges::find(axes, 1, &Axis::pointerStep);
    if (axis == axes.end() || axis->size != rows.size()) return;
    const auto step = static_cast<int64_t>(rows[1] - rows[0]);
    const int size = byteSize(fn_.dtype(access.value));
    const auto isUneven = [&](uint64_t row, uint64_t next) { return next - row != step; };
    if (step % size != 0 || std::ranges::adjacent_find(rows, isUneven) != rows.end()) return;
    axis->stride += step / size;
    axis->pointerStep = 0;
  }

  void record(OpId id) {
    const Op& op = fn_.op(id);
    std::vector<Axis> axes = axesOf(Access::of(op));
    findEvenRows(Access::of(op), axes);
    const auto take = [&](auto suits) {
      const auto found = std::find_if(axes.rbegin(), axes.rend(), suits);
      return found == axes.rend() ? Axis{} : std::exchange(*found, Axis{});
    };
    const Axis across = take([](const Axis& axis) { return axis.isRegular() && axis.stride == 1; });
    const bool mayJoinUp = across.size == 1 && std::any_of(axes.begin(), axes.end(), [](const Axis& axis) {
                             return axis.size > 1 && (axis.stride == 1 || axis.pointerStep != 0);
                           });
    const Axis down = take([&](const Axis& axis) { return axis.isRegular() && !mayJoinUp; });
    axes.push_back(take([](const Axis& axis) { return axis.stride == 1; }));  // innermost, so that neighbours join up
    const auto stepped =
        std::find_if(axes.rbegin(), axes.rend(), [](const Axis& axis) { return axis.size > 1 && axis.stride > 1; });
    const Patch blank{.program = number_,
                      .elementBytes = byteSize(fn_.dtype(op.operands[2])),
                      .writes = op.kind != OpKind::Load,
                      .pitch = down.size == 1 && stepped != axes.rend() ? stepped->stride : down.stride,
                      .rows = down.size,
                      .columns = across.size,
                      .liveRows = down.live,
                      .liveColumns = across.live};
    firstOfAccess_ = part_.patches.size();
    addPatches(id, blank, axes, {});
    if (part_.patches.size() > kMostPatches) throw Error("too-long", "the program is too long to trace");
  }

  /// Where the loops over the axes that no patch covers have got to.
  struct Place {
    int64_t pointer = 0;
    int64_t mask = 0;
    uint64_t offset = 0;
    bool isLive = true;
  };

  void addPatches(OpId id, const Patch& blank, std::span<const Axis> axes, Place place) {
    if (axes.empty()) return addPatch(id, blank, place);
    const Axis& axis = axes.front();
    for (int64_t i = 0; i < axis.size; ++i) {
      addPatches(id, blank, axes.subspan(1),
                 {place.pointer + i * axis.pointerStep, place.mask + i * axis.maskStep,
                  place.offset + static_cast<uint64_t>(i) * axis.stride,
                  place.isLive && i >= axis.live.begin && i < axis.live.end});
    }
  }

  void addPatch(OpId id, Patch patch, Place place) {
    const Op& op = fn_.op(id);
    if (!place.isLive || tiles_[op.operands[1]][place.mask] == 0) patch.liveRows = {};
    Trace::Lanes& lanes = part_.accesses[id];
    lanes.all += static_cast<double>(patch.rows * patch.columns);
    lanes.live += static_cast<double>(patch.liveRows.size() * patch.liveColumns.size());

    const uint64_t address = tiles_[op.operands[0]][place.pointer] + place.offset * patch.elementBytes;
    const std::vector<int>& origins = originsOf(op.operands[0]);
    const std::optional<int> parameter = origins.size() == 1 ? origins[0] : ownerOf(op, address);
    if (!parameter) return;
    patch.parameter = *parameter;
    patch.start = static_cast<int64_t>(address - arguments_[*parameter]) / patch.elementBytes;
    constexpr int64_t kFar = int64_t{1} << 40;  // only a masked-off lane goes there, and no picture could show it
    if (patch.start < -kFar || patch.start > kFar || patch.pitch < -kFar || patch.pitch > kFar) return;
    if (part_.patches.size() == firstOfAccess_ || !extend(part_.patches.back(), patch)) part_.patches.push_back(patch);
  }

  Grid grid_;
  int64_t number_ = 0;
  Trace part_;
  size_t firstOfAccess_ = 0;
};

}  // namespace

Trace trace(const Function& fn, std::span<const uint64_t> arguments, Grid grid, std::span<const Storage> storages,
            std::chrono::milliseconds budget) {
  const auto deadline = std::chrono::steady_clock::now() + budget;
  const Options options{.isInterrupted = [&] { return std::chrono::steady_clock::now() > deadline; },
                        .isConfined = true,
                        .storages = storages};
  Tracer tracer(fn, arguments, grid, options);
  // Steps of the golden section keep the sample spread evenly, wherever it is cut off.
  const int64_t count = int64_t{grid.x} * grid.y * grid.z;
  auto step = static_cast<int64_t>(0.618 * static_cast<double>(count));
  while (std::gcd(step, count) != 1) ++step;
  Trace found;
  try {
    for (int64_t next = count - 1; found.programs < count && found.patches.size() < kMostPatches;
         next = (next + step) % count) {
      tracer.traceProgram(next, found);
    }
  } catch (const Error&) {
    return found;
  }
  return found;
}

bool tracingReadsMemory(const Function& fn) {
  const std::vector<Storage> storages(fn.parameters.size());
  return Tracer(fn, std::vector<uint64_t>(storages.size()), {}, {.storages = storages}).readsMemory();
}

}  // namespace despina::eval

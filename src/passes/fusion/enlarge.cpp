#include "passes/fusion/enlarge.h"

#include <algorithm>

#include "ir/control.h"
#include "ir/rewrite.h"
#include "passes/fusion/tiles.h"

namespace despina::passes::fusion {

using namespace ir;

namespace {

/// One copy of a loop that is split.
struct LoopPart {
  OpId loop = kNoOp;
  /// Whether all members are in it, and its edge tests hold.
  bool isCommon = false;
  /// Otherwise, which elements belong to a member that runs this iteration.
  GroupTiles::Masker isActive;
  /// For a part that one member runs alone: that member's values from outside the loop.
  Recomputer* member = nullptr;
};

class Enlarger {
 public:
  Enlarger(const Variation& variation, const Placements& placements, const Group& group, Extents extents)
      : variation_(variation),
        source_(variation.source),
        fn_(source_.fn),
        placements_(placements),
        group_(group),
        extents_(extents),
        tiles_(variation, group, extents, leader_) {}

  /// All but the `yield`.
  void write(Builder out, BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      const Op& op = fn_.op(id);
      out.location = op.location;
      const bool takesTile = std::ranges::any_of(op.operands, [&](ValueId v) { return !fn_.type(v).isScalar(); });
      const bool givesTile = std::ranges::any_of(op.results, [&](ValueId v) { return !fn_.type(v).isScalar(); });
      const bool isControl = info(op.kind).family == Family::Control;
      if (op.kind == OpKind::Yield || (op.kind == OpKind::Assume && (takesTile || variation_.varies(op.source()))))
        continue;
      if (placements_.splits().contains(id)) {
        writeSplitLoop(out, id);
      } else if (isControl && !source_.isRepeatable(id)) {
        writeControl(out, id);
      } else if (!takesTile && !givesTile) {
        writeScalarWork(out, id);
      } else if (isIndexLike(op) && givesTile) {
        for (const Placement placement : placements_.of(op.result())) writeIndexLike(out, id, placement);
      } else {
        writeTileWork(out, id);
      }
    }
  }

 private:
  ValueId leaderOf(ValueId scalar) const {
    if (fn_.parameterIndex(scalar)) return scalar;
    if (scalars_[scalar] == kNoValue) throw Declined{"an id is used before the stride between ids is known"};
    return scalars_[scalar];
  }

  bool isMembersOwn(ValueId value) const {
    return part_.member != nullptr && variation_.varies(value) && !source_.structure.isWithin(value, part_.loop);
  }

  ValueId scalarOf(ValueId scalar) const { return isMembersOwn(scalar) ? (*part_.member)(scalar) : leaderOf(scalar); }

  FusedTile tileOf(Builder& out, ValueId tile, Placement placement) {
    if (placement == Placement() && isMembersOwn(tile)) return {(*part_.member)(tile)};
    if (const auto found = made_.find({tile, placement}); found != made_.end()) return found->second;
    const Placement has = *placements_.of(tile).begin();
    return {tiles_.replicate(out, made_.at({tile, has}).value, has, placement)};
  }

  ValueId settled(Builder& out, ValueId value, Placement placement) {
    return fn_.type(value).isScalar() ? scalarOf(value) : tiles_.settle(out, tileOf(out, value, placement), placement);
  }

  void bind(ValueId original, Placement placement, ValueId value) {
    (fn_.type(original).isScalar() ? scalars_[original] : made_[{original, placement}].value) = value;
  }

  ValueId mayAccess(Builder& out, const Shape& shape, Placement placement) const {
    const ValueId isPresent = tiles_.isPresent(out, shape, placement);
    if (!part_.isActive || placement == Placement()) return isPresent;
    return out.binary(OpKind::And, isPresent, part_.isActive(out, shape, placement));
  }

  FusedTile spread(Builder& out, ValueId scalar, const Shape& shape, Placement placement) const {
    if (part_.member != nullptr || placement == Placement()) return {out.broadcast(scalarOf(scalar), shape)};
    return tiles_.spread(out, scalar, shape, placement, std::bind_front(&Enlarger::mayAccess, this));
  }

  /// For the leader, or for the member that runs alone. What only other members need is never used, and goes.
  void writeScalarWork(Builder& out, OpId id) {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::Assert && variation_.varies(op.condition()))
      throw Declined{"each neighbour makes an assertion"};
    Cloner cloner(out);
    for (const ValueId input : source_.inputsOf(id)) cloner.map(input, scalarOf(input));
    cloner.clone({id});
    for (const ValueId result : op.results) {
      const ValueId answer = group_.answer(fn_, result);
      scalars_[result] = answer != kNoValue ? answer : cloner[result];
    }
  }

  void writeIndexLike(Builder& out, OpId id, Placement placement) {
    const Op& op = fn_.op(id);
    const Type type = tiles_.enlarged(fn_.type(op.result()), placement);
    FusedTile made;
    if (part_.isCommon && placement == Placement() && placements_.splits().at(part_.loop).edgeTests.contains(id)) {
      made.value = out.boolean(true, type.shape);
    } else if (op.operands.empty()) {
      made.value = out.emit(op.kind, {}, type, op.attributes);
      for (int i = 0; i < kMostDirections; ++i) {
        if (op.kind == OpKind::Iota && placement.axes[i] >= 0) made.drift[i] = -fn_.shape(op.result())[0];
      }
    } else if (op.kind == OpKind::View && fn_.type(op.source()).isScalar()) {
      made = spread(out, op.source(), type.shape, placement);
    } else if (op.kind == OpKind::View) {
      made = tileOf(out, op.source(), placementOfOperand(fn_, op, 0, placement));
      made.value = out.view(made.value, type.shape, op.axes());
    } else {
      std::vector<FusedTile> operands;
      for (const ValueId operand : op.operands) operands.push_back(tileOf(out, operand, placement));
      made = tiles_.apply(out, op, std::move(operands), placement);
    }
    made_[{op.result(), placement}] = made;
  }

  void writeTileWork(Builder& out, OpId id) {
    const Op& op = fn_.op(id);
    const auto isUsed = [&](ValueId result) { return fn_.type(result).isScalar() || !placements_.of(result).empty(); };
    if (!fn_.mustRun(id) && std::ranges::none_of(op.results, isUsed)) return;
    const Placement placement = placements_.of(id);
    const bool isAccess = info(op.kind).family == Family::Memory;
    Values operands;
    if (isAccess) operands.push_back(tiles_.addressesOf(out, tileOf(out, op.pointer(), placement), placement));
    for (int i = isAccess ? 1 : 0; i < op.operands.size(); ++i)
      operands.push_back(settled(out, op.operands[i], placementOfOperand(fn_, op, i, placement)));
    if (isAccess)
      operands[1] = out.binary(OpKind::And, operands[1], mayAccess(out, out.fn.shape(operands[1]), placement));

    // The copy brings the region of a reduction with it.
    Cloner cloner(out);
    cloner.clone({id});
    Op& copy = out.fn.op(out.fn.block(out.block).ops.back());
    copy.operands = std::move(operands);
    for (const ValueId result : op.results) {
      out.fn.setType(cloner[result], tiles_.enlarged(fn_.type(result), placement));
      bind(result, placement, cloner[result]);
    }
  }

  /// The channels of a branch or a loop that anything needs, and how each is placed.
  std::map<size_t, Placement> channelsInUse(OpId id) const {
    std::map<size_t, Placement> used;
    const Values& results = fn_.op(id).results;
    for (size_t i = 0; i < results.size(); ++i) {
      if (fn_.type(results[i]).isScalar()) used[i] = {};
      for (const Placement placement : placements_.of(results[i])) used[i] = placement;
    }
    return used;
  }

  Values fill(Builder& out, OpId id, int source) {
    Values values;
    for (const auto& [i, placement] : channelsInUse(id))
      values.push_back(settled(out, channelsOf(fn_, id).sources[source][i], placement));
    return values;
  }

  void addArguments(Builder& inside, OpId id, size_t region) {
    for (const auto& [i, placement] : channelsInUse(id)) {
      const ValueId argument = channelsOf(fn_, id).arguments[region][i];
      bind(argument, placement, inside.fn.addArgument(inside.block, tiles_.enlarged(fn_.type(argument), placement)));
    }
  }

  void bindResults(OpId id, const Values& results) {
    auto result = results.begin();
    for (const auto& [i, placement] : channelsInUse(id)) bind(fn_.op(id).results[i], placement, *result++);
  }

  void writeControl(Builder& out, OpId id) {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::For)
      return bindResults(id, writeLoop(out, id, kNoValue, scalarOf(op.tripCount()), fill(out, id, 0)));
    const Values operands = op.kind == OpKind::If ? Values{scalarOf(op.condition())} : fill(out, id, 0);
    std::vector<BlockId> regions;
    Values yielded;
    for (const int region : {0, 1}) {
      Builder inside = out.at(out.fn.addBlock());
      if (op.kind == OpKind::While) addArguments(inside, id, region);
      write(inside, op.regions[region]);
      const bool isTest = op.kind == OpKind::While && region == 0;
      yielded = isTest ? Values{scalarOf(fn_.yielded(op.regions[0])[0])} : fill(inside, id, region);
      inside.yield(yielded);
      regions.push_back(inside.block);
    }
    bindResults(id, out.fn.op(out.create(op.kind, operands, out.typesOf(yielded), op.attributes, regions)).results);
  }

  /// Runs the iterations from `first`, which is kNoValue unless this is a remainder, up to `end`.
  Values writeLoop(Builder& out, OpId id, ValueId first, ValueId end, Values state) {
    const Op& op = fn_.op(id);
    const bool isRemainder = first != kNoValue;
    Builder inside = out.at(out.fn.addBlock());
    const ValueId counter = inside.fn.addArgument(inside.block, out.fn.type(end));
    scalars_[counterOf(id)] = isRemainder ? inside.binary(OpKind::Add, first, counter) : counter;
    addArguments(inside, id, 0);
    write(inside, op.regions[0]);
    Values next = fill(inside, id, 1);
    if (isRemainder) keepInactive(inside, id, next);
    inside.yield(next);

    LoopAttributes attributes = op.loop();
    attributes.isBrief = isRemainder;
    const std::vector<Type> types = out.typesOf(state);
    state.insert(state.begin(),
                 isRemainder ? out.binary(OpKind::Sub, out.binary(OpKind::Max, end, first), first) : end);
    return out.fn.op(out.create(OpKind::For, state, types, attributes, {inside.block})).results;
  }

  void keepInactive(Builder& inside, OpId loop, Values& next) const {
    const Values& arguments = inside.fn.block(inside.block).arguments;
    for (const auto& [i, placement] : channelsInUse(loop))
      next[i] = inside.select(part_.isActive(inside, inside.fn.shape(next[i]), placement), next[i], arguments[i + 1]);
  }

  ValueId counterOf(OpId loop) const { return fn_.block(fn_.op(loop).regions[0]).arguments[0]; }

  Recomputer memberAt(Builder& out, ValueId place) const {
    return Recomputer::forMember(variation_, out, leader_, {place, kNoValue});
  }

  /// Members that the group lacks count too. That can only make it fewer, and leaves in sight how it follows the id.
  ValueId commonIterations(Builder& out, OpId loop, const LoopSplit& split) const {
    const ValueId count = fn_.op(loop).tripCount();
    const auto wide = [&](ValueId value) { return out.cast(value, DType::I64); };
    const auto number = [&](int64_t value) { return out.integer({DType::I64}, value); };
    ValueId common = leaderOf(count);
    if (!split.hasCommonPart) return out.integer(fn_.type(count), 0);
    for (int place = 0; place < extents_[0]; ++place) {
      Recomputer member =
          memberAt(out, mayLoad(loop, split) ? clampedPlace(out, place) : out.integer({DType::I32}, place));
      common = out.binary(OpKind::Min, common, member(count));
      for (const auto& [id, test] : split.edgeTests) {
        const ValueId start = wide(evaluate(out, test.start, DType::I32, leader_));
        ValueId room = out.binary(OpKind::Sub, wide(member(test.bound)), start);
        room = out.binary(OpKind::Max, out.binary(OpKind::Add, room, number(test.step - 1 - test.lastLane)), number(0));
        const ValueId passing =
            out.binary(OpKind::Min, out.binary(OpKind::Div, room, number(test.step)), number(INT32_MAX));
        common = out.binary(OpKind::Min, common, out.cast(passing, fn_.dtype(count)));
      }
    }
    return out.binary(OpKind::Max, common, out.integer(fn_.type(count), 0));
  }

  /// Whether a member's bounds may take more than arithmetic, which is safe only for one that the group has.
  bool mayLoad(OpId loop, const LoopSplit& split) const {
    std::set<ValueId> seen;
    Values pending{fn_.op(loop).tripCount()};
    for (const auto& [id, test] : split.edgeTests) pending.push_back(test.bound);
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (variation_.stepsOf(value) || !seen.insert(value).second) continue;
      const Op* op = fn_.definer(value);
      if (!op || !isElementwise(op->kind) || op->kind == OpKind::Hint) return true;
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
    return false;
  }

  ValueId clampedPlace(Builder& out, int place) const {
    const ValueId last = out.binary(OpKind::Sub, group_.counts[0], out.integer({DType::I32}, 1));
    return out.binary(OpKind::Min, last, out.integer({DType::I32}, place));
  }

  void writeSplitLoop(Builder& out, OpId id) {
    const LoopSplit& split = placements_.splits().at(id);
    const ValueId common = commonIterations(out, id, split);
    Values state = fill(out, id, 0);
    part_ = {.loop = id, .isCommon = true};
    if (split.hasCommonPart) state = writeLoop(out, id, kNoValue, common, state);
    part_.isCommon = false;
    const bool isSerial = split.remainder == LoopSplit::Remainder::Serial;
    state = isSerial ? writeSerialRemainder(out, id, common, state) : writePredicatedRemainder(out, id, common, state);
    part_ = {};
    bindResults(id, state);
  }

  Values writePredicatedRemainder(Builder& out, OpId id, ValueId first, const Values& state) {
    const ValueId count = fn_.op(id).tripCount();
    ValueId longest = leaderOf(count);
    for (int place = 1; place < extents_[0]; ++place)
      longest = out.binary(OpKind::Max, longest, memberAt(out, clampedPlace(out, place))(count));
    part_.isActive = [&](Builder& inside, const Shape& shape, Placement placement) {
      const auto isPresent = std::bind_front(&GroupTiles::isPresent, &tiles_);
      const ValueId counts =
          tiles_.settle(inside, tiles_.spread(inside, count, shape, placement, isPresent), placement);
      return inside.binary(OpKind::Lt, inside.broadcast(leaderOf(counterOf(id)), shape), counts);
    };
    return writeLoop(out, id, first, longest, state);
  }

  Values writeSerialRemainder(Builder& out, OpId id, ValueId first, Values state) {
    Builder turn = out.at(out.fn.addBlock());
    const ValueId place = out.fn.addArgument(turn.block, {DType::I32});
    const std::vector<Type> types = out.typesOf(state);
    Values carried;
    for (const Type& type : types) carried.push_back(out.fn.addArgument(turn.block, type));

    Recomputer member = memberAt(turn, place);
    part_.member = &member;
    part_.isActive = [&](Builder& inside, const Shape& shape, Placement placement) {
      const ValueId owner = tiles_.memberAt(inside, shape, placement, 0);
      return inside.binary(OpKind::Eq, owner, inside.broadcast(place, shape));
    };
    turn.yield(writeLoop(turn, id, first, member(fn_.op(id).tripCount()), carried));
    part_.member = nullptr;
    state.insert(state.begin(), group_.counts[0]);
    return out.fn.op(out.create(OpKind::For, state, types, LoopAttributes{.isBrief = true}, {turn.block})).results;
  }

  const Variation& variation_;
  const Source& source_;
  const Function& fn_;
  const Placements& placements_;
  const Group& group_;
  Extents extents_;
  const Lookup leader_ = [this](ValueId scalar) { return leaderOf(scalar); };
  GroupTiles tiles_;

  IdMap<ValueId, ValueId> scalars_{kNoValue};
  std::map<std::pair<ValueId, Placement>, FusedTile> made_;
  LoopPart part_;
};

}  // namespace

void writeEnlargedBody(Builder& out, const Variation& variation, const Placements& placements, const Group& group,
                       Extents extents) {
  Enlarger(variation, placements, group, extents).write(out, Function::body());
}

}  // namespace despina::passes::fusion

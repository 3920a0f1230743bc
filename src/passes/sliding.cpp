#include "passes/sliding.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/control.h"
#include "ir/rewrite.h"

namespace despina::passes {

using namespace ir;

namespace {

bool isSplat(const Function& fn, ValueId tile) {
  const Op* view = fn.definer(tile, OpKind::View);
  return fn.constantBits(tile) || (view && fn.type(view->source()).isScalar());
}

ValueId elementOfSplat(Builder& out, ValueId tile) {
  const std::optional<uint64_t> bits = out.fn.constantBits(tile);
  return bits ? out.constant({out.fn.dtype(tile)}, *bits) : out.fn.definer(tile)->source();
}

struct Move {
  OpKind kind;
  ValueId splat;
  int scale;
};

/// The moves that lead from the carried tile `current` to `next`; none if anything else happens to it.
std::vector<Move> movesOf(const Function& fn, ValueId current, ValueId next) {
  std::vector<Move> moves;
  while (next != current) {
    const Op* op = fn.definer(next);
    if (!op || (op->kind != OpKind::Add && op->kind != OpKind::Sub && op->kind != OpKind::Offset)) return {};
    const int amount = op->kind == OpKind::Add && !isSplat(fn, op->rhs()) ? 0 : 1;
    const int scale = op->kind == OpKind::Offset ? op->scale() : 0;
    if (!isSplat(fn, op->operands[amount]) || (!moves.empty() && moves[0].scale != scale)) return {};
    moves.push_back({op->kind, op->operands[amount], scale});
    next = op->operands[1 - amount];
  }
  return moves;
}

class Slider {
 public:
  explicit Slider(Function& fn) : fn_(fn) {}

  void run() {
    visit(Function::body());
    fn_.walk(Function::body(), [&](OpId id) {
      for (ValueId& operand : fn_.op(id).operands) {
        if (replacements_.contains(operand)) operand = replacements_[operand];
      }
    });
  }

 private:
  void visit(BlockId block) {
    for (const OpId id : std::exchange(fn_.block(block).ops, {})) {
      for (const BlockId region : fn_.op(id).regions) visit(region);
      Builder out(fn_, block, fn_.op(id).location);
      std::vector<OpId> after;
      for (size_t i = fn_.op(id).kind == OpKind::For ? fn_.op(id).results.size() : 0; i-- > 0;) {
        std::ranges::copy(slide(out, id, i), std::back_inserter(after));
      }
      out.append(id);
      for (const OpId each : after) out.append(each);
    }
  }

  /// Swaps channel `i` for a distance, if it can. Gives the operations that must follow the loop.
  std::vector<OpId> slide(Builder& before, OpId loop, size_t i) {
    const BlockId body = fn_.op(loop).regions[0];
    const ValueId current = fn_.block(body).arguments[i + 1];
    const ValueId initial = fn_.op(loop).operands[i + 1];
    const Type& type = fn_.type(current);
    if (type.isScalar() || isFloat(type.dtype) || type.dtype == DType::I1) return {};
    const std::vector<Move> moves = movesOf(fn_, current, fn_.yielded(body)[i]);
    if (moves.empty()) return {};

    const bool isPointer = type.dtype == DType::Pointer;
    const Type distanceType{isPointer ? DType::I64 : type.dtype};
    const auto moved = [&](Builder& out, ValueId distance) {
      const ValueId amount = out.broadcast(distance, type.shape);
      return isPointer ? out.offset(initial, amount, moves[0].scale) : out.binary(OpKind::Add, initial, amount);
    };
    fn_.op(loop).operands.push_back(before.integer(distanceType, 0));
    ValueId distance = fn_.addArgument(body, distanceType);

    const std::vector<OpId> ops = std::exchange(fn_.block(body).ops, {});
    Builder inside = before.at(body);
    replacements_[current] = moved(inside, distance);
    for (size_t k = 0; k + 1 < ops.size(); ++k) inside.append(ops[k]);
    for (const Move& move : moves) {
      const ValueId amount = inside.cast(elementOfSplat(inside, move.splat), distanceType.dtype);
      distance = inside.binary(move.kind == OpKind::Sub ? OpKind::Sub : OpKind::Add, distance, amount);
    }
    inside.append(ops.back());
    fn_.yielded(body).push_back(distance);

    Builder after = before.at(fn_.addBlock());
    const ValueId result = fn_.op(loop).results[i];
    replacements_[result] = moved(after, fn_.addResult(loop, distanceType));
    eraseChannel(fn_, loop, i);
    return fn_.block(after.block).ops;
  }

  Function& fn_;
  std::map<ValueId, ValueId> replacements_;
};

}  // namespace

void carryDistances(Function& fn) { Slider(fn).run(); }

}  // namespace despina::passes

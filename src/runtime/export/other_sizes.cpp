#include "runtime/export/other_sizes.h"

#include <algorithm>
#include <utility>

#include "analysis/structure.h"

namespace despina::runtime {
namespace {

/// A wrong guess here costs only speed, since a call tests whatever facts are kept.
class SizeRoles {
 public:
  SizeRoles(const ir::Function& fn, std::span<const ir::Facts> facts) : fn_(fn), structure_(fn), facts_(facts) {
    ir::Values addresses;
    fn.walk(ir::Function::body(), [&](ir::OpId id) {
      if (info(fn.op(id).kind).family == ir::Family::Memory) addresses.push_back(fn.op(id).operands[0]);
    });
    isInAddress = termsOf(addresses, Factors::Any);
    const IdMap<ir::ValueId, bool> isContiguous = termsOf(addresses, Factors::OnlyOne);
    ir::Values innerBounds;
    fn.walk(ir::Function::body(), [&](ir::OpId id) {
      const ir::Op& op = fn.op(id);
      for (int side = 0; side < 2 && info(op.kind).family == ir::Family::Comparison; ++side) {
        const ir::ValueId index = unwrapped(op.operands[side]);
        if (isContiguous[index] && !fn.type(index).isScalar()) innerBounds.push_back(op.operands[1 - side]);
      }
    });
    isInInnerBound = termsOf(innerBounds, Factors::Any);
  }

  IdMap<ir::ValueId, bool> isInAddress;
  IdMap<ir::ValueId, bool> isInInnerBound;

 private:
  enum class Factors : uint8_t { Any, OnlyOne };

  static bool keepsValue(const ir::Op& op) {
    return info(op.kind).family == ir::Family::Shape || op.kind == ir::OpKind::Cast || op.kind == ir::OpKind::Hint;
  }

  ir::ValueId unwrapped(ir::ValueId value) const {
    for (const ir::Op* op = fn_.definer(value); op && keepsValue(*op); op = fn_.definer(value)) value = op->operands[0];
    return value;
  }

  bool isOne(ir::ValueId value) const {
    const std::optional<int> parameter = fn_.parameterIndex(unwrapped(value));
    return parameter ? facts_[*parameter].isOne : fn_.constantInteger(unwrapped(value)) == 1;
  }

  /// The values from which these are made by sums and products.
  IdMap<ir::ValueId, bool> termsOf(ir::Values pending, Factors factors) const {
    using enum ir::OpKind;
    const auto isLinear = [&](const ir::Op& op) {
      if (op.kind == Mul) return factors == Factors::Any || isOne(op.operands[0]) || isOne(op.operands[1]);
      return keepsValue(op) || op.kind == Offset || op.kind == Add || op.kind == Sub;
    };
    IdMap<ir::ValueId, bool> found;
    while (!pending.empty()) {
      const ir::ValueId value = pending.back();
      pending.pop_back();
      if (found[value]) continue;
      found[value] = true;
      const ir::Op* op = fn_.definer(value);
      const ir::Values sources = op && isLinear(*op) ? op->operands : structure_.sources(value);
      pending.insert(pending.end(), sources.begin(), sources.end());
    }
    return found;
  }

  const ir::Function& fn_;
  const analysis::Structure structure_;
  std::span<const ir::Facts> facts_;
};

}  // namespace

std::vector<ir::Facts> factsForOtherSizes(const ir::Function& fn, std::span<const ir::Facts> own,
                                          std::span<const ir::Facts> inherent) {
  const SizeRoles roles(fn, own);
  const ir::Values& parameters = fn.block(ir::Function::body()).arguments;
  std::vector<ir::Facts> facts(own.begin(), own.end());
  for (const bool freesInnerBounds : {false, true}) {
    for (size_t i = 0; i < facts.size(); ++i) {
      const ir::ValueId value = parameters[i];
      if (fn.dtype(value) == DType::Pointer || roles.isInAddress[value]) continue;
      if (roles.isInInnerBound[value] && !freesInnerBounds) continue;
      facts[i].divisor = std::min(facts[i].divisor, inherent[i].divisor);
      facts[i].isOne = inherent[i].isOne;
    }
    if (!std::ranges::equal(facts, own)) break;
  }
  return facts;
}

}  // namespace despina::runtime

#include "cpu/fusion_target.h"

#include <algorithm>
#include <set>

#include "analysis/structure.h"
#include "cpu/machine/target.h"

namespace despina::cpu {

using namespace ir;

namespace {

/// The micro-kernel adds products one by one in order of depth, whatever the tile. But how many steps of a loop are
/// merged depends on the tile, which shows if sums are narrowed after each step, or if two dots share them. So does
/// the choice of an instruction for bfloat16.
bool roundsAlikeOn(const Target& target, const Function& fn, const Op& dot) {
  const DType operands = fn.dtype(dot.lhs());
  const DType sums = fn.dtype(dot.result());
  if (!isFloat(sums)) return true;
  return bitWidth(sums) >= std::max(32, bitWidth(operands)) && !fn.definer(dot.operands[2], OpKind::Dot) &&
         !target.multipliesTilesOf(operands) && !target.multipliesGroupsOf(operands);
}

/// LLVM contracts a product with a sum only if one loop computes both and nothing else there reads the product. That
/// is the same at any tile size for a product that has one reader and derives from a dot, so that it is never hoisted.
bool contractsAlikeWhenLarger(const Function& fn) {
  if (!fn.allowsContraction) return true;
  const analysis::Structure structure(fn);
  std::set<ValueId> fromDots;
  std::set<ValueId> products;
  bool isAlike = true;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    const auto isFromDot = [&](ValueId value) {
      const auto isDot = [&](ValueId source) { return fromDots.contains(source); };
      const Op* definer = fn.definer(value);
      return isDot(value) || (definer && info(definer->kind).family == Family::Control &&
                              std::ranges::any_of(structure.sources(value), isDot));
    };
    const auto isProduct = [&](ValueId value) { return products.contains(value); };
    if (op.kind == OpKind::Dot || (isElementwise(op.kind) && std::ranges::any_of(op.operands, isFromDot)))
      fromDots.insert(op.result());
    const bool passesOn = op.kind == OpKind::View || op.kind == OpKind::Reshape || op.kind == OpKind::Neg;
    if ((op.kind == OpKind::Mul && isFloat(fn.dtype(op.result()))) || (passesOn && isProduct(op.source())))
      products.insert(op.result());
    if (op.kind != OpKind::Add && op.kind != OpKind::Sub) return;
    for (const ValueId term : op.operands) {
      if (isProduct(term))
        isAlike &= fn.definer(term, OpKind::Mul) && fromDots.contains(term) && structure.uses(term).size() == 1;
    }
  });
  return isAlike;
}

/// A failure must name the author's own program.
bool hasAssertion(const Function& fn) {
  bool found = false;
  fn.walk(Function::body(), [&](OpId id) { found |= fn.op(id).kind == OpKind::Assert; });
  return found;
}

/// The share of a product's time that goes on fetching and packing B and A, as measured with AVX2.
double packingShare(const Shape& tile) {
  return 7.0 / static_cast<double>(tile[0]) + 3.0 / static_cast<double>(tile[1]);
}

}  // namespace

passes::FusionTarget fusionTargetFor(const Options& options, int threads) {
  const auto gains = [](const Function& fn, const Op& dot) {
    return fn.type(dot.result()).rank() == 2 && !hasAssertion(fn);
  };
  const auto roundsAlike = [options](const Function& fn, const Op& dot) {
    return roundsAlikeOn(Target::of(options), fn, dot) && contractsAlikeWhenLarger(fn);
  };
  // The saving must outweigh the time for which threads idle at the end, which is up to half a group on average.
  const auto leastWaves = [threads](const Shape& original, const Shape& fused) {
    return 1 + 0.5 * (1 - 1.0 / threads) / (packingShare(original) - packingShare(fused));
  };
  return {.mostRows = 512,
          .mostColumns = 256,
          .mostSums = 512 * 256,
          .mostBytesPerIteration = 384 * 1024,
          .processors = threads,
          .gainsFromLargerTiles = gains,
          .roundsAlikeWhenLarger = roundsAlike,
          .leastWaves = leastWaves};
}

}  // namespace despina::cpu

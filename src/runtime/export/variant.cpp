#include "runtime/export/variant.h"

#include <algorithm>
#include <bit>

#include "analysis/spans.h"
#include "runtime/export/c_text.h"
#include "runtime/launch/effects.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

class AssumptionFinder {
 public:
  AssumptionFinder(const ir::Function& function, const std::vector<ParameterTerms>& terms)
      : fn_(function), terms_(terms) {}

  void addValue(size_t i, bool knowsSizes) {
    // A new fact fails to compile until it is listed here.
    const auto& [divisor, isOne, isNonNegative, overlapGroup, spanUnit, isModerate, isExtreme] =
        fn_.parameters[i].facts;
    const auto& [type, inherent, mayBeExtreme] = terms_[i];
    const std::string bits = format("values[{}]", i);
    if (const unsigned multiple = std::max(divisor, inherent.divisor); multiple > 1) {
      const std::string property =
          type.indirection > 0 ? format("aligned to {} bytes", multiple) : format("a multiple of {}", multiple);
      add(format("{} % {} == 0", bits, multiple), i, property, std::countr_zero(multiple));
    }
    if (spanUnit != 0 && knowsSizes) {
      add(format("despina_spans_less(call, {}, {})", i, ir::kModerateLimit * spanUnit), i, "of a known, moderate size",
          spanUnit == 1 ? 2 : 1);
    }
    if (type.indirection > 0 || !isInteger(type.scalar) || type.scalar == DType::I1) return;

    const std::string number = integerInC(type.scalar, bits);
    if (isOne || inherent.isOne) add(number + " == 1", i, "1");
    if (isNonNegative || inherent.isNonNegative) add(number + " >= 0", i, "0 or more");
    // Code counts on an integer being far from its type's limits, unless it is told otherwise.
    const bool isWide = bitWidth(type.scalar) == 64;
    if (isModerate || (!isExtreme && !mayBeExtreme && bitWidth(type.scalar) >= 32)) {
      const int64_t limit = isWide && !isModerate ? int64_t{1} << 60 : ir::kModerateLimit;
      add(format("-{1} < {0} && {0} < {1}", number, limit), i, format("within {} of 0", limit), isModerate ? 2 : 1);
    }
  }

  /// Where neither of two pointers is written through, nothing can tell whether they overlap.
  void addOverlaps() {
    const MemoryEffects effects = memoryEffectsOf(fn_);
    for (size_t i = 0; i < terms_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        const uint8_t mine = fn_.parameters[i].facts.overlapGroup;
        const uint8_t other = fn_.parameters[j].facts.overlapGroup;
        const bool matters = effects.parameters[i].writes || effects.parameters[j].writes || effects.elsewhere.writes;
        if (mine == 0 || other == 0 || mine == other || !matters) continue;
        add(format("despina_are_apart(call, {}, {})", j, i), i,
            format("known to lie apart from '{}'", fn_.parameters[j].name));
      }
    }
  }

  void addGrid() {
    const auto [x, y, z] = analysis::largestSafeGrid(fn_);
    for (const auto& [axis, most] : {std::pair('x', x), std::pair('y', y), std::pair('z', z)}) {
      if (most == INT32_MAX) continue;
      found.push_back({format("call->grid.{} <= {}", axis, most), "the grid is too large for 32-bit offsets", 0});
    }
  }

  std::vector<Assumption> found;

 private:
  void add(std::string holds, size_t parameter, std::string_view property, int weight = 1) {
    found.push_back({std::move(holds), format("'{}' is not {}", fn_.parameters[parameter].name, property), weight});
  }

  const ir::Function& fn_;
  const std::vector<ParameterTerms>& terms_;
};

}  // namespace

std::vector<Assumption> assumptionsOf(const ir::Function& function, const std::vector<ParameterTerms>& terms,
                                      bool knowsSizes) {
  AssumptionFinder finder(function, terms);
  for (size_t i = 0; i < terms.size(); ++i) finder.addValue(i, knowsSizes);
  if (knowsSizes) finder.addOverlaps();
  finder.addGrid();
  return std::move(finder.found);
}

std::optional<CVariant> forLargeGrids(CVariant variant, Grid grid) {
  const int64_t least = variant.job.leastProgramsToFuse();
  if (least == 0 || static_cast<double>(grid.x) * grid.y * grid.z < static_cast<double>(least)) return std::nullopt;
  variant.job.isForLargeGrids = true;
  variant.assumptions.push_back(
      {format("(double)call->grid.x * call->grid.y * call->grid.z >= {}", least), "the grid is small"});
  return variant;
}

}  // namespace despina::runtime

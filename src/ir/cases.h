#pragma once

#include <algorithm>
#include <array>

#include "ir/op.h"

// Case labels for whole families of operations, so that a switch on `OpKind` can do without `default`:
//
//     switch (op.kind) {
//       case OpKind::View: ...                      // a new shape operation must be added here
//       case DESPINA_ALL_BUT(Shape): break;
//     }
//
// They are case ranges, which Clang and GCC both have, and count when they look for a missing enumerator.

namespace despina::ir {

inline constexpr std::array kFamilyOfEachKind = {
#define DESPINA_OP(Name, spelling, family, ...) Family::family,
#include "ir/ops.def"
};
static_assert(std::ranges::is_sorted(kFamilyOfEachKind), "ops.def must list the families one by one, in their order");

constexpr OpKind firstKindOf(Family family) {
  return static_cast<OpKind>(std::ranges::lower_bound(kFamilyOfEachKind, family) - kFamilyOfEachKind.begin());
}

constexpr OpKind lastKindOf(Family family) {
  return static_cast<OpKind>(std::ranges::upper_bound(kFamilyOfEachKind, family) - kFamilyOfEachKind.begin() - 1);
}

constexpr Family familyBefore(Family family) { return static_cast<Family>(static_cast<int>(family) - 1); }
constexpr Family familyAfter(Family family) { return static_cast<Family>(static_cast<int>(family) + 1); }

}  // namespace despina::ir

// clang-format off
/// These two families, and those that ops.def lists between them.
#define DESPINA_FAMILIES(First, Last) ir::firstKindOf(ir::Family::First) ... ir::lastKindOf(ir::Family::Last)
#define DESPINA_FAMILY(Name) DESPINA_FAMILIES(Name, Name)

/// For any family but the first and the last.
#define DESPINA_ALL_BUT(Name)                                                              \
  ir::firstKindOf(ir::Family::Source) ... ir::lastKindOf(familyBefore(ir::Family::Name)): \
  case ir::firstKindOf(familyAfter(ir::Family::Name)) ... ir::lastKindOf(ir::Family::Schedule)

/// As `isElementwise` has it.
#define DESPINA_ELEMENTWISE DESPINA_FAMILIES(Arithmetic, Elementwise)
#define DESPINA_NOT_ELEMENTWISE DESPINA_FAMILY(Source): case DESPINA_FAMILIES(Shape, Schedule)
// clang-format on

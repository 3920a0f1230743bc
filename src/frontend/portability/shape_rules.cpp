// The shapes and the axes that Triton refuses.

#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/portability/bound_call.h"

namespace despina::frontend::portability {
namespace {

void tileFirst(const BoundCall& call) {
  if (rankOf(call.first()) > 0) return;
  refuse(format("{} of {}", call.name(), describe(call.first())), "make a tile of it first, with `tl.full`");
}

void arange(const BoundCall& call) {
  if (call["start"].real() < 0) refuse("a negative start of `tl.arange`", "subtract from `tl.arange(0, n)`");
  if (call["end"].isNone()) refuse("`tl.arange` with one argument", "write `tl.arange(0, n)`");
}

void shapeInTuple(const BoundCall& call) {
  if (!call["shape"].items()) refuse(format("a bare size in {}", call.name()), "write it as a tuple: `(n,)`");
}

/// Of a `*parameter`, which may hold one tuple.
Values sizesIn(const Value& packed) {
  const Values& items = *packed.items();
  return items.size() == 1 && items.front().items() ? *items.front().items() : items;
}

void noNegatives(const BoundCall& call) {
  if (std::ranges::none_of(sizesIn(call.arguments[1].second), [](const Value& each) { return each.real() < 0; }))
    return;
  refuse(format("a negative number in {}", call.name()), "write the size or the axis itself");
}

void broadcastTo(const BoundCall& call) {
  if (rankOf(call.first()) == 0 || rankOf(call.first()) == rankOf(call.result)) return;
  refuse("`tl.broadcast_to` a shape of more axes", "add them first, as in `x[None, :]`");
}

void namedAxis(const BoundCall& call) {
  const bool needsOne = !findVariable(call.arguments, "return_indices") || isTrue(call["return_indices"]);
  if (needsOne && call["axis"].isNone() && call["dim"].isNone())
    refuse(format("{} with no axis", call.name()), "name the axis, after `tl.ravel` if it is to cover the whole tile");
}

void lastAxis(const BoundCall& call) {
  if (call["dim"].isNone() || call["dim"].real() == rankOf(call.first()) - 1) return;
  refuse(format("this `dim` of {}", call.name()),
         "leave it out, which means the last axis; `tl.trans` brings another there");
}

void cat(const BoundCall& call) {
  if (rankOf(call.first()) == 1 && isTrue(call["can_reorder"])) return;
  refuse("`tl.cat` but of two rows, with `can_reorder=True`", "write `tl.join`, then `tl.permute` and `tl.reshape`");
}

void cumprod(const BoundCall& call) {
  if (!call["dtype"].isNone()) refuse("`dtype` of `tl.cumprod`", "convert the input with `.to()`");
}

void topk(const BoundCall& call) {
  if (call["k"].real() == 1) refuse("`tl.topk` of one element", "write `tl.max`");
  if (!isTrue(call["descending"])) refuse("`descending` of `tl.topk`", "write `-tl.topk(-x, k)`");
}

void histogram(const BoundCall& call) {
  if (rankOf(call.first()) != 1) refuse("`tl.histogram` of anything but a row", "flatten it with `tl.ravel`");
}

constexpr auto kShapeRules = std::to_array<Rule>({
    {" argmax argmin cumprod cumsum flip max min ravel reshape softmax sort sum view xor_sum ", tileFirst},
    {" arange ", arange},
    {" full zeros ", shapeInTuple},
    {" permute reshape trans view ", noNegatives},
    {" broadcast_to ", broadcastTo},
    {" argmax argmin flip max min ", namedAxis},
    {" bitonic_merge sort topk ", lastAxis},
    {" cat ", cat},
    {" cumprod ", cumprod},
    {" topk ", topk},
    {" histogram ", histogram},
});

}  // namespace

std::span<const Rule> shapeRules() { return kShapeRules; }

}  // namespace despina::frontend::portability

#include "passes/anchor.h"

#include <algorithm>

namespace despina::passes {

using namespace ir;

namespace {

/// The address in elements from the pointer argument that it starts at, which is the result's root.
std::optional<Affine> fromArgument(const Function& fn, analysis::Integers& integers, const Affine& address, int size) {
  if (!fn.type(address.root->value).isScalar()) return std::nullopt;
  const Polynomial start = integers.congruent(address.root->value) + address.uniform;
  const Values symbols = start.symbols();
  const auto base = std::ranges::find(symbols, DType::Pointer, [&](ValueId symbol) { return fn.dtype(symbol); });
  const Op* hint = fn.definer(*base, OpKind::Hint);
  const std::optional<Polynomial> elements = (start - Polynomial::symbol(*base)).dividedBy(size);
  if (!fn.parameterIndex(hint ? hint->operands[0] : *base) || !elements) return std::nullopt;

  Affine offset{Placed{*base}, *elements, std::vector<Polynomial>(address.strides.size())};
  for (const auto& [tile, bytes] : address.residuals) {
    const std::optional<Polynomial> factor = bytes.dividedBy(size);
    if (!factor) return std::nullopt;
    offset.residuals.push_back({tile, *factor});
  }
  return offset;
}

}  // namespace

AxisSet anchorAddress(Scalars& scalars, Builder& out, Affine& address, const Conditions& conditions,
                      const Values& begins, const Type& tile) {
  const int size = byteSize(tile.dtype);
  std::vector<Polynomial> strides = address.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if ((address.mayWrap & axisBit(axis)) == 0) continue;
    const std::optional<Polynomial> elements = strides[axis].dividedBy(size);
    if (!elements) return address.mayWrap;
    strides[axis] = scalars.wrap(out, *elements, DType::I32) * size;
  }

  AxisSet irregular = conditions.axesWithHoles(out.fn);
  for (const Placed& part : address.tiles()) irregular |= part.varyingAxes(out.fn);
  const AxisSet unanchored = irregular | conditions.axesWithBegins();
  if ((address.mayWrap & unanchored) == 0) {
    address.strides = std::move(strides);
    return 0;
  }

  Polynomial toCorner;
  AxisSet unserved = 0;
  analysis::Range slack{0, 0};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if ((unanchored & axisBit(axis)) == 0) continue;
    const analysis::Range more =
        slack + scalars.integers.range(strides[axis]) * analysis::Range{0, tile.shape[axis] - 1};
    if (more.isWithin(kModerateHeadroom * size)) {
      slack = more;
    } else if ((irregular & axisBit(axis)) == 0) {
      toCorner = toCorner + strides[axis] * Polynomial::symbol(begins[axis]);
    } else {
      unserved |= axisBit(axis);
    }
  }
  if ((unserved & address.mayWrap) != 0) return unserved & address.mayWrap;
  std::optional<Affine> offset = fromArgument(out.fn, scalars.integers, address, size);
  const std::optional<Polynomial> elementsToCorner = toCorner.dividedBy(size);
  if (unserved != 0 || !offset || !elementsToCorner) return address.mayWrap & unanchored;

  offset->uniform = offset->uniform + *elementsToCorner;
  address = {offset->root, toCorner * -1, std::move(strides)};
  if (offset->residuals.empty()) {
    address.uniform = address.uniform + scalars.wrap(out, offset->uniform, DType::I32) * size;
  } else {
    address.residuals.push_back({computeTile(scalars, out, *offset, tile.shape), size});
  }
  return 0;
}

}  // namespace despina::passes

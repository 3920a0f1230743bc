#include "ir/access.h"

namespace despina::ir {

Access Access::of(const Op& op) {
  const Values& all = op.operands;
  Access access{all[0], all[1], all[2]};
  for (size_t i = 3; i + 2 < all.size(); i += 3) access.box.push_back({all[i], all[i + 1], all[i + 2]});
  return access;
}

Values Access::operands() const {
  Values all{pointer, mask, value};
  for (const Axis& axis : box) all.insert(all.end(), {axis.stride, axis.begin, axis.end});
  return all;
}

}  // namespace despina::ir

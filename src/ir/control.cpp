#include "ir/control.h"

namespace despina::ir {

void eraseChannel(Function& fn, OpId id, size_t index) {
  const auto erase = [index](Values& values, int first) {
    values.erase(values.begin() + first + static_cast<int>(index));
  };
  const auto channels = channelsOf(fn, id);
  for (const auto& list : channels.sources) erase(*list.values, list.first);
  for (const auto& list : channels.arguments) erase(*list.values, list.first);
  erase(fn.op(id).results, 0);
}

}  // namespace despina::ir

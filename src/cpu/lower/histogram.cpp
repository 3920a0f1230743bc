#include "cpu/lower/operations.h"
#include "support/round_up.h"

namespace despina::cpu {

void lowerHistogram(Context& context, const ir::Op& op) {
  constexpr int kLanes = 16;
  Code& code = context.code;
  const Buffer values = *context.buffer(op.source());
  const int64_t bins = context.fn.type(op.result()).elementCount();
  // A spare bin takes whatever is out of range, so that no branch is needed.
  const int64_t room = roundUp(bins + 1, kLanes);
  const Buffer counts = context.allocate(ir::Type{DType::I32, {room}}, context.fusion.lastRead(op.result()));
  code.loop(0, room, kLanes,
            [&](const Reg& bin) { code.store(Reg::zero(Kind::I32, kLanes), counts.address(code, {bin})); });
  code.loop(0, context.fn.type(op.source()).elementCount(), 1, [&](const Reg& i) {
    const Reg bin = code.intrinsic("umin", {code.load(Kind::I32, 1, values.address(code, {i})), bins});
    const Reg address = counts.address(code, {code.resize(bin, Kind::I64, false)});
    code.store(code.add(code.load(Kind::I32, 1, address), 1), address);
  });
  context.bind(op.result(), counts);
}

}  // namespace despina::cpu

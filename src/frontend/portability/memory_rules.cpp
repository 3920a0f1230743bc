// The loads, stores and atomic operations that Triton refuses.

#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/portability/bound_call.h"

namespace despina::frontend::portability {
namespace {

/// A load widens a tile of pointers to its mask, and nothing else widens a pointer.
void access(const BoundCall& call) {
  if (identical(call["eviction_policy"], "evict_normal")) refuse("\"evict_normal\"", "leave it out");
  if (call.callee.name == "load" && identical(call["cache_modifier"], ".cs"))
    refuse("\".cs\" on a load", "pass `eviction_policy=\"evict_first\"`");
  const Value pointer = call["pointer"];
  const Value mask = call["mask"];
  if (!pointer.as<Tensor>()) return;
  if (!mask.isNone() && dtypeOf(mask) != DType::I1) refuse(format("{} as a mask", describe(mask)), "write `mask != 0`");
  if (mask.isNone() && !call["other"].isNone()) refuse("`other` with no `mask`", "leave it out");
  for (const std::string_view name : {"other", "value"})
    checkConversion(call[name], lower(pointeeOf(typeOf(pointer))).dtype);
  const bool widens = call.callee.name == "load" && rankOf(pointer) > 0;
  const Shape shape = widens ? commonShape(Values{pointer, mask}) : typeOf(pointer).shape;
  for (const std::string_view name : {"mask", "other", "value", "val"}) {
    const Value operand = call[name];
    if (!operand.as<Tensor>() || commonShape(Values{Tensor{.type = {.shape = shape}}, operand}) == shape) continue;
    refuse(format("{} through {}, with {} for `{}`", call.name(), describe(pointer), describe(operand), name),
           "give the pointer that shape too, by adding `tl.zeros(shape, tl.int32)`; or reduce the tile first");
  }
}

Value fieldOf(const Composite& record, std::string_view name) {
  return record.items[std::ranges::find(record.fields, name) - record.fields.begin()];
}

void store(const BoundCall& call) {
  access(call);
  const Composite* block = composite(call.first(), Composite::Kind::Record);
  if (block && dtypeOf(call["value"]) != typeOf(fieldOf(*block, "base")).scalar)
    refuse("storing another type through a block pointer", "convert with `.to(pointer.dtype.element_ty)`");
}

void atomic(const BoundCall& call) {
  access(call);
  const DType element = typeOf(call["pointer"]).scalar;
  const std::string_view name = call.callee.name;
  if (bitWidth(element) >= 32 ||
      (bitWidth(element) == 16 && (name == "atomic_cas" || (name == "atomic_add" && isFloat(element)))))
    return;
  refuse(format("{} of {}", call.name(), spell(scalarType(element))), "keep that tensor in a 32-bit type");
}

void compareSwap(const BoundCall& call) {
  const KernelType wanted = typeOf(call.result);
  for (const Value& operand : {call["cmp"], call["val"]}) {
    if (isOneTypeInIr(dtypeOf(operand), dtypeOf(call.result)) && typeOf(operand).shape == wanted.shape) continue;
    refuse(format("`tl.atomic_cas` of {}, with {}", spell(wanted), describe(operand)),
           "give it that type and shape, with `tl.full`");
  }
}

void blockOffsets(const BoundCall& call) {
  for (const Tensor& offset : tensorsIn(call["offsets"])) {
    if (offset.dtype() != DType::I32)
      refuse(format("{} as an offset of a block pointer", describe(offset)), "convert it with `.to(tl.int32)`");
  }
}

void blockPointer(const BoundCall& call) {
  if (call["order"].isNone()) refuse("`tl.make_block_ptr` with no `order`", "for a matrix, pass `order=(1, 0)`");
  blockOffsets(call);
}

void descriptor(const BoundCall& call) {
  const Value block = call.emit.known(call["block_shape"]);
  if (block.items() && block.items()->back().real() * byteSize(typeOf(call.first()).scalar) < 16)
    refuse("a tensor descriptor whose blocks have rows of fewer than 16 bytes", "widen the block, or use `tl.load`");
}

constexpr auto kMemoryRules = std::to_array<Rule>({
    {" load ", access},
    {" store ", store},
    {" atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor ", atomic},
    {" atomic_cas ", compareSwap},
    {" make_block_ptr ", blockPointer},
    {" advance ", blockOffsets},
    {" make_tensor_descriptor ", descriptor},
});

}  // namespace

std::span<const Rule> memoryRules() { return kMemoryRules; }

}  // namespace despina::frontend::portability

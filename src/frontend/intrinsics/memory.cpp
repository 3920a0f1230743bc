#include "frontend/intrinsics/intrinsics.h"

namespace despina::frontend {
namespace {

using ir::OpKind;

/// The operands of a memory operation, brought to one shape.
struct Access {
  KernelType type;    ///< as the kernel sees the elements
  KernelType stored;  ///< as memory holds them: a boolean is a byte
  ir::Values operands;

  Access(Call& call, const Shape& shape) {
    Emitter& emit = call.emit;
    emit.requireWholeTiles("reading or writing memory");
    const Tensor pointer = call.pointer("pointer");
    stored = type = withShape(pointeeOf(pointer.type), shape);
    if (lower(type).dtype == DType::I1) stored.scalar = DType::I8;
    const Value mask = call["mask"].isNone() ? Value(true) : call["mask"];
    if (!mask.isNumberOrTensor()) call.refuse("mask", "a bool or a tile of them", mask);
    operands = {emit.broadcast(pointer, shape).id, emit.convert(mask, {.scalar = DType::I1, .shape = shape}).id};
  }

  void add(Emitter& emit, const Value& value) {
    operands.push_back(emit.convert(stored == type ? value : emit.cast(value, type), stored).id);
  }
};

Tensor writablePointer(Call& call) {
  Tensor pointer = call.pointer("pointer");
  if (pointer.type.readOnly)
    fail("read-only", "Cannot store to a constant pointer", "it was declared `tl.const`, or its array is read-only");
  return pointer;
}

ir::MemoryAttributes cachePolicy(Call& call) {
  return {.cache =
              static_cast<ir::CacheMode>(call.choice("cache_modifier", {"", ".ca", ".cg", ".cs", ".cv", ".wb", ".wt"})),
          .eviction = static_cast<ir::Eviction>(
              call.choice("eviction_policy", {"", "evict_first", "evict_last", "evict_normal"}) % 3)};
}

Value load(Call& call) {
  Access access(call, commonShape(Values{call.pointer("pointer"), call["mask"], call["other"]}));
  access.add(call.emit, call["other"].isNone() ? Value(0) : call["other"]);
  ir::MemoryAttributes attributes = cachePolicy(call);
  if (attributes.cache >= ir::CacheMode::WriteBack) call.choice("cache_modifier", {"", ".ca", ".cg", ".cs", ".cv"});
  attributes.isVolatile = call.flag("volatile");
  const Tensor loaded = call.emit.emit(OpKind::Load, access.operands, access.stored, attributes);
  if (!call["mask"].isNone() && call["other"].isNone())
    call.emit.loadsWithoutOther.insert(call.emit.fn().definerId(loaded.id));
  return call.emit.cast(loaded, access.type);
}

Value store(Call& call) {
  const Tensor pointer = writablePointer(call);
  const Shape shape = commonShape(Values{pointer, call["mask"], call["value"]});
  if (ir::elementCount(shape) != ir::elementCount(pointer.shape())) {
    fail("shape-mismatch",
         format("tl.store has {}, but its value and mask have shape {}",
                pointer.rank() == 0 ? "one pointer" : "pointers of shape " + ir::toString(pointer.shape()),
                ir::toString(shape)),
         "each element needs an address of its own: add a tile of offsets to the pointer");
  }
  Access access(call, shape);
  access.add(call.emit, call["value"]);
  call.choice("cache_modifier", {"", ".wb", ".cg", ".cs", ".wt"});
  call.emit.builder.create(OpKind::Store, access.operands, {}, cachePolicy(call));
  return {};
}

ir::AtomicAttributes orderingOf(Call& call) {
  return {.ordering = static_cast<ir::Ordering>(call.choice("sem", {"acq_rel", "acquire", "release", "relaxed"})),
          .scope = static_cast<ir::Scope>(call.choice("scope", {"gpu", "cta", "sys"}))};
}

Value atomic(Call& call) {
  const Tensor pointer = writablePointer(call);
  Access access(call, commonShape(Values{pointer, call["mask"], call["val"], call["cmp"]}));
  access.add(call.emit, call["val"]);
  ir::AtomicAttributes attributes = orderingOf(call);
  const DType dtype = lower(access.type).dtype;
  const std::string kind = call.text("kind");
  const bool moves = kind == "cas" || kind == "xchg";
  const bool isBitwise = kind == "and" || kind == "or" || kind == "xor";
  if (bitWidth(dtype) < 16 || (!moves && dtype == DType::Pointer) || (isBitwise && isFloat(dtype))) {
    fail("invalid-operands", format("tl.atomic_{} does not support {}", kind, spell(elementOf(access.type))));
  }
  if (kind == "cas") {
    access.add(call.emit, call["cmp"]);
    return call.emit.emit(OpKind::CompareSwap, access.operands, access.stored, attributes);
  }
  attributes.kind = static_cast<ir::AtomicKind>(call.choice("kind", {"add", "min", "max", "and", "or", "xor", "xchg"}));
  return call.emit.emit(OpKind::Atomic, access.operands, access.stored, attributes);
}

constexpr auto kMemory = std::to_array<NamedIntrinsic>({{"_load", load}, {"_store", store}, {"_atomic", atomic}});

}  // namespace

IntrinsicTable memoryIntrinsics() { return kMemory; }

}  // namespace despina::frontend

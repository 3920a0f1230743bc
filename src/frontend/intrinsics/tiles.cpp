#include <algorithm>
#include <unordered_set>

#include "frontend/intrinsics/intrinsics.h"
#include "ir/combiner.h"
#include "ir/element.h"

namespace despina::frontend {
namespace {

using ir::OpKind;

Value callOnElements(Call& call, std::string_view parameter, Values arguments) {
  const bool outer = std::exchange(call.emit.elementwise, true);
  Shape lanes = std::exchange(call.emit.lanes, commonShape(arguments));
  Value result = call.interpreter.call(call[parameter], {std::move(arguments)});
  call.emit.lanes = std::move(lanes);
  call.emit.elementwise = outer;
  return result;
}

/// A function may compute something only to ask for its type.
void dropUnused(ir::Function& fn, ir::BlockId region) {
  std::vector<ir::OpId>& ops = fn.block(region).ops;
  std::unordered_set<ir::ValueId> used;
  std::vector<ir::OpId> kept;
  for (auto id = ops.rbegin(); id != ops.rend(); ++id) {
    const ir::Op& op = fn.op(*id);
    const auto isUsed = [&](ir::ValueId result) { return used.contains(result); };
    if (!op.results.empty() && std::none_of(op.results.begin(), op.results.end(), isUsed)) continue;
    used.insert(op.operands.begin(), op.operands.end());
    kept.push_back(*id);
  }
  ops.assign(kept.rbegin(), kept.rend());
}

/// The region in which `combine_fn` meets two elements of each input. There is none for a function that loops.
std::optional<ir::BlockId> buildCombiner(Call& call, const std::vector<Tensor>& inputs) {
  Emitter& emit = call.emit;
  ir::Function& fn = emit.fn();
  const ir::BlockId outer = std::exchange(emit.builder.block, fn.addBlock());
  const ir::BlockId region = emit.builder.block;
  const size_t firstInner = fn.valueCount();
  Values arguments;
  for (size_t i = 0; i < 2 * inputs.size(); ++i) {
    const KernelType element = elementOf(inputs[i % inputs.size()].type);
    arguments.emplace_back(Tensor{fn.addArgument(region, lower(element)), element});
  }
  const Value result = callOnElements(call, "combine_fn", std::move(arguments));
  const Values results = result.items() ? *result.items() : Values{result};
  if (results.size() != inputs.size()) {
    fail("wrong-count",
         format("`combine_fn` must return {} values, one for each input, not {}", inputs.size(), results.size()));
  }
  ir::Values yielded;
  for (size_t i = 0; i < inputs.size(); ++i) yielded.push_back(emit.cast(results[i], inputs[i].type).id);
  emit.builder.yield(std::move(yielded));
  emit.builder.block = outer;
  if (std::ranges::any_of(fn.block(region).ops, [&](ir::OpId id) { return !fn.op(id).regions.empty(); }))
    return std::nullopt;
  dropUnused(fn, region);

  const auto isForeign = [&](ir::ValueId id) {
    return static_cast<size_t>(id) < firstInner || !fn.type(id).isScalar();
  };
  for (const ir::OpId id : fn.block(region).ops) {
    const ir::Op& op = fn.op(id);
    if (ir::suitsCombiner(op.kind) && std::none_of(op.operands.begin(), op.operands.end(), isForeign) &&
        std::none_of(op.results.begin(), op.results.end(), isForeign))
      continue;
    throw Error(fn.diagnose(op.location, "not-elementwise",
                            "`combine_fn` may only compute with single values that come from its arguments"));
  }
  return region;
}

Value combine(Call& call, OpKind kind) {
  call.emit.requireWholeTiles("a reduction or a scan");
  const Values given = call.several("input");
  if (given.empty()) call.refuse("input", "a tile or a tuple of tiles", call["input"]);
  Shape shape = commonShape(given);
  std::vector<Tensor> inputs;
  ir::Values operands;
  for (const Value& value : given) {
    inputs.push_back(call.emit.broadcast(call.emit.tensor(value), shape));
    operands.push_back(inputs.back().id);
  }
  const int axis = call.axis("axis", shape);
  if (kind == OpKind::Reduce) shape.erase(shape.begin() + axis);
  std::vector<ir::Type> types;
  types.reserve(inputs.size());
  for (const Tensor& input : inputs) types.push_back({input.dtype(), shape});
  const std::optional<ir::BlockId> region = buildCombiner(call, inputs);
  const ir::AxisAttributes attributes{.axis = axis, .reverse = kind == OpKind::Scan && call.flag("reverse")};
  if (!region) {
    const Value tiles = call.interpreter.callBuiltin(
        kind == OpKind::Scan ? "_scan_in_steps" : "_reduce_in_steps",
        {tuple({inputs.begin(), inputs.end()}), axis, call["combine_fn"], attributes.reverse});
    return call["input"].items() ? tiles : tiles.items()->front();
  }
  const ir::OpId id = call.emit.builder.create(kind, std::move(operands), types, attributes, {*region});
  Values results;
  for (size_t i = 0; i < inputs.size(); ++i) {
    results.emplace_back(Tensor{call.emit.fn().op(id).results[i], withShape(inputs[i].type, shape)});
  }
  return call["input"].items() ? tuple(std::move(results)) : results.front();
}

Shape productShape(const Tensor& a, const Tensor& b) {
  const std::string shapes = format("{} and {}", ir::toString(a.shape()), ir::toString(b.shape()));
  const int rank = a.rank();
  if (rank < 2 || b.rank() != rank) {
    fail("shape-mismatch", format("tl.dot needs two tiles with the same number of axes, at least two, not {}", shapes),
         "for a vector, add an axis with `x[:, None]` or `x[None, :]`");
  }
  if (a.shape().back() != b.shape()[rank - 2] ||
      !std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin())) {
    fail("shape-mismatch", format("tl.dot multiplies [M, K] by [K, N], with any batch axes equal, not {}", shapes),
         a.shape().back() == b.shape().back() ? "to transpose the second, use `tl.trans`" : "");
  }
  Shape shape = a.shape();
  shape.back() = b.shape().back();
  requireValidShape(shape);
  return shape;
}

ir::Precision precisionOf(Call& call) {
  using ir::Precision;
  if (!call["input_precision"].isNone()) {
    // Three TF32 products are at least as exact as three or six bfloat16 ones.
    constexpr std::array kMeanings = {Precision::Ieee, Precision::Tf32, Precision::Tf32x3, Precision::Tf32x3,
                                      Precision::Ieee};
    return kMeanings[call.choice("input_precision", {"ieee", "tf32", "tf32x3", "bf16x3", "bf16x6"})];
  }
  if (!call["allow_tf32"].isNone() && !call.flag("allow_tf32")) return Precision::Ieee;
  const Options& options = call.emit.options;
  return options.dotPrecision.value_or(options.targets(Vendor::Nvidia) ? Precision::Tf32 : Precision::Ieee);
}

DType productType(Call& call, DType operands) {
  if (isInteger(operands)) return DType::I32;
  if (operands == DType::F64) return DType::F64;
  if (!call["acc"].isNone() && call["out_dtype"].isNone()) return call.tensor("acc").dtype();
  return call["out_dtype"].isNone() || operands == DType::F32 || operands == DType::BF16
             ? DType::F32
             : lower(call.dtype("out_dtype")).dtype;
}

Value dot(Call& call) {
  Emitter& emit = call.emit;
  emit.requireWholeTiles("`tl.dot`");
  Tensor a = call.tensor("input");
  Tensor b = call.tensor("other");
  const Shape shape = productShape(a, b);
  if (a.dtype() != b.dtype() && !(ir::isFloat8(a.dtype()) && ir::isFloat8(b.dtype()))) {
    fail(
        "invalid-operands",
        format("tl.dot needs operands of one dtype, not {} and {}", spell(elementOf(a.type)), spell(elementOf(b.type))),
        "convert one of them with `.to()`");
  }
  if (!isFloat(a.dtype()) && bitWidth(a.dtype()) != 8) call.refuse("input", "a tile of floats or of 8-bit integers", a);
  // NVIDIA's tensor cores sum products of 8-bit floats in fewer bits than float32 has, and those of float16 in full.
  if (ir::isFloat8(a.dtype()) && !call["max_num_imprecise_acc"].isNone() && emit.options.runsOn(Vendor::Nvidia)) {
    a = emit.cast(a, DType::F16);
    b = emit.cast(b, DType::F16);
  }
  const DType result = productType(call, a.dtype());
  if (isFloat(a.dtype()) && !isFloat(result)) fail("invalid-argument", "tl.dot of floats accumulates in a float type");
  const bool inHalves = result == DType::F16 && a.dtype() == DType::F16;
  const DType accumulated = isInteger(result) || a.dtype() == DType::F64 || inHalves ? result : DType::F32;
  const Tensor start =
      emit.convert(call["acc"].isNone() ? Value(0) : call["acc"], {.scalar = accumulated, .shape = shape});

  const auto batched = [&](const Tensor& tile) {  // the IR has at most one batch axis
    if (tile.rank() <= 3) return tile;
    const Shape& sizes = tile.shape();
    return emit.reshape(tile,
                        {ir::elementCount({sizes.begin(), sizes.end() - 2}), sizes[sizes.size() - 2], sizes.back()});
  };
  const ir::Precision precision = precisionOf(call);
  const Tensor sum = batched(start);
  const Tensor product =
      emit.emit(OpKind::Dot, {batched(a).id, batched(b).id, sum.id}, sum.type,
                ir::DotAttributes{.precision = a.dtype() == DType::F32 ? precision : ir::Precision::Ieee});
  return emit.cast(emit.reshape(product, shape), result);
}

/// The prelude has checked the operands.
Value dotWithScales(Call& call) {
  const Tensor a = call.tensor("input");
  const Tensor b = call.tensor("other");
  call.emit.requireWholeTiles("`tl.dot_scaled`");
  const Tensor sum = call.emit.convert(call["acc"].isNone() ? Value(0) : call["acc"],
                                       {.scalar = DType::F32, .shape = productShape(a, b)});
  return call.emit.emit(OpKind::Dot,
                        {a.id, b.id, sum.id, call.tensor("input_scales").id, call.tensor("other_scales").id}, sum.type,
                        ir::DotAttributes{.precision = ir::Precision::Ieee});
}

/// The prelude has checked the operand.
Value histogram(Call& call) {
  const Tensor values = call.tensor("values");
  call.emit.requireWholeTiles("`tl.histogram`");
  return call.emit.emit(OpKind::Histogram, {values.id}, withShape(values.type, call.shape("num_bins")));
}

constexpr auto kTiles = std::to_array<NamedIntrinsic>({
    {"_reduce", [](Call& call) { return combine(call, OpKind::Reduce); }},
    {"associative_scan", [](Call& call) { return combine(call, OpKind::Scan); }},
    {"_on_elements", [](Call& call) { return callOnElements(call, "function", call.several("arguments")); }},
    {"_histogram", histogram},
    {"dot", dot},
    {"_dot_with_scales", dotWithScales},
});

}  // namespace

IntrinsicTable tileIntrinsics() { return kTiles; }

}  // namespace despina::frontend

#include <sys/utsname.h>

#include <algorithm>
#include <bit>

#include "frontend/intrinsics/intrinsics.h"
#include "ir/math_call.h"

namespace despina::frontend {
namespace {

Value dtypeNamed(Call& call) {
  const std::string name = call.text("name");
  for (int code = 0; code < static_cast<int>(DType::Pointer); ++code) {
    const KernelType type = scalarType(static_cast<DType>(code));
    if (show(type) == name) return type;
  }
  call.refuse("name", "a name such as 'fp32' or 'int8'", name);
}

Value pointerType(Call& call) {
  KernelType type = call.dtype("element_ty");
  if (type.indirection == UINT8_MAX) call.refuse("element_ty", "less deeply nested", type);
  ++type.indirection;
  type.readOnly = call.flag("const");
  return type;
}

Value range(Call& call) {
  constexpr int64_t kMostStages = 64;
  const int64_t stages = call["num_stages"].isNone() ? 0 : call.integer("num_stages");
  return makeRange(call, Composite::Kind::Range, std::clamp<int64_t>(stages, 0, kMostStages));
}

std::string processorName() {
  utsname system{};
  uname(&system);
  return system.machine;
}

Value option(Call& call) {
  const Options& options = call.emit.options;
  const std::string name = call.text("name");
  if (name == "capability") return options.targets(Vendor::Nvidia) ? options.capability : 0;
  if (name == "gfx") return options.targets(Vendor::Amd) ? options.capability : 0;
  if (name == "processor") return processorName();
  if (name == "is_amd") return options.runsOn(Vendor::Amd);
  if (name == "keeps_block_scales") return options.keepsBlockScales;
  if (name == "returns_constants") return options.returnsConstants;
  if (name == "is_gpu") return options.isGpu();
  return name == "num_warps" ? Value(options.numWarps) : Value(options.debug);
}

Value evaluateMath(Call& call) {
  std::vector<uint64_t> operands;
  for (const Value& operand : call.several("operands")) {
    const Value number = call.emit.known(operand);
    if (!number.isNumber()) call.refuse("operands", "compile-time numbers", operand);
    operands.push_back(std::bit_cast<uint64_t>(number.real()));
  }
  const auto function = ir::MathCall::of(call.text("name"), DType::F64, std::vector(operands.size(), DType::F64));
  if (!function) call.refuse("name", "a function of libdevice", call["name"]);
  return std::bit_cast<double>((*function)(operands));
}

Value replaceFields(Call& call) {
  const Composite* record = composite(call["instance"], Composite::Kind::Record);
  if (!record) call.refuse("instance", "an aggregate or a named tuple", call["instance"]);
  Values items = record->items;
  const Values& changes = call["changes"].as<Composite>()->items;
  for (size_t i = 0; i < changes.size(); i += 2) {
    const auto field = std::find(record->fields.begin(), record->fields.end(), show(changes[i]));
    if (field == record->fields.end()) {
      fail("unknown-attribute", format("{} has no field `{}`", describe(record->type), show(changes[i])));
    }
    items[field - record->fields.begin()] = changes[i + 1];
  }
  return record->with(std::move(items));
}

constexpr auto kCompileTime = std::to_array<NamedIntrinsic>({
    {"constexpr", [](Call& call) { return call.interpreter.asConstexpr(call["value"]); }},
    {"tuple", [](Call& call) { return tuple(call.interpreter.itemsOf(call["args"])); }},
    {"slice", makeSlice},
    {"dtype", dtypeNamed},
    {"pointer_type", pointerType},
    {"block_type", [](Call& call) -> Value { return withShape(call.dtype("element_ty"), call.shape("shape")); }},
    {"range", range},
    {"static_range", [](Call& call) { return makeRange(call, Composite::Kind::StaticRange, 0); }},
    {"aggregate_replace", replaceFields},
    {"_option", option},
    {"_evaluate", evaluateMath},
    {"_axis", [](Call& call) -> Value { return call.axis("axis", call.tensor("input").shape()); }},
    {"_describe", [](Call& call) -> Value { return describe(call["value"]); }},
});

}  // namespace

IntrinsicTable compileTimeIntrinsics() { return kCompileTime; }

}  // namespace despina::frontend

#include "despina/host.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "support/format.h"

namespace despina {
namespace {

using HostPointer = std::shared_ptr<const Host>;

const void* identityOf(const HostPointer& host) { return host ? host->identity() : nullptr; }
std::string_view fingerprintOf(const HostPointer& host) { return host ? host->fingerprint() : std::string_view(); }

struct Same {
  bool operator()(double left, double right) const {
    return std::bit_cast<uint64_t>(left) == std::bit_cast<uint64_t>(right);
  }
  bool operator()(const HostPointer& left, const HostPointer& right) const {
    const bool byContents = !fingerprintOf(left).empty() && !fingerprintOf(right).empty();
    return byContents ? fingerprintOf(left) == fingerprintOf(right) : identityOf(left) == identityOf(right);
  }
  bool operator()(const Sequence& left, const Sequence& right) const {
    return left.kind == right.kind && left.items == right.items && (*this)(left.type, right.type);
  }
  bool operator()(const Mapping& left, const Mapping& right) const {
    return left.keys == right.keys && left.values == right.values;
  }
  template <typename T>
  bool operator()(const T& left, const T& right) const {
    return left == right;
  }
};

struct Hash {
  size_t operator()(const LargeInteger& value) const { return (*this)(value.digits); }
  size_t operator()(const KernelType& type) const { return static_cast<size_t>(type.scalar) * 4 + type.indirection; }
  size_t operator()(const Builtin& builtin) const { return (*this)(builtin.name); }
  size_t operator()(const Sequence& sequence) const { return (*this)(sequence.items); }
  size_t operator()(const Mapping& mapping) const { return (*this)(mapping.values); }
  size_t operator()(const HostPointer& host) const {
    return fingerprintOf(host).empty() ? (*this)(identityOf(host)) : (*this)(fingerprintOf(host));
  }
  size_t operator()(const Placeholder& placeholder) const { return (*this)(placeholder.type); }
  size_t operator()(const DescriptorPlaceholder& descriptor) const { return static_cast<size_t>(descriptor.dtype); }
  size_t operator()(const std::vector<Constant>& items) const {
    size_t seed = items.size();
    for (const Constant& item : items) seed = seed * 1000003 + hash(item);
    return seed;
  }
  template <typename T>
  size_t operator()(const T& value) const {
    return std::hash<T>{}(value);
  }
};

struct Show {
  std::string operator()(std::monostate /*none*/) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(const LargeInteger& value) const { return value.digits; }
  std::string operator()(double value) const {
    const std::string text = format("{}", value);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  std::string operator()(const std::string& text) const { return format("'{}'", text); }
  std::string operator()(const KernelType& type) const { return toString(type); }
  std::string operator()(const Builtin& builtin) const { return builtin.name; }
  std::string operator()(const Sequence& sequence) const {
    const std::string items = join(sequence.items, ", ", [](const Constant& item) { return toString(item); });
    if (sequence.kind == Sequence::Kind::List) return format("[{}]", items);
    if (sequence.kind == Sequence::Kind::Set) return format("{{{}}}", items);
    return format("({}{})", items, sequence.items.size() == 1 ? "," : "");
  }
  std::string operator()(const Mapping& mapping) const {
    std::vector<std::string> entries;
    for (size_t i = 0; i < mapping.keys.size(); ++i) {
      entries.push_back(format("{}: {}", toString(mapping.keys[i]), toString(mapping.values[i])));
    }
    return format("{{{}}}", join(entries, ", "));
  }
  std::string operator()(const HostPointer& host) const { return host->describe(); }
  std::string operator()(const Placeholder& placeholder) const { return toString(placeholder.type); }
  std::string operator()(const DescriptorPlaceholder& descriptor) const {
    return format("tensordesc<{}>", toString(KernelType{.scalar = descriptor.dtype, .shape = descriptor.blockShape}));
  }
};

}  // namespace

bool operator==(const Constant& left, const Constant& right) {
  if (left.value.index() != right.value.index() || !Same{}(left.origin, right.origin)) return false;
  return std::visit([&]<typename T>(const T& value) { return Same{}(value, std::get<T>(right.value)); }, left.value);
}

size_t hash(const Constant& constant) { return std::visit(Hash{}, constant.value) * 16 + constant.value.index(); }

std::string toString(const Constant& constant) { return std::visit(Show{}, constant.value); }

std::string toString(const KernelType& type) {
  return format("{}{}{}{}", std::string(type.indirection, '*'), type.readOnly ? "k" : "", toString(type.scalar),
                type.shape.empty() ? "" : format("[{}]", join(type.shape, ", ")));
}

std::optional<KernelType> parseKernelType(std::string_view text) {
  KernelType type;
  for (; text.starts_with('*') && type.indirection < UINT8_MAX; text.remove_prefix(1)) ++type.indirection;
  type.readOnly = type.indirection > 0 && text.starts_with('k');
  if (type.readOnly) text.remove_prefix(1);
  const std::optional<DType> scalar = text == "u1" ? DType::I1 : parseDType(text);
  if (!scalar || *scalar == DType::Pointer) return std::nullopt;
  type.scalar = *scalar;
  return type;
}

std::optional<KernelType> parseAnnotation(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {{"bool", "i1"},
                                                                          {"uint1", "i1"},
                                                                          {"int", "i32"},
                                                                          {"half", "fp16"},
                                                                          {"float", "fp32"},
                                                                          {"double", "fp64"},
                                                                          {"float8_e4m3fn", "fp8e4nv"},
                                                                          {"float8_e5m2", "fp8e5"},
                                                                          {"float8_e4m3fnuz", "fp8e4b8"},
                                                                          {"float8_e5m2fnuz", "fp8e5b16"}};
  constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
      {"int", "i"}, {"uint", "u"}, {"float", "fp"}, {"bfloat", "bf"}};
  if (const std::optional<KernelType> type = parseKernelType(text)) return type;

  std::string name(text);
  std::erase(name, ' ');
  const size_t stars = std::erase(name, '*');
  const bool isConst = stars > 0 && name.starts_with("const");
  if (isConst) name.erase(0, std::string_view("const").size());
  name.erase(0, name.rfind('.') + 1);  // npos wraps to 0
  if (name.ends_with("_t")) name.resize(name.size() - 2);
  for (const auto& [spelling, meaning] : kSpellings) {
    if (name == spelling) name = meaning;
  }
  for (const auto& [prefix, meaning] : kPrefixes) {
    if (name.starts_with(prefix)) name.replace(0, prefix.size(), meaning);
  }
  return parseKernelType(format("{}{}{}", std::string(stars, '*'), isConst ? "k" : "", name));
}

Host::~Host() = default;
std::optional<Constant> Host::attribute(std::string_view /*name*/) const { return std::nullopt; }
std::vector<std::string> Host::names() const { return {}; }
std::optional<Host::Answer> Host::call(const std::vector<Constant>& /*arguments*/, const Keywords& /*keywords*/) const {
  return std::nullopt;
}
std::optional<Host::Answer> Host::apply(std::string_view /*operation*/,
                                        const std::vector<Constant>& /*operands*/) const {
  return std::nullopt;
}
std::optional<FunctionSource> Host::source() const { return std::nullopt; }
std::optional<Constant> Host::lookUp(std::string_view /*name*/) const { return std::nullopt; }
std::optional<Constant> Host::defaultOf(std::string_view /*parameter*/) const { return std::nullopt; }
Host::Guard Host::watch(std::string_view /*name*/, bool /*isAttribute*/) const { return {}; }
std::optional<std::vector<std::string>> Host::fields() const { return std::nullopt; }

}  // namespace despina

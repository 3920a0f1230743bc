#include "runtime/launch/call.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "despina/error.h"
#include "ir/element.h"
#include "runtime/cache/digest.h"
#include "runtime/gpu.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

template <typename T>
const T* as(const Argument& argument) {
  return std::get_if<T>(&argument.value);
}

bool isNumber(const Argument& argument) {
  return as<int64_t>(argument) != nullptr || as<double>(argument) != nullptr || as<bool>(argument) != nullptr ||
         as<uint64_t>(argument) != nullptr;
}

/// Only u64 holds it.
bool isHuge(const Argument& number) { return as<uint64_t>(number) != nullptr && *as<uint64_t>(number) > INT64_MAX; }

uint64_t bitsOf(const Argument& number) {
  if (const auto* integer = as<int64_t>(number)) return *integer;
  if (const auto* real = as<double>(number)) return std::bit_cast<uint64_t>(*real);
  if (const auto* flag = as<bool>(number)) return *flag ? 1 : 0;
  return *as<uint64_t>(number);
}

double realOf(const Argument& number) {
  if (const auto* real = as<double>(number)) return *real;
  const uint64_t bits = bitsOf(number);
  return isHuge(number) ? static_cast<double>(bits) : static_cast<double>(static_cast<int64_t>(bits));
}

DType typeOf(const Argument& number, const Parameter& parameter) {
  if (parameter.annotation)
    return parameter.annotation->indirection > 0 ? DType::Pointer : parameter.annotation->scalar;
  if (as<double>(number) != nullptr) return DType::F32;
  if (as<bool>(number) != nullptr && !parameter.promotesBool) return DType::I1;
  if (isHuge(number)) return DType::U64;
  const auto value = static_cast<int64_t>(bitsOf(number));
  return value == static_cast<int32_t>(value) ? DType::I32 : DType::I64;
}

/// Whether a number keeps its value in the type, but for a float's rounding.
bool fits(const Argument& number, DType type) {
  if (isFloat(type)) {
    const double real = realOf(number);
    // The 8-bit floats saturate.
    const double largest =
        ir::isFloat8(type) ? ir::decodeFloat(type, ir::FloatFormat::of(type).largestFinite) : INFINITY;
    return !std::isfinite(real) ||
           (std::abs(real) <= largest && std::isfinite(ir::decodeFloat(type, ir::encodeFloat(type, real))));
  }
  if (as<double>(number) != nullptr) return false;
  if (isHuge(number)) return type == DType::U64 || type == DType::Pointer;
  const auto value = static_cast<int64_t>(bitsOf(number));
  if (type == DType::Pointer) return true;
  if (!isSigned(type)) return value >= 0 && value >> (bitWidth(type) - 1) <= 1;
  const int64_t rest = value >> (bitWidth(type) - 1);
  return rest == 0 || rest == -1;
}

/// An annotation that is a pointer's type says what a tensor's elements are taken for.
KernelType pointerTypeOf(const Pointer& pointer, const Parameter& parameter) {
  const bool isAnnotated = parameter.annotation && parameter.annotation->indirection > 0;
  KernelType type = isAnnotated ? *parameter.annotation : KernelType{pointer.dtype, 1};
  type.readOnly = pointer.readOnly || parameter.readOnly;
  return type;
}

uint8_t divisorOf(uint64_t value) { return 1 << std::countr_zero(value | 16); }

/// An empty tensor has none, nor has one that only stands for a dtype and an alignment.
bool hasMemory(const Pointer& pointer) { return reinterpret_cast<uintptr_t>(pointer.address) >= 16; }

uint8_t spanUnitOf(const Pointer& pointer) {
  if (pointer.reach.empty() && hasMemory(pointer)) return 0;
  if (pointer.reach.size() < ir::kModerateLimit) return 1;
  return pointer.reach.size() < ir::kModerateLimit * byteSize(pointer.dtype) ? byteSize(pointer.dtype) : 0;
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less{}(a.data(), b.data() + b.size()) && std::less{}(b.data(), a.data() + a.size());
}

uint64_t mixed(uint64_t hash, uint64_t word) { return hashWords(std::array{hash, word}); }

/// Of all but a tensor's address.
uint64_t hashValue(const Argument& argument) {
  if (isNumber(argument)) return bitsOf(argument);
  uint64_t hash = argument.value.index();
  if (const auto* text = as<std::string_view>(argument)) return mixed(hash, std::hash<std::string_view>()(*text));
  if (const auto* type = as<DType>(argument)) return mixed(hash, static_cast<uint64_t>(*type));
  if (const auto* constant = as<const Constant*>(argument)) return mixed(hash, despina::hash(**constant));
  if (const auto* tuple = as<Argument::Tuple>(argument)) {
    for (const Argument& item : std::span(tuple->items, tuple->size)) hash = mixed(hash, hashValue(item));
  } else if (const auto* descriptor = as<const TensorDescriptor*>(argument)) {
    for (const int64_t size : std::span((*descriptor)->shape).first((*descriptor)->rank)) hash = mixed(hash, size);
  }
  return mixed(hash, 0);
}

}  // namespace

Argument argumentFrom(const Constant& constant) {
  if (const auto* flag = std::get_if<bool>(&constant.value)) return *flag;
  if (const auto* integer = std::get_if<int64_t>(&constant.value)) return *integer;
  if (const auto* real = std::get_if<double>(&constant.value)) return *real;
  return constant;
}

ir::Facts usableFacts(ir::Facts facts, Device device, const CompileOptions& options) {
  // The span decides what is wide, and Triton makes a constant of a 1.
  if (options.interprets || options.checks) return {.isOne = facts.isOne && options.strict, .spanUnit = facts.spanUnit};
  if (!device.isGpu() && facts.divisor < 16) facts.divisor = 1;  // a CPU's vectors need no alignment
  return facts;
}

Call::Call(std::string_view kernelName, const std::vector<Parameter>& parameters, std::span<const Argument> arguments,
           const LaunchOptions& options)
    : kernelName_(kernelName), parameters_(parameters), device_(options.device), arguments_(arguments) {
  const auto isInPlace = [](const Argument& given) {
    return given.name.empty() && as<Argument::Missing>(given) == nullptr;
  };
  if (arguments.size() != parameters.size() || !std::all_of(arguments.begin(), arguments.end(), isInPlace)) {
    arrange(arguments);
  }
  words_.reserve((3 * parameters.size()) + 4);
  values_.reserve(parameters.size());
  facts_.reserve(parameters.size());
  pointers_.reserve(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) bind(arguments_[i], parameters[i]);
  chooseDevice();
  groupOverlaps();
  wordsOfArguments_ = words_.size();
  finishKey(options.compile);
}

void Call::refuse(const char* name, const Parameter& parameter, std::string_view problem) const {
  throw Error(name, format("argument '{}' of {}() {}", parameter.name, kernelName_, problem));
}

void Call::arrange(std::span<const Argument> arguments) {
  arranged_.resize(parameters_.size());
  size_t nextPosition = 0;
  for (const Argument& argument : arguments) {
    const auto isNamed = [&](const Parameter& parameter) { return parameter.name == argument.name; };
    const size_t position = argument.name.empty()
                                ? nextPosition++
                                : std::find_if(parameters_.begin(), parameters_.end(), isNamed) - parameters_.begin();
    if (position >= parameters_.size()) {
      throw Error("bad-argument", argument.name.empty()
                                      ? format("{}() takes {} arguments, but got more", kernelName_, parameters_.size())
                                      : format("{}() has no parameter '{}'", kernelName_, argument.name));
    }
    if (as<Argument::Missing>(arranged_[position]) == nullptr)
      refuse("bad-argument", parameters_[position], "is given twice");
    arranged_[position] = argument;
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (as<Argument::Missing>(arranged_[i]) == nullptr) continue;
    const std::optional<Constant>& fallback = parameters_[i].defaultValue;
    if (!fallback) refuse("bad-argument", parameters_[i], "is missing");
    arranged_[i] = argumentFrom(*fallback);
  }
  arguments_ = arranged_;
}

void Call::bind(const Argument& argument, const Parameter& parameter) {
  words_.push_back(argument.value.index());
  if (const auto* pointer = as<Pointer>(argument)) {
    bindPointer(*pointer, parameter);
  } else if (isNumber(argument)) {
    bindNumber(argument, parameter);
  } else if (const auto* text = as<std::string_view>(argument)) {
    words_.push_back(text->size());
    const size_t start = words_.size();
    words_.resize(start + 1 + (text->size() / 8));
    std::copy(text->begin(), text->end(), reinterpret_cast<char*>(&words_[start]));
  } else if (const auto* type = as<DType>(argument)) {
    words_.push_back(static_cast<uint64_t>(*type));
  } else if (const auto* constant = as<const Constant*>(argument)) {
    words_.push_back(despina::hash(**constant));
    constants_.push_back(*constant);
  } else if (const auto* tuple = as<Argument::Tuple>(argument)) {
    words_.push_back((2 * tuple->size) + (tuple->type != nullptr ? 1 : 0));
    if (tuple->type != nullptr) constants_.push_back(tuple->type);
    for (const Argument& item : std::span(tuple->items, tuple->size)) bind(item, parameter);
  } else if (const auto* descriptor = as<const TensorDescriptor*>(argument)) {
    bindDescriptor(**descriptor, parameter);
  }
}

void Call::bindNumber(const Argument& argument, const Parameter& parameter) {
  if (parameter.isConstexpr) return words_.push_back(bitsOf(argument));
  const DType type = typeOf(argument, parameter);
  if (parameter.annotation && !fits(argument, type)) {
    refuse("bad-argument", parameter,
           format("is {}, which its type {} cannot hold", toString(describe(argument, {.isConstexpr = true})),
                  toString(type)));
  }
  words_.push_back(static_cast<uint64_t>(type));
  if (isFloat(type)) {
    const double real = realOf(argument);
    values_.push_back(type == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(real))
                                         : ir::encodeFloat(type, real));
    facts_.emplace_back();
    return;
  }
  bindInteger(type, static_cast<int64_t>(bitsOf(argument)), parameter);
}

void Call::bindInteger(DType type, int64_t value, const Parameter& parameter) {
  const uint64_t bits = ir::encodeInteger(type, value);
  values_.push_back(bits);
  ir::Facts& facts = facts_.emplace_back();
  if (!parameter.specialisesOnValue || type == DType::I1) return;
  // Half of all integers are even, and that alone allows too little to be worth a compilation.
  if (parameter.specialisesOnAlignment && divisorOf(bits) > 2) facts.divisor = divisorOf(bits);
  if (type == DType::Pointer) return;
  facts.isOne = bits == 1;
  const int64_t number = ir::decodeInteger(type, bits);
  const auto isWithin = [number](int64_t limit) { return -limit < number && number < limit; };
  facts.isNonNegative = number >= 0;
  facts.isModerate = isWithin(ir::kModerateLimit);
  facts.isExtreme = !isWithin(bitWidth(type) == 64 ? int64_t{1} << 60 : ir::kModerateLimit);
}

void Call::bindPointer(const Pointer& pointer, const Parameter& parameter) {
  if (parameter.isConstexpr) refuse("bad-argument", parameter, "is a tl.constexpr, so it cannot be a tensor");
  const auto address = reinterpret_cast<uint64_t>(pointer.address);
  DType element = pointer.dtype;
  if (const auto& type = parameter.annotation; type && type->indirection > 0) {
    element = type->indirection > 1 ? DType::Pointer : type->scalar;
  }
  if (divisorOf(address) < byteSize(element)) {
    refuse("bad-launch", parameter, format("is not aligned to the size of its {} elements", toString(element)));
  }
  words_.push_back((2 * static_cast<uint64_t>(pointer.dtype)) + (pointer.readOnly ? 1 : 0));
  pointers_.push_back({&pointer, &parameter, values_.size()});
  values_.push_back(address);
  const bool specialises = parameter.specialisesOnValue && parameter.specialisesOnAlignment;
  facts_.push_back({.divisor = specialises ? divisorOf(address) : static_cast<uint8_t>(byteSize(element)),
                    .spanUnit = spanUnitOf(pointer)});
}

void Call::bindDescriptor(const TensorDescriptor& descriptor, const Parameter& parameter) {
  const auto require = [&](bool condition, std::string_view problem) {
    if (!condition) refuse("bad-launch", parameter, format("is a tensor descriptor whose {}", problem));
  };
  const size_t rank = descriptor.rank;
  const int elementBytes = byteSize(descriptor.base.dtype);
  require(rank >= 1 && rank <= TensorDescriptor::kMaxRank, "rank is not from 1 to 5");
  require(reinterpret_cast<uint64_t>(descriptor.base.address) % 16 == 0, "base is not aligned to 16 bytes");
  require(descriptor.strides[rank - 1] == 1, "last stride is not 1");
  words_.push_back((2 * rank) + (descriptor.padsWithNan ? 1 : 0));
  words_.insert(words_.end(), descriptor.blockShape.begin(), descriptor.blockShape.begin() + static_cast<int>(rank));
  bindPointer(descriptor.base, parameter);
  facts_.back().divisor = 16;
  for (size_t axis = 0; axis < rank; ++axis) {
    require(descriptor.shape[axis] >= 0 && descriptor.shape[axis] <= INT32_MAX, "shape is not from 0 to 2^31 - 1");
    require(descriptor.blockShape[axis] > 0, "block shape is not positive");
    bindInteger(DType::I32, descriptor.shape[axis], parameter);
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    require(axis + 1 == rank || divisorOf(descriptor.strides[axis]) * elementBytes >= 16,
            "strides are not multiples of 16 bytes");
    bindInteger(DType::I64, descriptor.strides[axis], parameter);
  }
}

void Call::chooseDevice() {
  const BoundPointer* first = nullptr;
  for (const BoundPointer& bound : pointers_) {
    const std::optional<Device>& device = bound.pointer->device;
    if (!device || (first != nullptr && (device_.isGpu() || !device->isGpu()))) continue;
    first = &bound;
    device_ = *device;
  }
  for (const auto& [pointer, parameter, position] : pointers_) {
    const Device home = pointer->device.value_or(device_);
    if (home == device_ || !hasMemory(*pointer)) continue;
    if (!home.isGpu() && Gpu::enter(device_)->isPinned(pointer->address)) continue;
    refuse("bad-launch", *parameter,
           format("is on {}, but '{}' is on {}", toString(home), first->parameter->name, toString(device_)));
  }
}

void Call::groupOverlaps() {
  uint8_t groups = 0;
  for (size_t i = 0; i < pointers_.size() && groups < UINT8_MAX; ++i) {
    const std::span<const std::byte> reach = pointers_[i].pointer->reach;
    if (reach.empty() && hasMemory(*pointers_[i].pointer)) continue;
    uint8_t& group = facts_[pointers_[i].position].overlapGroup;
    for (size_t j = 0; j < i; ++j) {
      const uint8_t other = facts_[pointers_[j].position].overlapGroup;
      if (other == 0 || other == group || !overlap(reach, pointers_[j].pointer->reach)) continue;
      if (group == 0) group = other;
      for (ir::Facts& facts : facts_) facts.overlapGroup = facts.overlapGroup == other ? group : facts.overlapGroup;
    }
    if (group == 0) group = ++groups;
  }
}

void Call::finishKey(const CompileOptions& options) {
  for (ir::Facts& facts : facts_) {
    if (!isEmulated(device_, options)) facts = usableFacts(facts, device_, options);
    if (options.standalone) facts = {.divisor = facts.divisor};
    static_assert(sizeof facts <= sizeof(uint64_t) && std::has_unique_object_representations_v<ir::Facts>);
    std::memcpy(&words_.emplace_back(), &facts, sizeof facts);
  }
  const auto& [warps, stages, registers, architecture, debug, contraction, interprets, checks, precision, cooperative,
               standalone, fuses, emulates, strict, avoidsUnproven, followsTriton37] = options;
  const auto pair = [](uint64_t high, uint32_t low) { return high << 32 | low; };
  const uint32_t flags = (debug ? 1 : 0) | (contraction ? 2 : 0) | (interprets ? 4 : 0) | (device_.isGpu() ? 8 : 0) |
                         (checks ? 16 : 0) | (cooperative ? 32 : 0) | (standalone ? 64 : 0) | (strict ? 128 : 0) |
                         static_cast<uint32_t>(precision) << 8 | (fuses ? 1024 : 0) | (avoidsUnproven ? 2048 : 0) |
                         (followsTriton37 ? 4096 : 0) | (device_.isHip() ? 8192 : 0) |
                         static_cast<uint32_t>(emulates) << 14;
  words_.insert(words_.end(), {pair(warps, stages), pair(registers, architecture), pair(device_.index, flags)});
}

void Call::forgetSpans(const CompileOptions& options) {
  for (ir::Facts& facts : facts_) facts.spanUnit = 0;
  words_.resize(wordsOfArguments_);
  finishKey(options);
}

uint64_t Call::hash() const { return hashWords(words_); }

bool Call::matches(const Key& key) const {
  return std::equal(words_.begin(), words_.end(), key.words.begin(), key.words.end()) &&
         std::equal(constants_.begin(), constants_.end(), key.constants.begin(), key.constants.end(),
                    [](const Constant* mine, const Constant& kept) { return *mine == kept; });
}

Key Call::key() const {
  Key key{{words_.begin(), words_.end()}};
  for (const Constant* constant : constants_) key.constants.push_back(*constant);
  return key;
}

void Call::redirect(size_t index, const Pointer& pointer) {
  pointers_[index].pointer = &pointer;
  values_[pointers_[index].position] = reinterpret_cast<uint64_t>(pointer.address);
}

uint64_t Call::tuningKey(std::span<const size_t> positions) const {
  uint64_t key = (static_cast<uint64_t>(device_.kind) << 32) + device_.index;
  for (const BoundPointer& bound : pointers_) key = mixed(key, static_cast<uint64_t>(bound.pointer->dtype));
  for (const size_t position : positions) key = mixed(key, hashValue(arguments_[position]));
  return key;
}

std::vector<Constant> Call::signature() const {
  std::vector<Constant> signature;
  signature.reserve(parameters_.size());
  for (size_t i = 0; i < parameters_.size(); ++i) signature.push_back(describe(arguments_[i], parameters_[i]));
  return signature;
}

Constant Call::describe(const Argument& argument, const Parameter& parameter) const {
  if (const auto* pointer = as<Pointer>(argument)) return {Placeholder{pointerTypeOf(*pointer, parameter)}};
  if (isNumber(argument) && !parameter.isConstexpr) {
    return {Placeholder{parameter.annotation.value_or(KernelType{typeOf(argument, parameter)})}};
  }
  if (const auto* flag = as<bool>(argument)) return {*flag};
  if (const auto* real = as<double>(argument)) return {*real};
  if (isHuge(argument)) return {LargeInteger{std::to_string(bitsOf(argument))}};
  if (isNumber(argument)) return {static_cast<int64_t>(bitsOf(argument))};
  if (const auto* text = as<std::string_view>(argument)) return {std::string(*text)};
  if (const auto* type = as<DType>(argument)) return {KernelType{*type}};
  if (const auto* constant = as<const Constant*>(argument)) return **constant;
  if (const auto* tuple = as<Argument::Tuple>(argument)) {
    Sequence sequence;
    for (const Argument& item : std::span(tuple->items, tuple->size))
      sequence.items.push_back(describe(item, parameter));
    if (tuple->type != nullptr) sequence.type = std::get<std::shared_ptr<const Host>>(tuple->type->value);
    return {std::move(sequence)};
  }
  if (const auto* found = as<const TensorDescriptor*>(argument)) {
    const TensorDescriptor& descriptor = **found;
    const auto* block = descriptor.blockShape.data();
    return {DescriptorPlaceholder{descriptor.base.dtype, {block, block + descriptor.rank}, descriptor.padsWithNan}};
  }
  return {};
}

}  // namespace despina::runtime

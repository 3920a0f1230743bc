#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

#include "despina/device.h"
#include "despina/dtype.h"
#include "despina/host.h"

namespace despina {

template <typename T>
constexpr DType dtypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return DType::I1;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::F32 : DType::F64;
  constexpr int kRung = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::I8 : DType::U8) + kRung);
}

/// The element type that DLPack's type code and width stand for, if the language has it.
DESPINA_API std::optional<DType> dtypeFromDLPack(int code, int bits);

/// The memory from a tensor's lowest element to its highest. Strides count `strideBytes` each; if they are null, the
/// tensor is dense.
inline std::span<const std::byte> extentOf(const void* first, size_t elementBytes, std::span<const int64_t> shape,
                                           const int64_t* strides, int64_t strideBytes) {
  const auto* begin = static_cast<const std::byte*>(first);
  int64_t below = 0;
  auto bytes = static_cast<int64_t>(elementBytes);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 0) return {begin, 0};
    const int64_t step = (shape[axis] - 1) * (strides == nullptr ? bytes : strides[axis] * strideBytes);
    bytes += step < 0 ? -step : step;
    below += step < 0 ? -step : 0;
  }
  return {begin - below, static_cast<size_t>(bytes)};
}

/// The address of a tensor's first element, and what is known about it.
struct Pointer {
  struct Axis {
    int64_t size = 0;
    int64_t strideBytes = 0;
  };

  DType dtype = DType::F32;
  const void* address = nullptr;
  /// Without one, the memory is taken to be on the launch's device.
  std::optional<Device> device;
  /// All the memory that the kernel may reach through this pointer. Arguments that are known not to overlap compile to
  /// faster code; an empty span may overlap anything.
  std::span<const std::byte> reach;
  bool readOnly = false;
  /// The tensor's own part of that memory, if it is known. Autotuning reads it, to learn what to keep unchanged.
  std::span<const std::byte> extent;
  /// If these are given, the checker warns of an access to the storage that is none of the tensor's elements.
  std::span<const Axis> axes;
};

/// A tensor descriptor made on the host. Strides count elements.
struct TensorDescriptor {
  static constexpr size_t kMaxRank = 5;

  Pointer base;
  size_t rank = 0;
  std::array<int64_t, kMaxRank> shape{};
  std::array<int64_t, kMaxRank> strides{};
  std::array<int64_t, kMaxRank> blockShape{};
  bool padsWithNan = false;
};

/// One argument of a launch, by position or by name. Like a string_view, it does not own what it refers to.
///
/// Numbers get their types as they do from Python: an integer is i32 if it fits, else i64 or u64, and a float is fp32,
/// unless the parameter is annotated with a type or with `tl.constexpr`.
struct Argument {
  /// Asks for the parameter's default.
  struct Missing {};

  struct Tuple {
    const Argument* items = nullptr;
    size_t size = 0;
    const Constant* type = nullptr;  ///< the Host of a named tuple's class
  };

  Argument() = default;
  // NOLINTBEGIN(google-explicit-constructor): a launch lists its arguments in braces
  Argument(std::nullptr_t) : value(nullptr) {}
  template <std::integral T>
  Argument(T number) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    value = static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, Wide>>(number);
  }
  Argument(double number) : value(number) {}
  Argument(const char* text) : value(std::string_view(text)) {}
  Argument(std::string_view text) : value(text) {}
  Argument(DType type) : value(type) {}
  Argument(const Pointer& pointer) : value(pointer) {}
  Argument(const TensorDescriptor& descriptor) : value(&descriptor) {}
  Argument(const Constant& constant) : value(&constant) {}
  Argument(Tuple tuple) : value(tuple) {}

  /// For other element types, pass a Pointer.
  template <typename T>
    requires std::is_arithmetic_v<T>
  Argument(T* address) : value(Pointer{dtypeOf<std::remove_cv_t<T>>(), address, {}, {}, std::is_const_v<T>}) {}

  /// A vector, an array or a span: the kernel must stay inside it.
  template <typename Range, typename T = std::remove_pointer_t<decltype(std::declval<Range&>().data())>>
    requires(!std::convertible_to<Range, std::string_view>)
  Argument(Range&& range) : Argument(range.data()) {  // NOLINT(bugprone-forwarding-reference-overload)
    std::get<Pointer>(value).reach = std::as_bytes(std::span<T>(range.data(), range.size()));
  }

  /// A DLTensor, from any version of <dlpack/dlpack.h>. The kernel must stay within its shape.
  template <typename Tensor>
    requires requires(Tensor tensor) { tensor.byte_offset; }
  Argument(const Tensor& tensor)
      : Argument(fromDLPack(static_cast<const std::byte*>(tensor.data) + tensor.byte_offset, tensor.dtype.code,
                            tensor.dtype.bits * tensor.dtype.lanes, tensor.device.device_type,
                            tensor.device.device_id)) {
    if (tensor.shape == nullptr) return;
    Pointer& pointer = std::get<Pointer>(value);
    const int bytes = tensor.dtype.bits / 8;
    pointer.reach =
        extentOf(pointer.address, bytes, {tensor.shape, static_cast<size_t>(tensor.ndim)}, tensor.strides, bytes);
  }
  // NOLINTEND(google-explicit-constructor)

  Argument(std::string_view parameter, const Argument& argument) : value(argument.value), name(parameter) {}

  DESPINA_API static Pointer fromDLPack(const void* address, int code, int bits, int deviceType, int deviceIndex);

  std::variant<Missing, std::nullptr_t, bool, int64_t, uint64_t, double, std::string_view, DType, Pointer, Tuple,
               const TensorDescriptor*, const Constant*>
      value;
  std::string_view name;
};

}  // namespace despina

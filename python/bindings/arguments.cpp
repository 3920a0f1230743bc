#include "arguments.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "despina/error.h"
#include "python_host.h"
#include "torch.h"

namespace despina::python {
namespace {

/// A Py_buffer, released when this dies.
class Buffer {
 public:
  Buffer(nb::handle object, int flags) : isValid_(PyObject_GetBuffer(object.ptr(), &view_, flags) == 0) {
    if (!isValid_) PyErr_Clear();
  }
  ~Buffer() {
    if (isValid_) PyBuffer_Release(&view_);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  explicit operator bool() const { return isValid_; }
  const Py_buffer* operator->() const { return &view_; }

 private:
  Py_buffer view_{};
  bool isValid_;
};

/// From a format of the `struct` module, in native byte order.
std::optional<DType> dtypeOfFormat(const char* format, Py_ssize_t size) {
  if (format[0] == '\0' || format[1] != '\0') return std::nullopt;
  if (format[0] == '?') return DType::I1;
  int dlpackCode = 0;
  for (const char* letters : {"bhilq", "BHILQ", "efd"}) {
    if (std::strchr(letters, format[0]) != nullptr) return dtypeFromDLPack(dlpackCode, static_cast<int>(8 * size));
    ++dlpackCode;
  }
  return std::nullopt;
}

std::optional<Pointer> readNumpyArray(nb::handle array) {
  static const nb::handle kBase = interned("base");
  const Buffer view(array, PyBUF_RECORDS_RO);
  const std::optional<DType> dtype = view ? dtypeOfFormat(view->format, view->itemsize) : std::nullopt;
  if (!dtype) return std::nullopt;
  Pointer pointer{*dtype, view->buf, Device::cpu(), {}, view->readonly != 0};
  pointer.extent =
      extentOf(view->buf, view->itemsize, {view->shape, static_cast<size_t>(view->ndim)}, view->strides, 1);

  nb::object owner = nb::borrow(array);
  for (nb::object base = attribute(owner, kBase); !base.is_none(); base = attribute(owner, kBase)) {
    if (categoryOf(base) != Category::NumpyArray) return pointer;
    owner = base;
  }
  if (const Buffer whole(owner, PyBUF_STRIDES); whole) {  // an array that owns its memory is dense
    pointer.reach = {static_cast<const std::byte*>(whole->buf), static_cast<size_t>(whole->len)};
  }
  return pointer;
}

/// False if the sequence does not hold exactly `rank` items.
bool readAxes(nb::handle sequence, size_t rank, std::array<int64_t, TensorDescriptor::kMaxRank>& axes) {
  const nb::object items = checked(PySequence_Fast(sequence.ptr(), "a tensor descriptor's sizes must be sequences"));
  if (PySequence_Fast_GET_SIZE(items.ptr()) != rank || rank > axes.size()) return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    axes[axis] = nb::cast<int64_t>(checked(PyNumber_Index(PySequence_Fast_GET_ITEM(items.ptr(), axis))));
  }
  return true;
}

/// From a pair of an address and a size.
std::span<const std::byte> readSpan(nb::handle span) {
  return {reinterpret_cast<const std::byte*>(nb::cast<uintptr_t>(span[0])), nb::cast<size_t>(span[1])};
}

/// The legacy default stream has two handles, 0 and 1.
void* readStream(nb::handle stream) {
  const auto handle = nb::cast<uintptr_t>(stream);
  return reinterpret_cast<void*>(handle == 1 ? 0 : handle);
}

}  // namespace

Redirection redirection;
Modes modes;

Device deviceAt(int gpu, bool isHip) {
  if (gpu < 0) return Device::cpu();
  return isHip ? Device::hip(gpu) : Device::cuda(gpu);
}

Device deviceAt(int gpu) {
  return deviceAt(gpu, redirection.gpu ? redirection.gpu->isHip() : gpu >= 0 && nb::cast<bool>(helpers.usesHip()));
}

Category categoryOf(nb::handle object) {
  static std::unordered_map<PyObject*, Category> known;
  const nb::handle type = object.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  const auto category = static_cast<Category>(nb::cast<int>(helpers.categoryOf(type)));
  return known[type.inc_ref().ptr()] = category;
}

void ArgumentReader::refuse(const Parameter& parameter, const std::string& problem) const {
  throw Error("bad-argument", "argument '" + parameter.name + "' of " + kernel_.name() + "() " + problem);
}

Argument ArgumentReader::read(nb::handle object, const Parameter& parameter) {
  PyObject* raw = object.ptr();
  if (PyLong_CheckExact(raw)) return readInteger(object, parameter);
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (object.is_none()) return nullptr;
  if (PyTuple_Check(raw) || PyList_CheckExact(raw)) return readSequence(object, parameter);
  if (PyUnicode_CheckExact(raw)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(raw, &size);
    if (text == nullptr) throw nb::python_error();
    return std::string_view(text, size);
  }
  switch (const Category category = categoryOf(object)) {
    case Category::Descriptor: return readDescriptor(object, parameter);
    case Category::Flag: return PyObject_IsTrue(raw) == 1;
    case Category::Integer: return readInteger(checked(PyNumber_Index(raw)), parameter);
    case Category::Real: return PyFloat_AS_DOUBLE(checked(PyNumber_Float(raw)).ptr());
    case Category::Constant: return readConstant(object);
    case Category::Unknown:
      if (parameter.isConstexpr) return readConstant(object);
      [[fallthrough]];
    default: return readTensor(object, category, parameter);
  }
}

Argument ArgumentReader::readInteger(nb::handle integer, const Parameter& parameter) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return value;
  if (parameter.isConstexpr) return readConstant(integer);
  uint64_t huge = 0;
  if (!nb::try_cast(integer, huge)) refuse(parameter, "is " + reprOf(integer) + ", which does not fit in 64 bits");
  return huge;
}

Argument ArgumentReader::readSequence(nb::handle sequence, const Parameter& parameter) {
  if (Py_EnterRecursiveCall(" in a kernel's argument") != 0) throw nb::python_error();
  const std::unique_ptr<void, void (*)(void*)> leave(this, [](void*) { Py_LeaveRecursiveCall(); });

  const size_t size = PySequence_Fast_GET_SIZE(sequence.ptr());
  Argument* items = allocator_.allocate_object<Argument>(size);
  for (size_t i = 0; i < size; ++i) std::construct_at(items + i, read(sequence[i], parameter));
  const bool isPlain = PyTuple_CheckExact(sequence.ptr()) || PyList_CheckExact(sequence.ptr());
  if (isPlain || !nb::hasattr(sequence, "_fields")) return Argument::Tuple{items, size};
  return Argument::Tuple{items, size, &constants_.emplace_front(Constant{hostOf(sequence.type())})};
}

Argument ArgumentReader::readDescriptor(nb::handle descriptor, const Parameter& parameter) {
  static const std::array kFields{interned("base"), interned("shape"), interned("strides"), interned("block_shape"),
                                  interned("padding")};
  const auto field = [&](size_t index) { return attribute(descriptor, kFields[index]); };
  TensorDescriptor& result = *allocator_.new_object<TensorDescriptor>();
  const nb::object base = field(0);
  result.base = readTensor(base, categoryOf(base), parameter);
  result.rank = nb::len(field(1));
  if (!readAxes(field(1), result.rank, result.shape) || !readAxes(field(2), result.rank, result.strides) ||
      !readAxes(field(3), result.rank, result.blockShape)) {
    refuse(parameter, "is a tensor descriptor, so its shape, strides and block shape must have one length, at most 5");
  }
  result.padsWithNan = nb::cast<nb::str>(field(4)).c_str() == std::string_view("nan");
  return result;
}

Argument ArgumentReader::readConstant(nb::handle object) {
  // The language's element types are few and never change, and are much the commonest objects here.
  static std::unordered_map<PyObject*, DType> elementTypes;
  constexpr size_t kMostElementTypes = 256;
  if (const auto found = elementTypes.find(object.ptr()); found != elementTypes.end()) return found->second;

  const Constant& constant = constants_.emplace_front(toConstant(object));
  const auto* type = std::get_if<KernelType>(&constant.value);
  if (type == nullptr || *type != KernelType{type->scalar}) return constant;
  if (elementTypes.size() < kMostElementTypes) elementTypes[object.inc_ref().ptr()] = type->scalar;
  return type->scalar;
}

Pointer ArgumentReader::readTensor(nb::handle tensor, Category category, const Parameter& parameter) {
  std::optional<Pointer> pointer;
  if (category == Category::TorchTensor) pointer = readTorchTensor(tensor);
  if (pointer && pointer->device != Device::cpu()) hasTorchTensorOnGpu_ = true;
  if (category == Category::NumpyArray) pointer = readNumpyArray(tensor);
  if (!pointer) pointer = askPython(tensor, parameter);
  if (readsAxes) pointer->axes = readTensorAxes(tensor);
  if (redirection.gpu && pointer->device == Device::cpu()) {
    redirection.onStorage(reinterpret_cast<uintptr_t>(pointer->reach.data()), pointer->reach.size());
    pointer->device = redirection.gpu;
  }
  if (pointer->device && !(device_ && device_->isGpu())) device_ = pointer->device;
  return *pointer;
}

std::span<const Pointer::Axis> ArgumentReader::readTensorAxes(nb::handle tensor) {
  const nb::object pairs = helpers.axesOf(tensor);
  const std::span axes(allocator_.allocate_object<Pointer::Axis>(nb::len(pairs)), nb::len(pairs));
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = {nb::cast<int64_t>(pairs[i][0]), nb::cast<int64_t>(pairs[i][1])};
  return axes;
}

Pointer ArgumentReader::askPython(nb::handle tensor, const Parameter& parameter) {
  const nb::object answer = helpers.describeTensor(tensor);
  if (nb::isinstance<nb::str>(answer)) refuse(parameter, nb::cast<std::string>(answer));
  const auto type = nb::cast<std::string>(answer.attr("element_type"));
  const std::optional<DType> dtype = parseDType(type);
  if (!dtype) refuse(parameter, "has elements of type " + type + ", which Despina does not support");
  auto address = nb::cast<uintptr_t>(answer.attr("address"));
  if (onlyCompiles && address == 1) address = byteSize(*dtype);  // a stand-in's way to say that it is not aligned
  Pointer pointer{.dtype = *dtype,
                  .address = reinterpret_cast<const void*>(address),
                  .reach = readSpan(answer.attr("reach")),
                  .readOnly = nb::cast<bool>(answer.attr("read_only")),
                  .extent = readSpan(answer.attr("extent"))};
  if (const auto gpu = nb::cast<std::optional<int>>(answer.attr("gpu"))) {
    pointer.device = deviceAt(*gpu, nb::cast<bool>(answer.attr("is_hip")));
    hasTorchTensorOnGpu_ |= *gpu >= 0 && nb::cast<bool>(answer.attr("is_torch"));
  }
  if (const nb::object stream = answer.attr("stream"); !stream.is_none()) {
    if (std::ranges::count(streams_, readStream(stream)) == 0) streams_.push_back(readStream(stream));
  }
  if (const nb::object capsule = answer.attr("capsule"); !capsule.is_none()) {
    if (!capsules_) capsules_ = nb::list();
    nb::borrow<nb::list>(capsules_).append(capsule);
  }
  return pointer;
}

void ArgumentReader::place(LaunchOptions& options) {
  if (redirection.gpu) {
    options.device = *redirection.gpu;
    return;
  }
  if (device_) {
    options.device = *device_;
  } else if (const int gpu = nb::cast<int>(helpers.defaultDevice()); gpu >= 0 && modes.emulates == 0) {
    options.device = deviceAt(gpu);
  }
  if (!options.device.isGpu()) return;
  if (!hasTorchTensorOnGpu_ && !streams_.empty()) {
    options.stream = streams_.front();
  } else {
    const std::optional<void*> stream = currentTorchStream(options.device);
    options.stream = stream ? *stream : readStream(helpers.currentStream(options.device.index, options.device.isHip()));
  }
  std::erase(streams_, options.stream);
  options.otherStreams = streams_;
}

}  // namespace despina::python

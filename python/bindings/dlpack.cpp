#include "dlpack.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <deque>

#include "despina/error.h"
#include "despina/stream.h"

namespace despina::python {
namespace {

/// A DLManagedTensorVersioned. The older DLManagedTensor starts with its tensor.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kIsCopied = 2;

  uint32_t major;
  uint32_t minor;
  void* manager;
  void* deleter;
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

struct Loan {
  StreamMark end;
  nb::handle capsules;
};

std::deque<Loan>& loans = *new std::deque<Loan>;  // never destroyed, since the driver may have gone by then

/// The capsule is not consumed, so it still releases the tensor when it dies.
nb::tuple viewCapsule(nb::handle capsule) {
  const nb::dlpack::dltensor* tensor = nullptr;
  bool isReadOnly = false;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    tensor = static_cast<const nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto* versioned =
        static_cast<const VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (versioned->major != 1) {
      throw Error("bad-argument", "DLPack's version " + std::to_string(versioned->major) + " is not supported");
    }
    tensor = &versioned->tensor;
    // What a kernel wrote to a copy would be lost.
    isReadOnly = (versioned->flags & (VersionedTensor::kReadOnly | VersionedTensor::kIsCopied)) != 0;
  } else {
    throw Error("bad-argument", "__dlpack__() gave " + reprOf(capsule) + ", not an unused DLPack capsule");
  }
  const Pointer pointer = Argument::fromDLPack(static_cast<const std::byte*>(tensor->data) + tensor->byte_offset,
                                               tensor->dtype.code, tensor->dtype.bits * tensor->dtype.lanes,
                                               tensor->device.device_type, tensor->device.device_id);
  const int bytes = byteSize(pointer.dtype);
  const std::span<const std::byte> extent =
      extentOf(pointer.address, bytes, {tensor->shape, static_cast<size_t>(tensor->ndim)}, tensor->strides, bytes);
  const Device device = pointer.device.value_or(Device::cpu());
  return nb::make_tuple(tensor->data == nullptr ? 0 : reinterpret_cast<uintptr_t>(pointer.address),
                        std::string(toString(pointer.dtype)), device.isGpu() ? device.index : -1, device.isHip(),
                        nb::make_tuple(reinterpret_cast<uintptr_t>(extent.data()), extent.size()), isReadOnly);
}

}  // namespace

void keepUntilDone(nb::object capsules, const LaunchOptions& launch) {
  const nb::handle kept = capsules.release();  // for good, if a graph has captured the launch
  if (std::optional<StreamMark> end = StreamMark::place(launch.device, launch.stream)) {
    loans.push_back({std::move(*end), kept});
  }
}

void releaseFinishedCapsules() {
  while (!loans.empty() && loans.front().end.isReached()) {
    const nb::object capsules = nb::steal(loans.front().capsules);
    loans.pop_front();
  }
}

void bindDLPack(nb::module_& module) { module.def("view_dlpack", viewCapsule); }

}  // namespace despina::python

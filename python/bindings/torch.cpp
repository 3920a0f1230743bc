#include "torch.h"

#include <dlfcn.h>

namespace despina::python {
namespace {

/// Points at an at::Tensor.
using Handle = const void*;

struct Interface {
  size_t handleOffset = 0;  ///< where the at::Tensor lies in the Python object; 0 if PyTorch cannot be read this way
  Device::Kind gpus = Device::Kind::Cuda;  ///< built for ROCm, it still calls them "cuda"
  int (*getData)(Handle, const std::byte**) = nullptr;
  int (*getScalarType)(Handle, int32_t*) = nullptr;
  int (*getDeviceType)(Handle, int32_t*) = nullptr;
  int (*getDeviceIndex)(Handle, int32_t*) = nullptr;
  int (*getStorageOffset)(Handle, int64_t*) = nullptr;
  int (*getStorageBytes)(Handle, int64_t*) = nullptr;
  int (*getRank)(Handle, int64_t*) = nullptr;
  int (*getSizes)(Handle, const int64_t**) = nullptr;
  int (*getStrides)(Handle, const int64_t**) = nullptr;
  bool (*isNegated)(Handle) = nullptr;
  int (*getStream)(int32_t, void**) = nullptr;
};

std::optional<Interface> torch;

template <typename Function>
bool find(Function& function, const char* library, const char* symbol) {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  function = loaded == nullptr ? nullptr : reinterpret_cast<Function>(dlsym(loaded, symbol));
  return function != nullptr;
}

/// Kernels run on PyTorch's threads if OpenMP's symbols are global. Its wheel for AArch64 leaves them local.
void exposeOpenMp() { dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL); }

Interface discover(nb::handle tensor) {
  exposeOpenMp();
  constexpr const char* kCore = "libtorch_cpu.so";
  Interface found;
  const bool isHip = !nb::module_::import_("torch").attr("version").attr("hip").is_none();
  if (isHip) found.gpus = Device::Kind::Hip;
  find(found.getStream, isHip ? "libtorch_hip.so" : "libtorch_cuda.so", "aoti_torch_get_current_cuda_stream");
  const bool isComplete = find(found.getData, kCore, "aoti_torch_get_data_ptr") &&
                          find(found.getScalarType, kCore, "aoti_torch_get_dtype") &&
                          find(found.getDeviceType, kCore, "aoti_torch_get_device_type") &&
                          find(found.getDeviceIndex, kCore, "aoti_torch_get_device_index") &&
                          find(found.getStorageOffset, kCore, "aoti_torch_get_storage_offset") &&
                          find(found.getStorageBytes, kCore, "aoti_torch_get_storage_size") &&
                          find(found.getRank, kCore, "aoti_torch_get_dim") &&
                          find(found.getSizes, kCore, "aoti_torch_get_sizes") &&
                          find(found.getStrides, kCore, "aoti_torch_get_strides") &&
                          find(found.isNegated, kCore, "_ZN2at6native6is_negERKNS_6TensorE");  // not in the C interface
  if (!isComplete) return found;
  // An at::Tensor is one pointer, which Python shows as `_cdata`. It follows the object's header, in older versions
  // after a flag.
  const auto implementation = nb::cast<uintptr_t>(tensor.attr("_cdata"));
  for (const size_t offset : {sizeof(PyObject) + sizeof(void*), sizeof(PyObject)}) {
    const char* candidate = reinterpret_cast<const char*>(tensor.ptr()) + offset;
    if (*reinterpret_cast<const uintptr_t*>(candidate) == implementation) found.handleOffset = offset;
  }
  return found;
}

/// From c10::ScalarType, whose numbers are fixed by PyTorch's file format.
std::optional<DType> dtypeOfScalarType(int32_t scalarType) {
  switch (scalarType) {
    case 0: return DType::U8;
    case 1: return DType::I8;
    case 2: return DType::I16;
    case 3: return DType::I32;
    case 4: return DType::I64;
    case 5: return DType::F16;
    case 6: return DType::F32;
    case 7: return DType::F64;
    case 11: return DType::I1;
    case 15: return DType::BF16;
    case 23: return DType::F8E5M2;
    case 24: return DType::F8E4M3;
    case 25: return DType::F8E5M2Fnuz;
    case 26: return DType::F8E4M3Fnuz;
    case 27: return DType::U16;
    case 28: return DType::U32;
    case 29: return DType::U64;
    default: return std::nullopt;
  }
}

constexpr int32_t kCpu = 0;
constexpr int32_t kCuda = 1;

}  // namespace

std::optional<Pointer> readTorchTensor(nb::handle tensor) {
  if (!torch) torch = discover(tensor);
  if (torch->handleOffset == 0) return std::nullopt;
  const Handle handle = reinterpret_cast<const char*>(tensor.ptr()) + torch->handleOffset;

  int32_t scalarType = -1;
  int32_t deviceType = -1;
  int32_t deviceIndex = 0;
  torch->getScalarType(handle, &scalarType);
  torch->getDeviceType(handle, &deviceType);
  if (deviceType == kCuda) torch->getDeviceIndex(handle, &deviceIndex);
  const std::optional<DType> dtype = dtypeOfScalarType(scalarType);
  if (!dtype || (deviceType != kCpu && deviceType != kCuda)) return std::nullopt;

  const std::byte* data = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t rank = 0;
  const int64_t* sizes = nullptr;
  const int64_t* strides = nullptr;
  if (torch->getData(handle, &data) != 0 || torch->getStorageOffset(handle, &offset) != 0 ||
      torch->getStorageBytes(handle, &bytes) != 0 || torch->getRank(handle, &rank) != 0 ||
      torch->getSizes(handle, &sizes) != 0 || torch->getStrides(handle, &strides) != 0 || torch->isNegated(handle)) {
    return std::nullopt;
  }
  Pointer pointer{*dtype, data, deviceType == kCuda ? Device{torch->gpus, deviceIndex} : Device::cpu()};
  const int size = byteSize(*dtype);
  pointer.extent = extentOf(data, size, {sizes, static_cast<size_t>(rank)}, strides, size);
  const bool hasMemory = data != nullptr && reinterpret_cast<intptr_t>(data) != offset * size;
  if (!pointer.extent.empty() && (!hasMemory || (offset * size) + std::ssize(pointer.extent) > bytes))
    return std::nullopt;
  // Kernels are often handed a view and step outside it, so the whole storage is within reach.
  if (data != nullptr) pointer.reach = {data - (offset * size), static_cast<size_t>(bytes)};
  return pointer;
}

std::optional<void*> currentTorchStream(Device gpu) {
  void* stream = nullptr;
  if (!torch || torch->gpus != gpu.kind || torch->getStream == nullptr || torch->getStream(gpu.index, &stream) != 0)
    return std::nullopt;
  return stream;
}

}  // namespace despina::python

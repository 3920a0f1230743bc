#include "despina/device.h"

#include "cpu/cpu.h"
#include "despina/argument.h"
#include "despina/error.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/hip/hip_runtime.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina {
namespace {

// From DLDataTypeCode and DLDeviceType, which differ between the versions of dlpack.h only by additions.
enum DLPackCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  Bfloat = 4,
  Bool = 6,
  E4M3 = 10,
  E4M3Fnuz = 11,
  E5M2 = 12,
  E5M2Fnuz = 13
};
enum DLPackDevice : uint8_t { Cpu = 1, Cuda = 2, CudaHost = 3, Rocm = 10, RocmHost = 11, CudaManaged = 13 };

DLPackCode codeOf(DType type) {
  if (type == DType::I1) return Bool;
  if (isInteger(type)) return isSigned(type) ? Int : UInt;
  if (type == DType::BF16) return Bfloat;
  if (isFnuz(type)) return type == DType::F8E4M3Fnuz ? E4M3Fnuz : E5M2Fnuz;
  if (bitWidth(type) == 8) return type == DType::F8E4M3 ? E4M3 : E5M2;
  return Float;
}

}  // namespace

std::string toString(Device device) {
  return device.isGpu() ? format("{}:{}", device.isHip() ? "hip" : "cuda", device.index) : "cpu";
}

int cudaDeviceCount() {
  try {
    int count = 0;
    return runtime::cuda::driver().getDeviceCount(&count) == 0 ? count : 0;
  } catch (const Error&) {
    return 0;
  }
}

int hipDeviceCount() {
  try {
    int count = 0;
    return runtime::hip::succeeded(runtime::hip::api().getDeviceCount(&count)) ? count : 0;
  } catch (const Error&) {
    return 0;
  }
}

std::optional<Device> gpuOf(const void* address) {
  static const bool kHasOnlyHip = cudaDeviceCount() == 0 && hipDeviceCount() > 0;
  return kHasOnlyHip ? runtime::hip::ownerOf(address) : runtime::cuda::ownerOf(address);
}

DeviceProperties propertiesOf(Device device) {
  if (device.isCuda()) return runtime::cuda::propertiesOf(device.index);
  if (device.isHip()) return runtime::hip::propertiesOf(device.index);
  const ForkDelay delay;
  return {.name = cpu::describeTarget(), .multiprocessors = cpu::threadCount()};
}

std::optional<DType> dtypeFromDLPack(int code, int bits) {
  for (auto type = DType::I1; type != DType::Pointer; type = static_cast<DType>(static_cast<int>(type) + 1)) {
    if (codeOf(type) == code && 8 * byteSize(type) == bits) return type;
  }
  return std::nullopt;
}

Pointer Argument::fromDLPack(const void* address, int code, int bits, int deviceType, int deviceIndex) {
  const std::optional<DType> dtype = dtypeFromDLPack(code, bits);
  if (!dtype)
    throw Error("bad-argument", format("the language has no type for DLPack's code {} of {} bits", code, bits));
  if (deviceType == Cpu || deviceType == CudaHost || deviceType == RocmHost) return {*dtype, address, Device::cpu()};
  if (deviceType == Cuda || deviceType == CudaManaged) return {*dtype, address, Device::cuda(deviceIndex)};
  if (deviceType == Rocm) return {*dtype, address, Device::hip(deviceIndex)};
  throw Error("bad-argument",
              format("a tensor is on DLPack's device type {}, which is not CPU, CUDA or ROCm", deviceType));
}

}  // namespace despina

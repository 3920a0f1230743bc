// The part of the CUDA driver API that Despina calls, over the simulator. It has one device for each of `kChips`.
// Launches finish before they return, a "cubin" is PTX text, and the text of an error says what went wrong and where.
// A stream is any number. What is given to streams is written in a log, from which tests read the order that a GPU
// would keep.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <sstream>
#include <utility>

#include "block.h"
#include "fault.h"
#include "global_memory.h"
#include "tensor_map.h"

using namespace sim;

namespace {

struct Device {
  int architecture;
  int sharedBytesPerBlock;
  int threadsPerMultiprocessor;
  int blocksPerMultiprocessor;
  int reservedSharedBytes = 1024;

  int sharedBytesPerMultiprocessor() const { return sharedBytesPerBlock + reservedSharedBytes; }
};

constexpr Device kChips[] = {{80, 163 * 1024, 2048, 32}, {90, 227 * 1024, 2048, 32}, {75, 64 * 1024, 1024, 16, 0},
                             {86, 99 * 1024, 1536, 16},  {89, 99 * 1024, 1536, 24},  {100, 227 * 1024, 2048, 32},
                             {120, 99 * 1024, 1536, 24}};

/// All of them, or those that SIMULATOR_CHIPS lists, as in "100 80".
std::vector<Device> chooseDevices() {
  const char* chosen = std::getenv("SIMULATOR_CHIPS");
  if (chosen == nullptr) return {std::begin(kChips), std::end(kChips)};
  std::vector<Device> found;
  std::istringstream words(chosen);
  for (int architecture = 0; words >> architecture;) {
    std::ranges::copy_if(kChips, std::back_inserter(found),
                         [&](const Device& chip) { return chip.architecture == architecture; });
  }
  return found;
}

std::vector<Device> devices = chooseDevices();
constexpr int kDefaultSharedBytes = 48 * 1024;

uint64_t nextContextId = 1;

struct Context {
  Device* device;
  int multiprocessors = kMultiprocessors;
  uint64_t id = nextContextId++;
};

/// The primary contexts come first.
std::deque<Context> contexts = [] {
  std::deque<Context> primary;
  for (Device& device : devices) primary.push_back({&device});
  return primary;
}();

struct Module;

struct Kernel {
  const Module* module;
  const Function* function;
  int dynamicSharedLimit = kDefaultSharedBytes;
};

struct Module {
  const Context* context;
  Program program;
  std::map<std::string, Kernel> kernels;
  uint64_t contextId = context->id;

  int staticSharedBytes() const { return static_cast<int>(program.syntax.dynamicSharedStart - kSharedStart); }
};

struct LaunchAttribute {
  int kind;
  alignas(8) uint32_t values[16];
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t sharedBytes;
  void* stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attributeCount = 0;
};

struct Event {
  std::chrono::steady_clock::time_point time;
  void* stream = nullptr;
};

/// What a test can set.
struct Conditions {
  size_t largestAllocation = SIZE_MAX;
  bool isCapturing = false;
  bool isBusy = false;
  bool refusesTensorMaps = false;
};

Conditions conditions;
std::string journal;

std::mutex driverMutex;
thread_local Context* currentContext = nullptr;
thread_local std::string lastError;

/// Runs one call's body, alone, and turns what it throws into a status.
template <typename Body>
Status guarded(Body body) {
  const std::lock_guard lock(driverMutex);
  try {
    body();
    return Status::Success;
  } catch (const Fault& fault) {
    lastError = fault.what();
    return fault.status;
  } catch (const std::exception& error) {
    lastError = error.what();
    return Status::LaunchFailed;
  }
}

void require(bool condition, const char* problem, Status status = Status::InvalidValue) {
  if (!condition) throw Fault(problem, status);
}

Device& deviceAt(int ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(devices), "no such device", Status::InvalidDevice);
  return devices[ordinal];
}

Device& currentDevice() {
  require(currentContext != nullptr, "no context is current on this thread", Status::InvalidContext);
  return *currentContext->device;
}

void note(const std::string& line) {
  constexpr size_t kLongest = 1 << 20;
  if (journal.size() < kLongest) journal += line + '\n';
}

size_t numberOf(const void* stream) { return reinterpret_cast<size_t>(stream); }

void requireNoCapture() {
  require(!conditions.isCapturing, "not allowed while a stream is captured", Status::CaptureUnsupported);
}

int claimedMultiprocessors = kMultiprocessors;

int blocksPerMultiprocessor(const Kernel& kernel, int threads, size_t sharedBytes) {
  const Device& device = *kernel.module->context->device;
  const int taken = std::max(static_cast<int>(sharedBytes) + device.reservedSharedBytes, 1);
  return std::min({device.sharedBytesPerMultiprocessor() / taken, device.threadsPerMultiprocessor / threads,
                   device.blocksPerMultiprocessor,
                   65536 / static_cast<int>(kernel.function->registersPerThread() * threads)});
}

int deviceAttribute(const Device& device, int attribute) {
  switch (attribute) {
    case 1: return 1024;                 // threads per block
    case 8: return kDefaultSharedBytes;  // shared memory per block
    case 10: return 32;                  // warp size
    case 12:                             // registers per block
    case 82: return 65536;               // and per multiprocessor
    case 13:                             // clock rate
    case 36: return 1'000'000;           // memory clock rate
    case 16: return claimedMultiprocessors;
    case 37: return 5120;     // memory bus width
    case 38: return 1 << 20;  // L2 size
    case 39: return device.threadsPerMultiprocessor;
    case 75: return device.architecture / 10;
    case 76: return device.architecture % 10;
    case 81: return device.sharedBytesPerMultiprocessor();
    case 97: return device.sharedBytesPerBlock;
    default: throw Fault(printed("device attribute %d is not simulated", attribute), Status::InvalidValue);
  }
}

void launch(const Kernel& kernel, const LaunchConfig& config, void** arguments) {
  const Function& function = *kernel.function;
  require(currentContext && kernel.module->contextId == currentContext->id, "the kernel belongs to another context",
          Status::InvalidHandle);
  Launch launch{kernel.module->program, function, config.grid, config.block, config.sharedBytes};
  const auto [x, y, z] = config.grid;
  const uint32_t threads = launch.threadCount();
  require(x > 0 && y > 0 && z > 0 && x <= INT32_MAX && y <= 65535 && z <= 65535, "the grid is out of range");
  require(threads > 0 && threads <= function.maxThreads, "the kernel cannot run with that many threads");
  require(function.requiredThreads == 0 || threads == function.requiredThreads, "the block differs from .reqntid");
  require(threads * function.maxRegisters <= 65536, "too many registers", Status::OutOfResources);
  require(config.sharedBytes <= kernel.dynamicSharedLimit, "more dynamic shared memory than the kernel's attribute");
  const char* manner = "";
  for (const auto& [kind, values] : std::span(config.attributes, config.attributeCount)) {
    if (kind == 2) {
      const int resident =
          blocksPerMultiprocessor(kernel, threads, config.sharedBytes) * currentContext->multiprocessors;
      require(uint64_t{x} * y * z <= resident, "too many blocks to be resident", Status::CooperativeLaunchTooLarge);
      manner = " cooperatively";
      continue;
    }
    require(kind == 4 && values[0] - 1 < 2 && values[1] == 1 && values[2] == 1, "only pairs of blocks are simulated");
    require(currentDevice().architecture >= 90 && x % values[0] == 0, "the grid cannot be cut into those clusters");
    launch.clusterSize = values[0];
    manner = " in clusters";
  }
  launch.parameters.resize(function.parameterBytes);
  for (const Symbol& parameter : function.parameters) {
    std::memcpy(&launch.parameters[parameter.value], *arguments++, parameter.size);
  }
  note(printed("launch %u blocks%s on %d multiprocessors in stream %zu", x * y * z, manner,
               currentContext->multiprocessors, numberOf(config.stream)));
  run(launch);
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

// For tests: makes host memory valid on the devices, and invalid again.
Status simulatorRegisterMemory(const void* base, size_t size) {
  return guarded([&] { registerMemory(base, size); });
}
Status simulatorForgetMemory(const void* base) {
  return guarded([&] { forgetMemory(base); });
}

// Also for tests: a context with only some of a device's multiprocessors, as a green one has.
Status simulatorCreateContext(Context** context, int device, int multiprocessors) {
  return guarded([&] { *context = &contexts.emplace_back(Context{&deviceAt(device), multiprocessors}); });
}
/// As if the context were destroyed, and another made at the same address.
Status simulatorRenewContext(Context* context) {
  return guarded([&] { context->id = nextContextId++; });
}
Status simulatorSetConditions(size_t largestAllocation, int isCapturing, int isBusy) {
  return guarded([&] { conditions = {largestAllocation, isCapturing != 0, isBusy != 0}; });
}
void simulatorRefuseTensorMaps(int refuses) { conditions.refusesTensorMaps = refuses != 0; }
/// Since the last call.
int simulatorTakeBulkLoadCount() { return std::exchange(bulkLoadCount, 0); }
/// For tools that compile as for a real chip, and launch nothing.
void simulatorClaimMultiprocessors(int count) { claimedMultiprocessors = count; }
/// The lines since the last call.
const char* simulatorTakeLog() {
  static std::string taken;
  guarded([&] { taken = std::exchange(journal, {}); });
  return taken.c_str();
}

Status cuInit(unsigned) { return Status::Success; }
Status cuGetErrorString(Status, const char** text) {
  return guarded([&] { *text = lastError.c_str(); });
}

Status cuDeviceGetCount(int* count) {
  return guarded([&] { *count = std::size(devices); });
}
Status cuDeviceGet(int* device, int ordinal) {
  return guarded([&] { *device = static_cast<int>(&deviceAt(ordinal) - devices.data()); });
}
Status cuDeviceGetName(char* name, int size, int device) {
  return guarded([&] { std::snprintf(name, size, "Simulated sm_%d", deviceAt(device).architecture); });
}
Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  return guarded([&] { *value = deviceAttribute(deviceAt(device), attribute); });
}

Status cuDevicePrimaryCtxRetain(Context** context, int device) {
  return guarded([&] { *context = &contexts[&deviceAt(device) - devices.data()]; });
}
Status cuCtxGetCurrent(Context** context) {
  *context = currentContext;
  return Status::Success;
}
Status cuCtxSetCurrent(Context* context) {
  currentContext = context;
  return Status::Success;
}
Status cuCtxGetDevice(int* device) {
  return guarded([&] { *device = static_cast<int>(&currentDevice() - devices.data()); });
}
Status cuCtxGetId(Context* context, uint64_t* id) {
  return guarded([&] { *id = context->id; });
}
Status cuCtxGetDevResource(Context* context, int* resource, int) {
  return guarded([&] { resource[24] = context->multiprocessors; });
}
Status cuCtxSynchronize() {
  return guarded([] {
    currentDevice();
    requireNoCapture();
  });
}

Status cuStreamGetCtx(void*, Context** context) {
  return guarded([&] {
    currentDevice();
    *context = currentContext;
  });
}
Status cuStreamSynchronize(void*) { return cuCtxSynchronize(); }
Status cuStreamIsCapturing(void*, int* status) {
  return guarded([&] { *status = conditions.isCapturing ? 1 : 0; });
}
Status cuStreamWaitEvent(void* stream, Event* event, unsigned) {
  return guarded([&] { note(printed("stream %zu waits for stream %zu", numberOf(stream), numberOf(event->stream))); });
}
Status cuThreadExchangeStreamCaptureMode(int*) { return Status::Success; }

Status cuModuleLoadData(Module** module, const char* image) {
  return guarded([&] {
    const Device& device = currentDevice();
    require(image[0] != '\x7f', "machine code is not simulated", Status::InvalidImage);
    *module = new Module{currentContext, Program(image)};
    const Syntax& syntax = (*module)->program.syntax;
    require(syntax.target <= device.architecture, "the PTX is for a later architecture", Status::InvalidPtx);
    require(!syntax.isTargetSpecific || syntax.target == device.architecture, "the PTX is for another architecture",
            Status::InvalidPtx);
    note("load");
  });
}
Status cuModuleLoadDataEx(Module** module, const char* image, unsigned, int*, void**) {
  return cuModuleLoadData(module, image);
}
Status cuModuleUnload(Module* module) {
  return guarded([&] { delete module; });
}
Status cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
  return guarded([&] {
    const auto found = module->program.syntax.functions.find(name);
    require(found != module->program.syntax.functions.end(), "no kernel has that name", Status::NotFound);
    *kernel = &module->kernels.try_emplace(name, Kernel{module, &found->second}).first->second;
  });
}

Status cuModuleGetGlobal_v2(uint64_t* address, size_t* size, Module* module, const char* name) {
  return guarded([&] {
    const auto found = module->program.syntax.globalsByName.find(name);
    require(found != module->program.syntax.globalsByName.end(), "no variable has that name", Status::NotFound);
    *address = found->second.value;
    if (size) *size = found->second.size;
  });
}

Status cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
  return guarded([&] {
    if (attribute != 8) return;  // the limit on dynamic shared memory
    require(value + kernel->module->staticSharedBytes() <= kernel->module->context->device->sharedBytesPerBlock,
            "more shared memory than the device has");
    kernel->dynamicSharedLimit = value;
  });
}
Status cuFuncGetAttribute(int* value, int attribute, Kernel* kernel) {
  return guarded([&] {
    const Function& function = *kernel->function;
    // Threads per block, static shared bytes, constant bytes, local bytes, registers.
    *value = std::array<int, 5>{static_cast<int>(function.maxThreads), kernel->module->staticSharedBytes(), 0, 0,
                                static_cast<int>(function.registersPerThread())}
                 .at(attribute);
  });
}
Status cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads, size_t sharedBytes) {
  return guarded([&] { *blocks = blocksPerMultiprocessor(*kernel, threads, sharedBytes); });
}

Status cuLaunchKernel(Kernel* kernel, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes, void*, void** arguments, void**) {
  return guarded([&] { launch(*kernel, {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes}, arguments); });
}
Status cuLaunchKernelEx(const LaunchConfig* config, Kernel* kernel, void** arguments, void**) {
  return guarded([&] { launch(*kernel, *config, arguments); });
}

Status cuTensorMapEncodeTiled(void* target, int type, unsigned rank, void* base, const uint64_t* extents,
                              const uint64_t* strides, const uint32_t* box, const uint32_t* elementStrides,
                              int interleave, int swizzle, int, int fill) {
  const Status status = guarded([&] {
    require(reinterpret_cast<uint64_t>(target) % 64 == 0, "tensor map: it must be aligned to 64 bytes");
    require(rank >= 1 && rank <= 5, "tensor map: the rank must be from 1 to 5");
    TensorMap map{.base = reinterpret_cast<uint64_t>(base),
                  .lastAxis = static_cast<uint8_t>(rank - 1),
                  .elementType = static_cast<uint8_t>(type),
                  .interleave = static_cast<uint8_t>(interleave),
                  .swizzle = static_cast<uint8_t>(swizzle),
                  .fillsWithNan = static_cast<uint8_t>(fill)};
    for (unsigned axis = 0; axis < rank; ++axis) {
      require(extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32, "tensor map: extents are from 1 to 2^32");
      map.lastIndices[axis] = extents[axis] - 1;
      map.box[axis] = box[axis];
      map.elementStrides[axis] = elementStrides[axis];
      if (axis > 0) map.strides[axis - 1] = strides[axis - 1];
    }
    map.validate();
    require(!conditions.refusesTensorMaps, "tensor map: this driver takes none");
    // Hopper is known to take more than cuda.h allows.
    for (unsigned axis = 0; axis + 1 < rank && currentDevice().architecture != 90; ++axis) {
      const uint64_t step = axis == 0 ? map.type().bytes() : strides[axis - 1];
      require(step != 0 && strides[axis] % step == 0 && strides[axis] / step >= extents[axis],
              "tensor map: each stride must include the axis before it");
    }
    std::memcpy(target, &map, sizeof map);
  });
  return status == Status::Success ? status : Status::InvalidValue;
}

Status cuMemAlloc_v2(void** address, size_t size) {
  return guarded([&] {
    require(size > 0, "cannot allocate no bytes");
    require(size <= conditions.largestAllocation, "out of memory", Status::OutOfMemory);
    requireNoCapture();
    *address = std::memset(std::aligned_alloc(256, (size + 255) / 256 * 256), 0xff, size);
    registerMemory(*address, size);
  });
}
Status cuMemFree_v2(void* address) {
  return guarded([&] {
    forgetMemory(address);
    std::free(address);
  });
}
Status cuMemAllocAsync(void** address, size_t size, void*) { return cuMemAlloc_v2(address, size); }
Status cuMemFreeAsync(void* address, void*) { return cuMemFree_v2(address); }
Status cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t size) {
  return guarded([&] { std::memcpy(globalBytes(to, size), from, size); });
}
Status cuMemcpyDtoH_v2(void* to, uint64_t from, size_t size) {
  return guarded([&] { std::memcpy(to, globalBytes(from, size), size); });
}
Status cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, void*) {
  return guarded([&] { std::memcpy(globalBytes(to, size), globalBytes(from, size), size); });
}
Status cuMemsetD8Async(uint64_t to, unsigned char value, size_t size, void*) {
  return guarded([&] { std::memset(globalBytes(to, size), value, size); });
}
Status cuPointerGetAttribute(int* value, int attribute, uint64_t address) {
  return guarded([&] {
    require(attribute == 9 && isRegistered(address, 1), "not device memory");  // 9: the device's ordinal
    *value = currentContext == nullptr ? 0 : static_cast<int>(currentContext->device - devices.data());
  });
}

Status cuEventCreate(Event** event, unsigned) {
  return guarded([&] { *event = new Event; });
}
Status cuEventRecord(Event* event, void* stream) {
  return guarded([&] { *event = {std::chrono::steady_clock::now(), stream}; });
}
Status cuEventQuery(Event*) {
  return guarded([] { require(!conditions.isBusy, "not ready", Status::NotReady); });
}
Status cuEventSynchronize(Event*) { return Status::Success; }
Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return guarded([&] { *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count(); });
}
Status cuEventDestroy_v2(Event* event) {
  return guarded([&] { delete event; });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

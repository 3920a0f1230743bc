// Loads a kernel onto one GPU, and launches it.

#include <algorithm>
#include <array>
#include <memory_resource>

#include "despina/cache.h"
#include "despina/error.h"
#include "ir/element.h"
#include "runtime/assembler.h"
#include "runtime/cuda_driver.h"
#include "runtime/executable.h"
#include "runtime/gpu_binary.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

// From CUfunction_attribute.
constexpr int kLocalBytes = 3;
constexpr int kRegisterCount = 4;
constexpr int kMaxDynamicSharedBytes = 8;

// From CUjit_option.
constexpr int kErrorLog = 5;
constexpr int kErrorLogSize = 6;
constexpr int kGenerateLineInfo = 13;

constexpr int32_t kMaxOuterGridSize = 65535;
constexpr size_t kMaxRank = 5;

int32_t sizeAlong(Grid grid, int axis) { return std::array{grid.x, grid.y, grid.z}[axis]; }

GpuBinary binaryFor(const Job& job, const DeviceProperties& gpu) {
  int driverVersion = 0;
  cuda::check(cuda::driver().getVersion(&driverVersion), "reading the driver's version");
  const std::string key = format("{} {}\n{}", gpu.name, driverVersion, job.cacheKey());
  const Observer dump = dumper(job);
  if (const std::optional<std::string> stored = dump ? std::nullopt : cache::load(key)) return deserialize(*stored);

  GpuBinary binary{job.compileForGpu(dump)};
  binary.cubin = assemble(binary.program, job.target.architecture);
  if (dump) dump("cubin", binary.cubin);
  binary.program.ptx = {};
  cache::store(key, serialize(binary));
  return binary;
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(Job source, Device device)
      : Executable(std::move(source), device), context_(cuda::primaryContext(device.index)) {
    const cuda::ContextScope scope(context_);
    const DeviceProperties gpu = propertiesOf(device);
    binary_ = binaryFor(job(), gpu);
    for (const ir::ValueId parameter : job().function.block(ir::Function::body()).arguments) {
      parameterTypes_.push_back(job().function.dtype(parameter));
    }
    load(gpu);
  }

  Resources resources() const override {
    const cuda::ContextScope scope(context_);
    Resources used{binary_.program.threads, binary_.program.sharedBytes};
    cuda::check(driver_.getFunctionAttribute(&used.registers, kRegisterCount, function_), "counting registers");
    cuda::check(driver_.getFunctionAttribute(&used.spilledBytes, kLocalBytes, function_), "counting spills");
    return used;
  }

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    const gpu::Program& program = binary_.program;
    const cuda::ContextScope scope(context_);
    alignas(cuda::TensorMap) std::byte storage[1 << 12];
    std::pmr::monotonic_buffer_resource arena(storage, sizeof storage);
    std::pmr::vector<cuda::TensorMap> maps(program.tensorMaps.size(), &arena);
    std::pmr::vector<const void*> parameters(&arena);
    parameters.reserve(call.values().size() + 3 + maps.size());

    // The driver copies each parameter's own size, and the low bytes come first.
    for (const uint64_t& value : call.values()) parameters.push_back(&value);
    if (program.dealing.isPersistent) parameters.insert(parameters.end(), {&grid.x, &grid.y, &grid.z});
    for (size_t i = 0; i < maps.size(); ++i) {
      encode(program.tensorMaps[i], call.values(), maps[i]);
      parameters.push_back(&maps[i]);
    }
    static constexpr cuda::ClusterSize kPairs{.sizes = {2, 1, 1}};
    cuda::LaunchConfig config{blocksFor(grid), {program.threads}, program.sharedBytes, options.stream, &kPairs};
    const int pairAxis = program.dealing.pairAxis;
    const bool isEven = (pairAxis < 0 ? grid.x & grid.y & grid.z : sizeAlong(grid, pairAxis)) % 2 == 0;
    // A grid that does not fill the GPU is not short of bandwidth.
    if (program.isPaired && isEven && config.blocks.x == residentBlocks_ && residentBlocks_ > 1) {
      config.blocks.x -= config.blocks.x % 2;
      config.attributeCount = 1;
    }
    cuda::check(driver_.launch(&config, function_, parameters.data(), nullptr), launching_);
  }

 private:
  /// The module is never unloaded, since a CUDA graph may refer to it for as long as the process lives.
  cuda::Handle loadModule(const std::string& doing) const {
    cuda::Handle module = nullptr;
    std::string log(1 << 13, '\0');
    int options[] = {kErrorLog, kErrorLogSize, kGenerateLineInfo};
    const auto tryLoading = [&](const std::string& image) {
      void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1), reinterpret_cast<void*>(1)};
      return driver_.loadModule(&module, image.c_str(), std::size(options), options, values);
    };
    if (tryLoading(binary_.cubin) == 0) return module;
    // A `ptxas` may be newer than the driver, which can always assemble the PTX itself.
    const cuda::Result result = tryLoading(job().compileForGpu({}).ptx);
    if (result != 0 && log[0] != '\0') {
      throw Error("assembler-failed", format("NVIDIA's assembler refused {}:\n{}", job().function.name, log.c_str()));
    }
    cuda::check(result, doing);
    return module;
  }

  void load(const DeviceProperties& gpu) {
    const gpu::Program& program = binary_.program;
    const std::string doing = "loading " + job().function.name;
    const cuda::Handle module = loadModule(doing);
    cuda::check(driver_.getFunction(&function_, module, program.entry.c_str()), doing);
    if (!program.tensorMaps.empty()) {
      cuda::check(driver_.getGlobal(&anchor_, nullptr, module, gpu::kTensorMapAnchor), doing);
    }
    cuda::check(driver_.setFunctionAttribute(function_, kMaxDynamicSharedBytes, program.sharedBytes), doing);
    cuda::check(driver_.getOccupancy(&residentBlocks_, function_, program.threads, program.sharedBytes), doing);
    residentBlocks_ *= gpu.multiprocessors;
    if (residentBlocks_ == 0) {
      throw Error("out-of-resources", format("{} threads of {} need more registers or shared memory than {} has",
                                             program.threads, job().function.name, gpu.name));
    }
  }

  Grid blocksFor(Grid grid) const {
    if (grid.y > kMaxOuterGridSize || grid.z > kMaxOuterGridSize) {
      throw Error("bad-launch",
                  format("the grid of {}() is ({}, {}, {}), but on a GPU its second and third sizes are at most {}",
                         job().function.name, grid.x, grid.y, grid.z, kMaxOuterGridSize));
    }
    const gpu::Dealing& dealing = binary_.program.dealing;
    if (!dealing.isPersistent) return grid;
    const int64_t programs = int64_t{grid.x} * grid.y * grid.z;
    if (programs > INT32_MAX) {
      throw Error("bad-launch", format("the grid of {}() has {} programs, but this kernel can run at most 2^31 - 1",
                                       job().function.name, programs));
    }
    const int64_t groups = dealing.groupAxis < 0 ? 0 : sizeAlong(grid, dealing.groupAxis);
    const bool hasSmallGroups = programs < groups * gpu::Dealing::kLeastGroupSize;
    return {static_cast<int32_t>(hasSmallGroups ? programs : std::min<int64_t>(programs, residentBlocks_))};
  }

  int64_t evaluate(const gpu::LaunchExpression& expression, std::span<const uint64_t> values) const {
    using Kind = gpu::LaunchExpression::Kind;
    const auto& [kind, value, operands] = expression;
    if (kind == Kind::Constant) return value;
    if (kind == Kind::Parameter) return ir::decodeInteger(parameterTypes_[value], values[value]);
    if (kind == Kind::Quotient) {
      const int64_t divisor = evaluate(operands[1], values);
      return divisor > 0 ? evaluate(operands[0], values) / divisor : 0;
    }
    uint64_t result = kind == Kind::Sum ? 0 : 1;
    for (const gpu::LaunchExpression& operand : operands) {
      const uint64_t next = evaluate(operand, values);
      result = kind == Kind::Sum ? result + next : result * next;
    }
    return static_cast<int64_t>(result);
  }

  void encode(const gpu::TensorMap& recipe, std::span<const uint64_t> values, cuda::TensorMap& map) const {
    static constexpr uint32_t kUnitStrides[kMaxRank] = {1, 1, 1, 1, 1};
    const size_t rank = recipe.box.size();
    DESPINA_CHECK(rank <= kMaxRank);
    uint64_t extents[kMaxRank] = {};
    uint64_t strides[kMaxRank] = {};
    uint32_t box[kMaxRank] = {};
    for (size_t axis = 0; axis < rank; ++axis) {
      box[axis] = recipe.box[axis];
      extents[axis] = std::clamp<int64_t>(evaluate(recipe.extents[axis], values), 1, INT32_MAX);
      if (axis + 1 < rank) strides[axis] = evaluate(recipe.strides[axis], values);
    }
    cuda::check(
        driver_.encodeTensorMap(&map, cuda::unsignedTypeOf(recipe.elementBytes), rank, anchor_, extents, strides, box,
                                kUnitStrides, 0, cuda::swizzleOf(recipe.swizzleBytes), cuda::kPromoteTo128Bytes, 0),
        "encoding a tensor map");
  }

  void showForms(const Observer& observe) const override {
    job().compileForGpu(observe);
    observe("cubin", binary_.cubin);
  }

  const cuda::Driver& driver_ = cuda::driver();
  const std::string launching_ = "launching " + job().function.name;
  cuda::Handle context_;
  cuda::Handle function_ = nullptr;
  GpuBinary binary_;
  std::vector<DType> parameterTypes_;
  int residentBlocks_ = 0;
  uint64_t anchor_ = 0;
};

}  // namespace

std::unique_ptr<Executable> makeGpuExecutable(Job job, Device device) {
  return std::make_unique<GpuExecutable>(std::move(job), device);
}

}  // namespace despina::runtime

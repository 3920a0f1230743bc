// Loads a kernel onto one of NVIDIA's GPUs, and launches it.

#include <algorithm>
#include <array>
#include <memory_resource>
#include <utility>

#include "despina/cache.h"
#include "despina/error.h"
#include "ir/element.h"
#include "runtime/compile/artifact.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/cuda/gpu_module.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/gpu_limits.h"
#include "support/check.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

// From CUfunction_attribute.
constexpr int kLocalBytes = 3;
constexpr int kRegisterCount = 4;

constexpr size_t kMaxRank = 5;

int32_t sizeAlong(Grid grid, int axis) { return std::array{grid.x, grid.y, grid.z}[axis]; }

/// It saturates, since a grid is counted before it is checked.
int64_t programsIn(Grid grid) { return std::min<int64_t>(int64_t{grid.y} * grid.z, UINT32_MAX) * grid.x; }

std::optional<GpuModule> tryLoading(GpuBinary binary) {
  try {
    GpuModule module(std::move(binary));
    module.function();
    return module;
  } catch (const Error& error) {
    if (error.diagnostic().name != "assembler-failed") throw;
    return std::nullopt;
  }
}

/// Code that the driver refuses does not stay in the disk cache.
GpuModule moduleFor(const Job& job, Device device) {
  const cuda::ContextScope scope(cuda::primaryContext(device.index));
  GpuBinary binary = deserialize(codeOf(job));
  std::string ptx = std::exchange(binary.program.text, {});
  if (!binary.image.empty()) {
    if (std::optional<GpuModule> module = tryLoading(binary)) return std::move(*module);
  }
  // A `ptxas` may be newer than the driver, which can still assemble the PTX itself.
  GpuModule module({binary.program, ptx});
  try {
    module.function();
  } catch (const Error&) {
    cache::erase(job.cacheKey());
    throw;
  }
  binary.program.text = std::move(ptx);
  if (!binary.image.empty()) cache::store(job.cacheKey(), serialize({std::move(binary.program), {}}));
  return module;
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Job source, Device device, int64_t leastProgramsToFuse)
      : Executable(std::move(source), device, leastProgramsToFuse), module_(moduleFor(job(), device)) {
    const cuda::ContextScope scope(primaryContext_);
    const DeviceProperties gpu = propertiesOf(device);
    inPrimaryContext_ = module_.function();
    multiprocessors_ = gpu.multiprocessors;
    requireRoomForABlock(job().function.name, program_.threads, inPrimaryContext_.blocksPerMultiprocessor, gpu);
    for (const ir::ValueId parameter : job().function.block(ir::Function::body()).arguments) {
      parameterTypes_.push_back(job().function.dtype(parameter));
    }
  }

  Resources resources() const override {
    const cuda::ContextScope scope(primaryContext_);
    const cuda::Handle function = inPrimaryContext_.handle;
    Resources used{program_.threads, program_.sharedBytes};
    cuda::check(driver_.getFunctionAttribute(&used.registers, kRegisterCount, function), "counting registers");
    cuda::check(driver_.getFunctionAttribute(&used.spilledBytes, kLocalBytes, function), "counting spills");
    return used;
  }

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    const cuda::ContextScope scope(device().index);
    const LoadedFunction function = scope.context() == primaryContext_ ? inPrimaryContext_ : module_.function();
    alignas(cuda::TensorMap) std::byte storage[1 << 12];
    std::pmr::monotonic_buffer_resource arena(storage, sizeof storage);
    std::pmr::vector<cuda::TensorMap> maps(program_.tensorMaps.size(), &arena);
    std::pmr::vector<const void*> parameters(&arena);
    parameters.reserve(call.values().size() + 6 + maps.size());

    // The driver copies each parameter's own size, and the low bytes come first.
    for (const uint64_t& value : call.values()) parameters.push_back(&value);
    const Grid perBlock = program_.programsPerBlock;
    const Grid units{(grid.x - 1) / perBlock.x + 1, (grid.y - 1) / perBlock.y + 1, (grid.z - 1) / perBlock.z + 1};
    if (programsIn(perBlock) > 1) parameters.insert(parameters.end(), {&grid.x, &grid.y, &grid.z});
    if (program_.scheduler.isPersistent) parameters.insert(parameters.end(), {&units.x, &units.y, &units.z});
    for (size_t i = 0; i < maps.size(); ++i) {
      if (!encode(program_.tensorMaps[i], call.values(), function.anchor, maps[i]))
        return withoutMaps().run(call, grid, options);
      parameters.push_back(&maps[i]);
    }
    requireGridForGpu(job().function.name, grid);
    const cuda::LaunchConfig config = configure(units, options.stream, scope, function);
    cuda::check(driver_.launch(&config, function.handle, parameters.data(), nullptr), launching_);
  }

 private:
  cuda::LaunchConfig configure(Grid grid, void* stream, const cuda::ContextScope& scope,
                               const LoadedFunction& function) const {
    cuda::LaunchConfig config{grid, {program_.threads}, program_.sharedBytes, stream};
    const bool isCooperative = job().options.cooperative;
    if (!isCooperative && !program_.scheduler.isPersistent && !program_.usesMulticast) return config;

    const int64_t programs = programsIn(grid);
    const int resident =
        function.blocksPerMultiprocessor * scope.multiprocessorsFor(stream, device().index).value_or(multiprocessors_);
    if (program_.scheduler.isPersistent) config.blocks = {persistentBlocks(grid, programs, resident)};
    const int clusterAxis = program_.scheduler.clusterAxis;
    const bool isEven = (clusterAxis < 0 ? grid.x & grid.y & grid.z : sizeAlong(grid, clusterAxis)) % 2 == 0;
    if (isCooperative) {
      requireAllResident(job().function.name, programs, resident);
      config.attributes = &cuda::kCooperative;
    } else if (program_.usesMulticast && isEven && config.blocks.x == resident && resident > 1) {
      // A grid that does not fill the GPU is not short of bandwidth.
      config.blocks.x -= config.blocks.x % 2;
      config.attributes = &cuda::kClustersOfTwo;
    }
    config.attributeCount = config.attributes == nullptr ? 0 : 1;
    return config;
  }

  int32_t persistentBlocks(Grid grid, int64_t programs, int resident) const {
    if (programs > INT32_MAX) {
      throw Error("bad-launch", format("the grid of {}() has {} programs, but this kernel can run at most 2^31 - 1",
                                       job().function.name, programs));
    }
    const int groupAxis = program_.scheduler.groupAxis;
    const int64_t groups = groupAxis < 0 ? 0 : sizeAlong(grid, groupAxis);
    const bool hasSmallGroups = programs < groups * gpu::TileScheduler::kLeastGroupSize;
    return static_cast<int32_t>(hasSmallGroups ? programs
                                               : std::min(programs, int64_t{resident} * program_.scheduler.rounds));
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
    if (kind == Kind::Minimum) return std::min(evaluate(operands[0], values), evaluate(operands[1], values));
    if (kind == Kind::Maximum) return std::max(evaluate(operands[0], values), evaluate(operands[1], values));
    uint64_t result = kind == Kind::Sum ? 0 : 1;
    for (const gpu::LaunchExpression& operand : operands) {
      const uint64_t next = evaluate(operand, values);
      result = kind == Kind::Sum ? result + next : result * next;
    }
    return static_cast<int64_t>(result);
  }

  /// For a launch whose tensor maps the driver refuses.
  const Executable& withoutMaps() const {
    const ForkDelay delay;
    const std::lock_guard lock(makingPlain_);
    if (!plain_) {
      Job plain = job();
      plain.options.standalone = true;
      plain.isForLargeGrids = false;
      plain_ = makeCudaExecutable(std::move(plain), device(), 0);
    }
    return *plain_;
  }

  /// Says whether the driver accepted it.
  bool encode(const gpu::TensorMap& recipe, std::span<const uint64_t> values, uint64_t anchor,
              cuda::TensorMap& map) const {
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
    const uint64_t base = recipe.base < 0 ? anchor : values[recipe.base];
    return driver_.encodeTensorMap(&map, static_cast<int>(recipe.element), rank, base, extents, strides, box,
                                   kUnitStrides, 0, cuda::swizzleOf(recipe.swizzleBytes), cuda::kPromoteTo128Bytes,
                                   0) == 0;
  }

  void showForms(const Observer& observe) const override {
    job().compileForGpu(observe);
    observe("cubin", module_.binary().image);
  }

  const cuda::Driver& driver_ = cuda::driver();
  const std::string launching_ = "launching " + job().function.name;
  const cuda::Handle primaryContext_ = cuda::primaryContext(device().index);
  const GpuModule module_;
  const gpu::Program& program_ = module_.binary().program;
  LoadedFunction inPrimaryContext_;
  int multiprocessors_ = 0;
  std::vector<DType> parameterTypes_;
  mutable std::mutex makingPlain_;
  mutable std::unique_ptr<const Executable> plain_;
};

}  // namespace

std::unique_ptr<Executable> makeCudaExecutable(Job job, Device device, int64_t leastProgramsToFuse) {
  return std::make_unique<CudaExecutable>(std::move(job), device, leastProgramsToFuse);
}

}  // namespace despina::runtime

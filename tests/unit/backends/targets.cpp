#include "targets.h"

#include <dlfcn.h>

#include <stdexcept>

#include "../cpu/harness.h"
#include "amdgpu/amdgpu.h"
#include "gpu/gpu.h"
#include "passes/passes.h"
#include "support/format.h"

// The simulator's side of the driver's interface.
extern "C" {
int simulatorRegisterMemory(const void* base, size_t size);
int simulatorForgetMemory(const void* base);
int cuGetErrorString(int status, const char** text);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuModuleLoadData(void** module, const void* image);
int cuModuleUnload(void* module);
int cuModuleGetFunction(void** kernel, void* module, const char* name);
int cuFuncSetAttribute(void* kernel, int attribute, int value);
int cuLaunchKernel(void* kernel, unsigned, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned sharedBytes, void* stream, const void** arguments, void**);
}

namespace despina::tests {
namespace {

constexpr int kMaxDynamicSharedBytes = 8;

void check(int status) {
  const char* text = nullptr;
  if (status != 0 && cuGetErrorString(status, &text) == 0) throw std::runtime_error(text);
}

void simulate(const gpu::Program& program, int device, std::span<const uint64_t> arguments,
              std::span<uint64_t> memory) {
  void* context = nullptr;
  void* module = nullptr;
  void* kernel = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  check(simulatorRegisterMemory(memory.data(), memory.size_bytes()));
  check(cuModuleLoadData(&module, program.text.c_str()));
  check(cuModuleGetFunction(&kernel, module, program.entry.c_str()));
  check(cuFuncSetAttribute(kernel, kMaxDynamicSharedBytes, program.sharedBytes));
  std::vector<const void*> parameters;
  for (const uint64_t& argument : arguments) parameters.push_back(&argument);
  check(
      cuLaunchKernel(kernel, 1, 1, 1, program.threads, 1, 1, program.sharedBytes, nullptr, parameters.data(), nullptr));
  check(cuModuleUnload(module));
  check(simulatorForgetMemory(memory.data()));
}

/// AMD's simulator has functions of the same names as NVIDIA's, so it is not linked.
template <typename Result, typename... Args>
Result callHip(const char* name, Args... arguments) {
  static void* const library = dlopen(DESPINA_AMD_SIMULATOR, RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<Result (*)(Args...)>(dlsym(library, name))(arguments...);
}

void simulateOnAmd(const gpu::Program& program, std::span<const uint64_t> arguments, std::span<uint64_t> memory) {
  const auto hip = [](const char* name, auto... values) {
    if (const int status = callHip<int>(name, values...))
      throw std::runtime_error(callHip<const char*>("hipGetErrorString", status));
  };
  void* module = nullptr;
  void* kernel = nullptr;
  hip("simulatorRegisterMemory", memory.data(), memory.size_bytes());
  hip("hipModuleLoadData", &module, amdgpu::assemble(program).binary.data());
  hip("hipModuleGetFunction", &kernel, module, program.entry.c_str());
  std::vector<const void*> parameters;
  for (const uint64_t& argument : arguments) parameters.push_back(&argument);
  hip("hipModuleLaunchKernel", kernel, 1, 1, 1, program.threads, 1, 1, program.sharedBytes, nullptr, parameters.data(),
      nullptr);
  hip("hipModuleUnload", module);
  hip("simulatorForgetMemory", memory.data());
}

Target simulated(const gpu::TargetInfo& chip, int warps) {
  const bool isAmd = chip.vendor == gpu::Vendor::Amd;
  return {format("{}{} with {} warps", isAmd ? "gfx" : "sm_", chip.architecture, warps), chip.vendor,
          [=](ir::Function fn, std::span<const uint64_t> arguments, std::span<uint64_t> memory) {
            passes::optimize(fn, [](std::string_view, const ir::Function& result) { ir::verify(result); });
            const gpu::Program program = gpu::compile(fn, {.target = chip, .warps = warps});
            isAmd ? simulateOnAmd(program, arguments, memory)
                  : simulate(program, chip.architecture == 90 ? 1 : 0, arguments, memory);
          }};
}

}  // namespace

std::vector<Target> allTargets() {
  using gpu::TargetInfo;
  std::vector<Target> targets{simulated(TargetInfo::of(90), 4), simulated(TargetInfo::of(80), 8),
                              simulated(TargetInfo::of(90), 2), simulated(TargetInfo::gfx942(), 8)};
  for (const cpu::Options& options : cpu::runnableTargets()) {
    targets.push_back({"cpu " + options.processor, std::nullopt,
                       [options](const ir::Function& fn, std::span<const uint64_t> arguments, std::span<uint64_t>) {
                         cpu::build(fn, options).run(arguments, {});
                       }});
  }
  return targets;
}

}  // namespace despina::tests

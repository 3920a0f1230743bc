#include "despina/selftest.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "ir/element.h"
#include "runtime/compile/guard.h"
#include "runtime/gpu.h"
#include "runtime/hip/hip_runtime.h"
#include "runtime/selftest/cases.h"
#include "runtime/tuning/spare_memory.h"
#include "runtime/tuning/timing.h"
#include "support/format.h"

namespace despina::selftest {
namespace {

#include "selftest_kernels.inc"

using Bytes = std::vector<std::byte>;

/// An output starts with this in each byte, which no result is: a NaN, or an integer too large.
constexpr std::byte kBlank{0x7f};

uint64_t randomElement(const Tensor& tensor, std::mt19937_64& random) {
  constexpr int kExponentBias = 127;
  if (tensor.contents == Contents::AnyBytes) return random() % 256;
  if (tensor.contents == Contents::PowersOfTwo) {
    const int exponent = static_cast<int>(random() % 3) - 1;
    return isFloat(tensor.dtype) ? ir::encodeFloat(tensor.dtype, std::ldexp(1, exponent)) : kExponentBias + exponent;
  }
  const int number = static_cast<int>(random() % 5) - 2;
  return isFloat(tensor.dtype) ? ir::encodeFloat(tensor.dtype, number) : ir::encodeInteger(tensor.dtype, number);
}

Bytes randomBytes(const Tensor& tensor, std::mt19937_64& random) {
  // A large tensor repeats itself, after a prime number of elements so that its rows still differ.
  constexpr size_t kPeriod = 65521;
  const size_t each = byteSize(tensor.dtype);
  Bytes bytes(tensor.size * each);
  const size_t period = std::min(kPeriod * each, bytes.size());
  for (size_t at = 0; at < period; at += each) {
    const uint64_t bits = randomElement(tensor, random);
    std::memcpy(&bytes[at], &bits, each);
  }
  for (size_t at = period; at < bytes.size(); at += period)
    std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
  return bytes;
}

double elementOf(const Bytes& bytes, DType type, size_t at) {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[at], byteSize(type));
  return isFloat(type) ? ir::decodeFloat(type, bits) : static_cast<double>(ir::decodeInteger(type, bits));
}

/// One case, with its tensors on the host and on the device.
class Experiment {
 public:
  Experiment(const Case& test, Device device, uint64_t seed)
      : test_(test), device_(device), kernel_(Kernel::fromSource(std::string(kKernels), test.function, "<selftest>")) {
    std::mt19937_64 random(seed);
    for (const Tensor& tensor : test.tensors) {
      const bool isOutput = &tensor == &test.tensors.back();
      const Bytes& bytes = onHost_.emplace_back(isOutput ? Bytes(tensor.size * byteSize(tensor.dtype), kBlank)
                                                         : randomBytes(tensor, random));
      const runtime::SpareMemory& copy = onDevice_.emplace_back(device, bytes.size());
      if (copy.size() == 0) throw Error("out-of-memory", format("{} has no room for the tensors", toString(device)));
      runtime::copyMemory(device, copy.data(), Device::cpu(), bytes, nullptr);
      forEvaluator_.emplace_back(Pointer{tensor.dtype, bytes.data(), Device::cpu(), bytes});
      forDevice_.emplace_back(Pointer{tensor.dtype, copy.data(), device, {copy.data(), copy.size()}});
    }
    for (std::vector<Argument>* arguments : {&forEvaluator_, &forDevice_})
      arguments->insert(arguments->end(), test.others.begin(), test.others.end());
  }

  const CompiledKernel& launch() const {
    return kernel_.launch(test_.grid, forDevice_, {.device = device_, .compile = {.numWarps = test_.warps}});
  }

  /// Compares what the programs of `evaluated`, a corner of the grid, write. Empty if it agrees.
  std::string findDifference(Grid evaluated) {
    launch();
    Bytes found(onHost_.back().size());
    runtime::copyMemory(Device::cpu(), found.data(), device_, {onDevice_.back().data(), found.size()}, nullptr);
    kernel_.launch(evaluated, forEvaluator_, {.compile = {.interprets = true}});
    const DType type = test_.tensors.back().dtype;
    const Bytes blank(byteSize(type), kBlank);
    for (size_t at = 0; at < found.size(); at += blank.size()) {
      if (std::equal(blank.begin(), blank.end(), &onHost_.back()[at])) continue;
      const double expected = elementOf(onHost_.back(), type, at);
      const double value = elementOf(found, type, at);
      if (!(std::abs(value - expected) <= test_.tolerance * (1 + std::abs(expected))))
        return format("element {} is {}, not {}", at / blank.size(), value, expected);
    }
    return "";
  }

  std::string measureRate() const {
    const double seconds = runtime::shortestTime(device_, nullptr, device_.isGpu() ? 20 : 3, [&] { launch(); });
    if (test_.operations > 0) {
      const bool isHuge = device_.isGpu();
      return format("{:.1f} {}FLOP/s", test_.operations / seconds / (isHuge ? 1e12 : 1e9), isHuge ? 'T' : 'G');
    }
    size_t bytes = 0;
    for (const Bytes& tensor : onHost_) bytes += tensor.size();
    return format("{:.1f} GB/s", static_cast<double>(bytes) / seconds / 1e9);
  }

 private:
  const Case& test_;
  const Device device_;
  const Kernel kernel_;
  std::vector<Bytes> onHost_;
  std::vector<runtime::SpareMemory> onDevice_;
  std::vector<Argument> forEvaluator_;
  std::vector<Argument> forDevice_;
};

std::string matrixInstructionOf(const CompiledKernel& code) {
  if (code.device().isHip()) return code.forms().at("asm").find("v_mfma") == std::string::npos ? "" : "v_mfma";
  const std::string ptx = code.forms().at("ptx");
  for (const std::string name : {"tcgen05.mma", "wgmma", "mma.sync"}) {
    if (ptx.find(name + ".") != std::string::npos)
      return ptx.find(".block_scale") == std::string::npos ? name : name + ".block_scale";
  }
  return "";
}

std::string firstLineOf(const Error& error) {
  const std::string& message = error.diagnostic().message;
  return message.substr(0, message.find('\n'));
}

Row runCase(const Case& small, const Case& large, Device device, const Options& options) {
  Row row{small.name};
  try {
    Experiment checked(small, device, options.seed);
    row.problem = checked.findDifference(small.grid);
    if (device.isGpu() && small.operations > 0) row.instruction = matrixInstructionOf(checked.launch());
    if (!row.problem.empty() || !options.measuresRates) return row;
    Experiment timed(large, device, options.seed);
    row.problem = timed.findDifference({2});
    if (row.problem.empty()) row.rate = timed.measureRate();
  } catch (const Error& error) {
    const bool isRefused = error.diagnostic().name == "selftest-failed";
    row.problem = isRefused ? format("not launched, unless {}=always", runtime::kUnprovenSetting) : firstLineOf(error);
  }
  return row;
}

/// At once, since the process may not live to flush it.
void tellParent(std::string_view what, const std::string& text) {
  std::fputs(format("{}{}\n", what, text).c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

bool run(Device device, const Options& options, const std::function<void(const Row&)>& report) {
  const std::vector<Case> small = casesFor(device, Size::ForChecking);
  const std::vector<Case> large = casesFor(device, Size::ForTiming);
  bool allAgree = true;
  for (size_t i = 0; i < small.size(); ++i) {
    const Row row = runCase(small[i], large[i], device, options);
    allAgree &= row.problem.empty();
    report(row);
  }
  return allAgree;
}

std::string describe(Device device) {
  if (device.isGpu()) return runtime::describeGpu(device);
  const auto [name, threads] = std::pair(propertiesOf(device).name, propertiesOf(device).multiprocessors);
  // The list of the processor's features follows its name.
  return format("{}, {} thread{}", name.substr(0, std::min(name.find(" +"), name.find(" -"))), threads,
                threads == 1 ? "" : "s");
}

std::string renewVerdict(Device gpu) { return runtime::renewVerdict(gpu); }

void probe(Device gpu, const std::string& hipRuntime) {
  if (!hipRuntime.empty()) setenv(runtime::hip::kRuntimeSetting, hipRuntime.c_str(), 1);
  setenv(runtime::kUnprovenSetting, "always", 1);
  std::string kernel;
  try {
    const auto entered = runtime::Gpu::enter(gpu);  // a GPU that cannot be opened says nothing of the code
    for (const Case& test : casesFor(gpu, Size::ForChecking)) {
      tellParent(runtime::kProbeBegins, kernel = test.name);
      if (const std::string problem = Experiment(test, gpu, 0).findDifference(test.grid); !problem.empty())
        return tellParent(runtime::kProbeFails, format("in {}, {}", kernel, problem));
    }
    tellParent(runtime::kProbePasses, describe(gpu));
  } catch (const Error& error) {
    const std::string& name = error.diagnostic().name;
    if (kernel.empty() || name == "out-of-memory" || name == "bad-setting")
      return tellParent(runtime::kProbeGivesUp, firstLineOf(error));
    tellParent(runtime::kProbeFails, format("in {}, {}", kernel, firstLineOf(error)));
  }
}

}  // namespace despina::selftest

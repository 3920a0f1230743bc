#include "runtime/compile/guard.h"

#include <dlfcn.h>
#include <sys/wait.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <sstream>
#include <system_error>

#include "despina/cache.h"
#include "despina/error.h"
#include "gpu/target.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/environment.h"
#include "runtime/hip/hip_runtime.h"
#include "runtime/process.h"
#include "support/fork.h"
#include "support/format.h"

// A verdict is an entry of the disk cache, and so belongs to one build. Its key has the format's version, the chip and
// the driver. Its value is what went wrong, and is empty for a pass.

namespace despina::runtime {
namespace {

constexpr int kVerdictFormat = 1;

struct Verdict {
  std::string problem;
  /// Whether the probe got far enough to judge the code. If not, the next process tries again.
  bool isConclusive = true;

  std::string sentence(Device gpu) const {
    if (problem.empty()) return "instructions that Despina has only simulated passed their self-test, and are used";
    return format("instructions that Despina has only simulated {}, so {}: {}",
                  isConclusive ? "failed their self-test" : "could not be tested",
                  gpu.isHip() ? "kernels are not launched" : "kernels use mma.sync, which is slower", problem);
  }
};

/// The file of NVIDIA's driver or of HIP.
std::filesystem::path driverFile(Device gpu) {
  Dl_info library{};
  dladdr(gpu.isHip() ? reinterpret_cast<void*>(hip::api().launch) : reinterpret_cast<void*>(cuda::driver().launch),
         &library);
  std::error_code unknown;
  return std::filesystem::weakly_canonical(library.dli_fname, unknown);
}

/// The file's name holds its whole version: "libcuda.so.580.95.05".
std::string driverName(Device gpu) {
  const std::filesystem::path file = driverFile(gpu);
  // Where the name tells no version, as under WSL or in PyTorch's wheel for ROCm, the size stands for one.
  if (file.extension() != ".1" && file.extension() != ".so") return file.filename();
  std::error_code unknown;
  return format("{} of {} bytes", file.filename().string(), std::filesystem::file_size(file, unknown));
}

/// What the user has decided, if anything.
std::optional<bool> trustByChoice() {
  const std::string choice = setting(kUnprovenSetting);
  if (choice.empty() || choice == "tested") return std::nullopt;
  if (choice == "always" || choice == "never") return choice == "always";
  throw Error("bad-setting", format("{} is '{}', but must be tested, always or never", kUnprovenSetting, choice));
}

std::chrono::seconds probeLimit() {
  const std::string text = setting("DESPINA_SELFTEST_SECONDS");
  int seconds = text.empty() ? 60 : 0;
  if (std::from_chars(text.data(), text.data() + text.size(), seconds).ptr != text.data() + text.size() || seconds < 1)
    throw Error("bad-setting", format("DESPINA_SELFTEST_SECONDS is '{}', but must be a whole number from 1 up", text));
  return std::chrono::seconds(seconds);
}

/// The rest of the last line that starts so.
std::optional<std::string> lineAfter(std::string_view start, const std::string& text) {
  std::optional<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start)) found = line.substr(start.size());
  }
  return found;
}

/// Other signals come from outside, as when the user interrupts or memory runs out.
bool isCrash(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT;
}

Verdict judge(const ProcessResult& probe, Device gpu) {
  const auto& [output, status] = probe;
  if (const auto failure = lineAfter(kProbeFails, output)) return {*failure};
  if (const auto reason = lineAfter(kProbeGivesUp, output)) return {*reason, false};
  // The program may have changed CUDA_VISIBLE_DEVICES since it opened the driver.
  if (const auto tested = lineAfter(kProbePasses, output))
    return *tested == describeGpu(gpu) ? Verdict() : Verdict{"the test found another GPU, " + *tested, false};
  const std::optional<std::string> kernel = lineAfter(kProbeBegins, output);
  const std::string subject = kernel.value_or("the test");
  if (!status) return {format("{} had not ended after {} s", subject, probeLimit().count()), kernel.has_value()};
  if (WIFSIGNALED(*status))
    return {format("{} was stopped: {}", subject, strsignal(WTERMSIG(*status))), kernel && isCrash(WTERMSIG(*status))};
  return {format("{} ended early: {}", subject, lineAfter("", output).value_or("it said nothing")), false};
}

std::string verdictKey(Device gpu) { return format("selftest {} {}", kVerdictFormat, describeGpu(gpu)); }

Verdict runProbe(Device gpu) {
  std::vector<std::string> command = {programPath(), "selftest", "--probe", std::to_string(gpu.index)};
  if (gpu.isHip()) command.insert(command.end(), {"--hip-runtime", driverFile(gpu)});
  Verdict verdict;
  try {
    verdict = judge(runProcess(command, probeLimit()), gpu);
  } catch (const std::system_error& error) {
    return {format("cannot run {}: {}", programPath(), error.code().message()), false};
  }
  if (verdict.isConclusive) cache::store(verdictKey(gpu), verdict.problem);
  return verdict;
}

/// This process's verdicts, by `describeGpu`. They hold even if the disk cache cannot.
struct Verdicts {
  ForkSafeMutex mutex;
  std::map<std::string, Verdict> known;

  static Verdicts& all() {
    static auto& verdicts = *new Verdicts;  // other threads may compile during exit
    return verdicts;
  }

  const Verdict& note(Device gpu, const Verdict& verdict) {
    const ForkDelay delay;
    return known[describeGpu(gpu)] = verdict;
  }

  std::optional<Verdict> recall(Device gpu) {
    if (const auto found = known.find(describeGpu(gpu)); found != known.end()) return found->second;
    if (const std::optional<std::string> stored = cache::load(verdictKey(gpu))) return note(gpu, {*stored});
    return std::nullopt;
  }
};

bool hasUnprovenInstructions(int architecture) {
  return architecture >= gpu::TargetInfo::kEarliestArchitecture &&
         gpu::TargetInfo::of(architecture).hasUnprovenInstructions;
}

}  // namespace

std::string describeGpu(Device gpu) {
  const DeviceProperties properties = propertiesOf(gpu);
  return format("{}, {}, {}", properties.name, properties.architectureName, driverName(gpu));
}

void requirePassedSelfTest(Device gpu) {
  const std::optional<bool> chosen = trustByChoice();
  if (chosen == true) return;
  if (chosen) {
    throw Error("selftest-failed",
                format("{} is never, and all of Despina's code for AMD's GPUs is unproven", kUnprovenSetting));
  }
  Verdicts& verdicts = Verdicts::all();
  const std::lock_guard lock(verdicts.mutex);
  const std::optional<Verdict> known = verdicts.recall(gpu);
  const Verdict verdict = known ? *known : verdicts.note(gpu, runProbe(gpu));
  if (verdict.problem.empty()) return;
  throw Error(
      "selftest-failed",
      format("on {}, {}\n`despina selftest` tries again. With {}=always it shows each kernel's result, which is "
             "what to report, and programs launch at their own risk.",
             propertiesOf(gpu).name, verdict.sentence(gpu), kUnprovenSetting));
}

bool trustsUnprovenInstructions(Device gpu) {
  if (!hasUnprovenInstructions(propertiesOf(gpu).architecture)) return true;
  if (const std::optional<bool> chosen = trustByChoice()) return *chosen;
  Verdicts& verdicts = Verdicts::all();
  const std::lock_guard lock(verdicts.mutex);
  if (const std::optional<Verdict> known = verdicts.recall(gpu)) return known->problem.empty();
  const Verdict verdict = runProbe(gpu);
  if (!verdict.problem.empty()) {
    std::fprintf(stderr, "despina: warning: on %s, %s. `despina selftest` tries again, and prints a report.\n",
                 propertiesOf(gpu).name.c_str(), verdict.sentence(gpu).c_str());
  }
  return verdicts.note(gpu, verdict).problem.empty();
}

std::optional<bool> trustsUnprovenInstructions(int architecture) {
  if (!hasUnprovenInstructions(architecture)) return true;
  if (const std::optional<bool> chosen = trustByChoice()) return chosen;
  for (int index = 0; index < cudaDeviceCount(); ++index) {
    const Device gpu = Device::cuda(index);
    if (propertiesOf(gpu).architecture == architecture) return trustsUnprovenInstructions(gpu);
  }
  return std::nullopt;
}

std::string renewVerdict(Device gpu) {
  if (gpu.isCuda() && !hasUnprovenInstructions(propertiesOf(gpu).architecture)) return "";
  if (trustByChoice()) return format("{} is {}", kUnprovenSetting, setting(kUnprovenSetting));
  Verdicts& verdicts = Verdicts::all();
  const std::lock_guard lock(verdicts.mutex);
  return verdicts.note(gpu, runProbe(gpu)).sentence(gpu);
}

}  // namespace despina::runtime

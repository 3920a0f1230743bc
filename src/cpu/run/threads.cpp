#include "cpu/run/threads.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <latch>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "cpu/cpu.h"
#include "cpu/run/quota.h"
#include "support/fork.h"

namespace despina::cpu {
namespace {

using Work = std::function<void(int)>;

/// Waking a sleeping thread takes tens of microseconds, so threads spin this long first.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr int kMaxThreads = 1024;

/// Whether the process came from a fork with no exec. Nothing if the system does not tell, as gVisor does not.
std::optional<bool> isForkedChild() {
  constexpr unsigned long kForkedWithoutExec = 0x40;
  std::FILE* file = std::fopen("/proc/self/stat", "re");
  if (!file) return std::nullopt;
  std::array<char, 512> line{};
  const char* field = std::fgets(line.data(), line.size(), file) ? std::strrchr(line.data(), ')') : nullptr;
  std::fclose(file);
  for (int skipped = 0; field && skipped < 7; ++skipped) field = std::strchr(field + 1, ' ');
  const unsigned long flags = field ? std::strtoul(field, nullptr, 10) : 0;
  return flags == 0 ? std::nullopt : std::optional((flags & kForkedWithoutExec) != 0);
}

/// From OMP_NUM_THREADS, or 0.
int requestedThreads() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  return static_cast<int>(std::clamp<long>(setting ? std::strtol(setting, nullptr, 10) : 0, 0, kMaxThreads));
}

int allowedProcessors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

template <typename Holds>
void await(const std::atomic<uint32_t>& word, Holds holds) {
  const auto sleepAt = std::chrono::steady_clock::now() + kSpinTime;
  for (uint32_t seen = word; !holds(seen); seen = word) {
    if (std::chrono::steady_clock::now() > sleepAt) word.wait(seen);
  }
}

/// Threads that live as long as the process, and serve one launch at a time.
class Pool {
 public:
  void run(int count, const Work& work) {
    const std::unique_lock lock(inUse_, std::try_to_lock);
    if (!lock) return work(0);
    grow(count - 1);
    work_ = &work;
    count_ = count;
    running_ = helpers_;
    ++round_;
    round_.notify_all();
    work(0);
    await(running_, [](uint32_t left) { return left == 0; });
  }

 private:
  void grow(int helpers) {
    try {
      for (; helpers_ < helpers; ++helpers_) std::thread(&Pool::serve, this, helpers_ + 1, round_.load()).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads there are will do the work
    }
  }

  [[noreturn]] void serve(int number, uint32_t done) {
    for (;; ++done) {
      await(round_, [&](uint32_t round) { return round != done; });
      if (number < count_) (*work_)(number);
      if (--running_ == 0) running_.notify_one();
    }
  }

  std::mutex inUse_;
  int helpers_ = 0;
  const Work* work_ = nullptr;
  int count_ = 0;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<uint32_t> running_ = 0;
};

/// GNU's interface, which LLVM's and Intel's libraries have too.
struct OpenMp {
  template <typename Function>
  static Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  }

  void (*parallel)(void (*)(void*), void*, unsigned,
                   unsigned) = find<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  int (*maxThreads)() = find<int()>("omp_get_max_threads");
  int (*threadNumber)() = find<int()>("omp_get_thread_num");

  bool isLoaded() const { return parallel && maxThreads && threadNumber; }
};

/// OpenMP's threads do not survive a fork, and it would wait for them for ever. Forks are counted once this library is
/// loaded. Where the system does not tell of one before that, it is assumed if OpenMP came first, even with symbols
/// that are not yet global.
const bool kMayHaveLostOpenMp = [] {
  if (const std::optional<bool> isForked = isForkedChild()) return *isForked;
  return OpenMp().isLoaded() || dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}();

/// What one process knows about its threads. Never freed: helpers outlive everything, and a child cannot join them.
struct Process {
  const uint32_t depth = forkDepth();
  const bool mayUseOpenMp = depth == 0 && !kMayHaveLostOpenMp;
  const int requested = requestedThreads();
  const int threadCount = requested > 0 ? requested : allowedProcessors();
  /// Threads beyond the quota would use it up early in each period, and then all would be stopped.
  const int mostThreads = requested > 0 ? kMaxThreads : processorQuota().value_or(kMaxThreads);
  Pool pool;

  static Process& current() {
    static std::atomic<Process*> latest = nullptr;
    Process* seen = latest;
    if (seen && seen->depth == forkDepth()) return *seen;
    auto fresh = std::make_unique<Process>();
    return latest.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
  }
};

/// Looks again until it is found, since PyTorch may be imported after the first launch.
const OpenMp* findOpenMp() {
  thread_local OpenMp found;
  if (!found.isLoaded()) found = {};
  return found.isLoaded() ? &found : nullptr;
}

}  // namespace

int threadCount() {
  const OpenMp* openMp = findOpenMp();
  const Process& process = Process::current();
  return std::min(openMp ? openMp->maxThreads() : process.threadCount, process.mostThreads);
}

int processorCount() { return std::min(allowedProcessors(), processorQuota().value_or(kMaxThreads)); }

void runOnThreads(int count, const Work& work) {
  if (count <= 1) return work(0);
  Process& process = Process::current();
  const OpenMp* openMp = process.mayUseOpenMp ? findOpenMp() : nullptr;
  if (!openMp || openMp->maxThreads() > process.mostThreads) return process.pool.run(count, work);
  // The team keeps its usual size, since changing that makes libgomp end and start threads.
  auto member = [&] {
    if (const int number = openMp->threadNumber(); number < count) work(number);
  };
  openMp->parallel([](void* call) { (*static_cast<decltype(member)*>(call))(); }, &member, 0, 0);
}

bool runOnNewThreads(int count, const Work& work) {
  std::latch decided(1);
  bool areAllThere = true;
  std::vector<std::jthread> threads;
  threads.reserve(count);
  try {
    for (int number = 1; number < count; ++number) {
      threads.emplace_back([&, number] {
        decided.wait();
        if (areAllThere) work(number);
      });
    }
  } catch (const std::system_error&) {
    areAllThere = false;
  }
  decided.count_down();
  if (areAllThere) work(0);
  return areAllThere;
}

}  // namespace despina::cpu

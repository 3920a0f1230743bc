#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <mutex>
#include <thread>
#include <utility>

#include "cpu/cpu.h"
#include "cpu/machine/llvm.h"
#include "cpu/run/crash_note.h"
#include "cpu/run/frame.h"
#include "cpu/run/manifest.h"
#include "cpu/run/threads.h"
#include "ir/math_call.h"
#include "ir/messages.h"
#include "support/check.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

/// Less work than this is done sooner than other threads could join in.
constexpr nanoseconds kWorthSharing = std::chrono::microseconds(20);
/// A thread takes consecutive programs for about this long, so that it streams through memory.
constexpr nanoseconds kShareTime = std::chrono::microseconds(500);
constexpr nanoseconds kPollInterval = std::chrono::milliseconds(50);
/// The calling thread waits this long for the others before it sleeps, which costs tens of microseconds to end.
constexpr nanoseconds kPatience = std::chrono::milliseconds(1);
/// About as many small programs as a large GPU holds at once.
constexpr int64_t kMostCooperativePrograms = 4096;

/// Linux is asked first: on AMD's processors the C library adds up a whole socket's, of which a core reaches one slice.
int64_t lastLevelCacheBytes() {
  int64_t kilobytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kilobytes;
  return kilobytes > 0 ? kilobytes << 10 : sysconf(_SC_LEVEL3_CACHE_SIZE);
}

/// An output larger than a quarter of the last-level cache, which it shares with inputs and other cores, will not be
/// there when it is next read.
int64_t cacheableBytes() {
  static std::atomic<int64_t> bytes = 0;  // with no guard, which a fork could leave locked
  if (bytes == 0) {
    const int64_t size = lastLevelCacheBytes();
    bytes = size > 0 ? size / 4 : std::numeric_limits<int64_t>::max();
  }
  return bytes;
}

/// On AArch64, a core must discard the instructions that it has fetched before it runs code that another core wrote.
void refetchInstructions() {
#ifdef __aarch64__
  asm volatile("isb" ::: "memory");
#endif
}

/// A kernel's machine code and what it refers to.
struct Executable {
  Executable(const Package& package, std::string_view name)
      : manifest(package.manifest),
        object(package.object),
        entry(std::bit_cast<Entry>(object.address(kEntryName))),
        crashNote(name) {
    for (const Manifest::Math& math : manifest.maths) {
      const std::optional<ir::MathCall> call = ir::MathCall::of(math.name, math.result, math.operands);
      if (!call) internalError("a compiled kernel calls an unknown function");
      maths.push_back(*call);
    }
  }

  Manifest manifest;
  llvm::LinkedObject object;
  Entry entry;
  CrashNote crashNote;
  std::vector<ir::MathCall> maths;
  /// How long a program took in the latest launch, or 0.
  mutable std::atomic<nanoseconds> programTime{};
};

/// The thread's scratch memory. A launch made from within a launch, by a signal handler, finds it taken and gets its
/// own.
class Arena {
 public:
  explicit Arena(int64_t bytes) : block_(std::exchange(spare(), {})) {
    if (block_.size >= bytes) return;
    block_ = {Memory(static_cast<std::byte*>(std::aligned_alloc(kCacheLine, bytes)), std::free), bytes};
    if (!block_.memory) throw Error("out-of-memory", format("no memory for the kernel's {} bytes of tiles", bytes));
  }
  ~Arena() { spare() = std::move(block_); }

  std::byte* data() const { return block_.memory.get(); }

 private:
  using Memory = std::unique_ptr<std::byte, void (*)(void*)>;
  struct Block {
    Memory memory{nullptr, std::free};
    int64_t size = 0;
  };

  static Block& spare() {
    thread_local Block block;
    return block;
  }

  Block block_;
};

/// One run of a grid. Programs are handed out in ascending order, so one that waits for an earlier one is never stuck.
class Launch {
 public:
  Launch(const Executable& kernel, const uint64_t* arguments, Grid grid, int64_t count,
         const std::function<bool()>& isInterrupted)
      : kernel_(kernel), arguments_(arguments), grid_(grid), count_(count), isInterrupted_(isInterrupted) {}

  void run() {
    const nanoseconds expected = kernel_.programTime.load(std::memory_order_relaxed);
    const bool seemsSmall = expected.count() > 0 && expected < kWorthSharing / count_ && !kernel_.manifest.mayWait;
    if (count_ == 1 || seemsSmall) work(true, 2 * kWorthSharing);
    if (next_ < count_ && !stopped_) {
      threads_ = static_cast<int>(std::min<int64_t>(threadCount(), count_ - next_));
      runOnThreads(threads_, [this](int number) { workAsOneOfMany(number); });
    }
    if (failure_) std::rethrow_exception(failure_);
  }

  void runCooperatively() {
    threads_ = static_cast<int>(std::min(count_, kMostCooperativePrograms));
    if (count_ > threads_ || !runOnNewThreads(threads_, [this](int number) { workAsOneOfMany(number); })) {
      throw Error("out-of-resources",
                  format("a cooperative launch on the CPU needs a thread for each of its {} programs, but {}", count_,
                         count_ > threads_ ? format("has at most {}", threads_) : "the system will not give them"));
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Worker : Frame {
    Launch& launch;
    bool isCaller;
    Clock::time_point nextPoll{};
  };

  static Worker& workerOf(Frame* frame) { return *static_cast<Worker*>(frame); }

  void workAsOneOfMany(int number) noexcept {
    if (number == 0) {
      work(true, nanoseconds::max());
      if (isInterrupted_) watchHelpers();
      return;
    }
    ++busyHelpers_;
    work(false, nanoseconds::max());
    if (--busyHelpers_ > 0 || !callerSleeps_) return;
    const std::lock_guard lock(sleepMutex_);
    helpersAreDone_.notify_one();
  }

  /// Only the calling thread can learn of an interruption, so it keeps asking while the others' programs run.
  void watchHelpers() {
    const Clock::time_point sleepAt = Clock::now() + kPatience;
    while (busyHelpers_ > 0 && Clock::now() < sleepAt) std::this_thread::yield();
    callerSleeps_ = true;
    while (busyHelpers_ > 0 && !stopped_) {
      std::unique_lock lock(sleepMutex_);
      if (helpersAreDone_.wait_for(lock, kPollInterval, [&] { return busyHelpers_ == 0; })) return;
      lock.unlock();
      if (isInterrupted_()) stop(std::make_exception_ptr(ir::interruption()), -1);
    }
  }

  /// Runs programs until none are left or the time is up.
  void work(bool isCaller, nanoseconds limit) noexcept {
    try {
      Worker worker{{arguments_, {}, {grid_.x, grid_.y, grid_.z}, cacheableBytes() / count_, poll, fail, print, math},
                    *this,
                    isCaller};
      const Arena arena(kernel_.manifest.arenaBytes);
      const CrashNote::Scope noted(kernel_.crashNote);
      refetchInstructions();
      if (count_ > 1) {
        takeShares(worker, arena, limit);
      } else {
        next_.store(1, std::memory_order_relaxed);
        kernel_.entry(&worker, arena.data());
      }
      std::atomic_thread_fence(std::memory_order_seq_cst);  // for stores that went round the caches
    } catch (...) {
      stop(std::current_exception(), -1);
    }
  }

  void takeShares(Worker& worker, const Arena& arena, nanoseconds limit) {
    const Clock::time_point start = Clock::now();
    nanoseconds each = kernel_.programTime.load(std::memory_order_relaxed);
    int64_t done = 0;
    for (nanoseconds spent{}; spent < limit && !stopped_;) {
      // Until a program has been timed, an estimate from an earlier launch must not commit us to many.
      const int64_t size = done == 0 ? 1 : shareSize(std::min(limit, kShareTime) / each);
      const int64_t first = next_.fetch_add(size, std::memory_order_relaxed);
      if (first >= count_) break;
      const int64_t last = std::min(first + size, count_);
      runPrograms(worker, arena, first, last);
      done += last - first;
      const Clock::time_point now = Clock::now();
      spent = now - start;
      each = std::max(spent / done, nanoseconds(1));
      checkInterruption(worker, now);
    }
    if (worker.isCaller && done > 0) kernel_.programTime.store(each, std::memory_order_relaxed);
  }

  /// Shares shrink towards the end, so that the threads finish together even if programs are uneven.
  int64_t shareSize(int64_t wanted) const {
    if (kernel_.manifest.mayWait) return 1;
    const int64_t left = count_ - next_.load(std::memory_order_relaxed);
    return std::max<int64_t>(threads_ == 1 ? wanted : std::min(wanted, left / (2 * int64_t{threads_})), 1);
  }

  void runPrograms(Worker& worker, const Arena& arena, int64_t first, int64_t last) const {
    auto& [x, y, z] = worker.program;
    x = static_cast<int32_t>(first % grid_.x);
    y = static_cast<int32_t>(first / grid_.x % grid_.y);
    z = static_cast<int32_t>(first / grid_.x / grid_.y);
    for (int64_t n = first; n < last && !stopped_.load(std::memory_order_relaxed); ++n) {
      kernel_.entry(&worker, arena.data());
      if (++x < grid_.x) continue;
      x = 0;
      if (++y < grid_.y) continue;
      y = 0;
      ++z;
    }
  }

  /// Of several failures, the earliest program's is kept.
  void stop(std::exception_ptr failure, int64_t program) {
    const std::lock_guard lock(failureMutex_);
    if (program < failedProgram_) {
      failure_ = std::move(failure);
      failedProgram_ = program;
    }
    stopped_ = true;
  }

  void checkInterruption(Worker& worker, Clock::time_point now) {
    if (!worker.isCaller || !isInterrupted_ || now < worker.nextPoll) return;
    const bool isFirstLook = worker.nextPoll == Clock::time_point{};
    worker.nextPoll = now + kPollInterval;
    if (!isFirstLook && !stopped_ && isInterrupted_()) stop(std::make_exception_ptr(ir::interruption()), -1);
  }

  static int64_t poll(Frame* frame) noexcept {
    Launch& launch = workerOf(frame).launch;
    launch.checkInterruption(workerOf(frame), Clock::now());
    if (launch.kernel_.manifest.mayWait) std::this_thread::yield();  // the program it waits for may need this core
    return launch.stopped_ ? 1 : 0;
  }

  static void fail(Frame* frame, int64_t site) noexcept {
    Launch& launch = workerOf(frame).launch;
    const auto [x, y, z] = frame->program;
    const Error error = ir::assertionFailure(launch.kernel_.manifest.assertions[site], frame->program);
    launch.stop(std::make_exception_ptr(error), (int64_t{z} * launch.grid_.y + y) * launch.grid_.x + x);
  }

  static void print(Frame* frame, int64_t site, const std::byte* elements) noexcept {
    const Manifest::Print& print = workerOf(frame).launch.kernel_.manifest.prints[site];
    const ir::PrintFormat format{print.text, print.type, print.hex, print.operand};
    const int size = byteSize(print.type.dtype);
    std::string lines = elements ? "" : ir::printedLine(frame->program, print.text);
    for (int64_t i = 0; elements && i < print.type.elementCount(); ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, elements + i * size, size);
      lines += format.line(frame->program, i, bits);
    }
    std::fputs(lines.c_str(), stdout);
    std::fflush(stdout);
  }

  static void math(Frame* frame, int64_t site, int64_t lanes, uint64_t* bits) noexcept {
    const Executable& kernel = workerOf(frame).launch.kernel_;
    const size_t count = kernel.manifest.maths[site].operands.size();
    std::array<uint64_t, ir::MathCall::kMaxOperands> operands{};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (size_t n = 0; n < count; ++n) operands[n] = bits[n * lanes + lane];
      bits[lane] = kernel.maths[site]({operands.data(), count});
    }
  }

  const Executable& kernel_;
  const uint64_t* arguments_;
  const Grid grid_;
  const int64_t count_;
  const std::function<bool()>& isInterrupted_;
  int threads_ = 1;
  std::atomic<bool> stopped_ = false;
  std::mutex failureMutex_;
  std::exception_ptr failure_;
  int64_t failedProgram_ = std::numeric_limits<int64_t>::max();
  alignas(kCacheLine) std::atomic<int64_t> next_ = 0;
  alignas(kCacheLine) std::atomic<int> busyHelpers_ = 0;
  std::atomic<bool> callerSleeps_ = false;
  std::mutex sleepMutex_;
  std::condition_variable helpersAreDone_;
};

int64_t programCount(Grid grid) {
  if (grid.x <= 0 || grid.y <= 0 || grid.z <= 0) return 0;
  constexpr int64_t kMaxPrograms = int64_t{1} << 62;
  const int64_t plane = int64_t{grid.x} * grid.y;
  if (plane > kMaxPrograms / grid.z) throw Error("bad-grid", "the grid has more than 2^62 programs");
  return plane * grid.z;
}

}  // namespace

struct Kernel::Loaded : Executable {
  using Executable::Executable;
};

Kernel::Kernel(std::string_view object, std::string_view name) {
  const ForkDelay delay;
  loaded_ = std::make_unique<Loaded>(Package::fromBytes(object), name);
}

Kernel::~Kernel() {
  const ForkDelay delay;
  loaded_.reset();
}

void Kernel::run(std::span<const uint64_t> arguments, Grid grid, const std::function<bool()>& isInterrupted) const {
  if (programCount(grid) == 0) return;
  std::vector<uint64_t> withSizes;
  if (const Grid each = loaded_->manifest.programsPerBlock; programCount(each) > 1) {
    withSizes.assign(arguments.begin(), arguments.end());
    for (const int size : {grid.x, grid.y, grid.z}) withSizes.push_back(size);
    arguments = withSizes;
    grid = {(grid.x - 1) / each.x + 1, (grid.y - 1) / each.y + 1, (grid.z - 1) / each.z + 1};
  }
  DESPINA_CHECK(arguments.size() == loaded_->manifest.parameterCount);
  Launch(*loaded_, arguments.data(), grid, programCount(grid), isInterrupted).run();
}

void Kernel::runCooperatively(std::span<const uint64_t> arguments, Grid grid,
                              const std::function<bool()>& isInterrupted) const {
  DESPINA_CHECK(arguments.size() == loaded_->manifest.parameterCount);
  if (const int64_t count = programCount(grid)) {
    Launch(*loaded_, arguments.data(), grid, count, isInterrupted).runCooperatively();
  }
}

}  // namespace despina::cpu

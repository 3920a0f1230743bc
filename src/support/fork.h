#pragma once

#include <atomic>
#include <cstdint>

// A forked child has only the thread that forked. Whatever the others held stays held, and whatever they were changing
// stays half changed.

namespace despina {

/// How many forks lie between the process that loaded this library and this one.
uint32_t forkDepth();

/// Makes a fork wait until this dies. It is for work that takes locks which we cannot reset, such as LLVM's. That work
/// must never wait for the thread that forks, so it must not call Python.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// A mutex that a child finds free. Change what it guards only under a ForkDelay.
class ForkSafeMutex {
 public:
  void lock() {
    const uint32_t here = forkDepth() + 1;
    while (holder_.exchange(here) == here) holder_.wait(here);
  }

  void unlock() {
    holder_.store(0);
    holder_.notify_one();
  }

 private:
  /// 0 if free, or else 1 more than the holder's forkDepth().
  std::atomic<uint32_t> holder_ = 0;
};

}  // namespace despina

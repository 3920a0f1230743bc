#pragma once

#include <functional>

namespace despina::cpu {

/// Calls `work(n)` on up to `count` threads at once, n being 0 on the calling one, and waits for them all. `work` must
/// not throw, and must get everything done even if it is called only once.
///
/// If the process has OpenMP, as it does with PyTorch, its threads are used: they spin for a while after each parallel
/// region, and would take the cores from any others. A forked child has lost them, and gets a pool of ours. So does a
/// process whose CPU quota is too small for OpenMP's team.
void runOnThreads(int count, const std::function<void(int)>& work);

/// The same on exactly `count` threads, however many cores there are. False, with nothing done, if the system will not
/// give that many.
bool runOnNewThreads(int count, const std::function<void(int)>& work);

}  // namespace despina::cpu

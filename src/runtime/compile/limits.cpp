#include "runtime/compile/limits.h"

#include <pthread.h>

#include <future>

#include "support/format.h"

namespace despina::runtime {
namespace {

constexpr int kMostHeavyOps = 4096;
constexpr size_t kLongFunction = 1000;  // values
constexpr size_t kStackBytesPerValue = 8192;

void requireFewHeavyOps(const ir::Function& fn) {
  int count = 0;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    if (info(op.kind).family != ir::Family::Memory && op.kind != ir::OpKind::Dot && op.regions.empty()) return;
    if (++count <= kMostHeavyOps) return;
    Diagnostic diagnostic = fn.diagnose(
        op.location, "length-limit",
        format("the kernel is past the limit of {} accesses, products, reductions, branches and loops", kMostHeavyOps));
    diagnostic.notes.push_back({"`tl.static_range` and calls are unrolled; `range` is not"});
    throw Error(std::move(diagnostic));
  });
}

}  // namespace

void withRoomFor(const ir::Function& fn, const std::function<void()>& work) {
  requireFewHeavyOps(fn);
  if (fn.valueCount() < kLongFunction) return work();

  using Task = std::packaged_task<void()>;
  Task task(work);
  std::future<void> outcome = task.get_future();
  const auto start = [](void* given) -> void* { return (*static_cast<Task*>(given))(), nullptr; };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, fn.valueCount() * kStackBytesPerValue);  // only what is used takes memory
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, start, &task);
  pthread_attr_destroy(&attributes);
  if (failure != 0) throw std::bad_alloc();
  pthread_join(thread, nullptr);
  outcome.get();
}

}  // namespace despina::runtime

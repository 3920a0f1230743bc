#include "eval/eval.h"

#include <algorithm>
#include <deque>
#include <memory>

#include "eval/checker.h"
#include "support/format.h"

namespace despina::eval {
namespace {

/// More than any GPU holds at once.
constexpr size_t kMostWaiting = 8192;

/// Starts programs in turn, and comes back to those that wait.
class Scheduler {
 public:
  Scheduler(Evaluator& evaluator, const ir::Function& fn, const Options& options)
      : evaluator_(evaluator), fn_(fn), options_(options) {}

  void start(const ir::ProgramId& program) {
    while (waiting_.size() == kMostWaiting) giveEachATurn(false);
    untilItWaits([&] { evaluator_.runProgram(program); });
  }

  void finish() {
    while (!waiting_.empty()) giveEachATurn(true);
  }

 private:
  void untilItWaits(const std::function<void()>& work) {
    try {
      work();
    } catch (Evaluator::Waiting& program) {
      waiting_.push_back(std::move(program));
    }
  }

  void giveEachATurn(bool haveAllStarted) {
    const size_t count = waiting_.size();
    const uint64_t changes = evaluator_.changesToMemory();
    for (size_t i = 0; i < count; ++i) {
      Evaluator::Waiting program = std::move(waiting_.front());
      waiting_.pop_front();
      untilItWaits([&] { evaluator_.resume(std::move(program)); });
    }
    const bool nothingHappened = waiting_.size() == count && evaluator_.changesToMemory() == changes;
    // Without checks it goes on waiting, as it would on a GPU, since another thread may yet write to the memory.
    if ((options_.checks || !haveAllStarted) && nothingHappened &&
        std::ranges::all_of(waiting_, &Evaluator::Waiting::isStuck))
      reportDeadlock(haveAllStarted);
  }

  [[noreturn]] void reportDeadlock(bool haveAllStarted) const {
    const Evaluator::Waiting& first = waiting_.front();
    const std::string others =
        !haveAllStarted        ? format("{} programs wait, and no GPU would start more", waiting_.size())
        : waiting_.size() == 1 ? "no other is left to change what it reads"
                               : format("all {} that have not ended are waiting", waiting_.size());
    throw Error(fn_.diagnose(
        fn_.op(first.loop).location, "deadlock",
        format("deadlock: program ({}) can never leave this loop: {}", join(first.program, ", "), others)));
  }

  Evaluator& evaluator_;
  const ir::Function& fn_;
  const Options& options_;
  std::deque<Evaluator::Waiting> waiting_;
};

}  // namespace

void run(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options) {
  const std::unique_ptr<Evaluator> evaluator = options.checks ? std::make_unique<Checker>(fn, arguments, grid, options)
                                               : options.isConfined
                                                   ? std::make_unique<BoundedEvaluator>(fn, arguments, grid, options)
                                                   : std::make_unique<Evaluator>(fn, arguments, grid, options);
  evaluator->require([&](const ir::Op& op) {
    return info(op.kind).effect != ir::Effect::None || op.kind == ir::OpKind::InlineAsm ||
           (options.checks && op.kind == ir::OpKind::Hint);
  });
  for (const Stop& stop : options.stops) {
    for (const ir::ValueId value : stop.values) evaluator->require(value);
  }
  evaluator->allowWaiting();
  Scheduler scheduler(*evaluator, fn, options);
  for (int32_t z = 0; z < grid.z; ++z) {
    for (int32_t y = 0; y < grid.y; ++y) {
      for (int32_t x = 0; x < grid.x; ++x) scheduler.start({x, y, z});
    }
  }
  scheduler.finish();
}

}  // namespace despina::eval

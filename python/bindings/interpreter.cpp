#include "interpreter.h"

#include <nanobind/stl/string.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <optional>
#include <thread>

#include "python_host.h"

namespace despina::python {
namespace {

nb::object withArrays(const Constant& value, const std::vector<uint64_t>*& nextTensor) {
  if (const auto* placeholder = std::get_if<Placeholder>(&value.value)) {
    const std::vector<uint64_t>& bits = *nextTensor++;
    return helpers.makeArray(toPython({placeholder->type}), nb::bytes(bits.data(), bits.size() * sizeof(uint64_t)));
  }
  const auto* sequence = std::get_if<Sequence>(&value.value);
  if (sequence == nullptr) return toPython(value);
  nb::list items;
  for (const Constant& item : sequence->items) items.append(withArrays(item, nextTensor));
  if (!sequence->type) return nb::tuple(items);
  return languageSupport().attr("make_record")(objectOf(*sequence->type), nb::tuple(items));
}

/// How many calls of `block` this thread is in: a tuning launches from within one.
thread_local int depth = 0;

/// A daemon thread that asked for the GIL during finalisation would be unwound by force, through frames that cannot
/// bear it. So at exit such threads are brought to a stop between launches. The GIL guards the members.
class Interpreter final : public Caller {
 public:
  void block(const std::function<void()>& work) override {
    const Presence presence(*this);
    const nb::gil_scoped_release release;
    work();
  }

  /// Leaves a signal's exception set, for raiseCurrentException to find.
  bool isInterrupted() noexcept override {
    const nb::gil_scoped_acquire acquire;
    return mustStop() || PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  }

  void warn(const Diagnostic& warning) override {
    const nb::gil_scoped_acquire acquire;
    helpers.warn(toString(warning));
  }

  void pause(const Breakpoint& breakpoint) override {
    const nb::gil_scoped_acquire acquire;
    const std::vector<uint64_t>* nextTensor = breakpoint.tensors.data();
    nb::dict variables;
    for (const auto& [name, value] : breakpoint.variables) variables[name.c_str()] = withArrays(value, nextTensor);
    helpers.pause(breakpoint.where.file, breakpoint.where.line, variables);
  }

  void close() {
    constexpr int kPatienceMilliseconds = 10'000;
    closer_ = std::this_thread::get_id();
    for (int waited = 0; busy_ > 0 && waited < kPatienceMilliseconds; ++waited) {
      const nb::gil_scoped_release release;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void forgetOtherThreads() { busy_ = depth; }

 private:
  struct Presence {
    explicit Presence(Interpreter& interpreter) : owner(interpreter) {
      owner.stopIfClosed();
      ++owner.busy_;
      ++depth;
    }
    ~Presence() {
      --owner.busy_;
      --depth;
      owner.stopIfClosed();
    }

    Interpreter& owner;
  };

  bool mustStop() const { return closer_ && closer_ != std::this_thread::get_id(); }

  void stopIfClosed() {
    if (!mustStop()) return;
    busy_ -= depth;
    PyEval_SaveThread();
    while (true) ::pause();
  }

  int busy_ = 0;
  std::optional<std::thread::id> closer_;
};

Interpreter instance;

}  // namespace

Caller& interpreter() { return instance; }

void watchInterpreter() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { instance.close(); }));
  pthread_atfork(nullptr, nullptr, [] { instance.forgetOtherThreads(); });
}

}  // namespace despina::python

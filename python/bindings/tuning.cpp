// The library's autotuning, over configurations that Python compiles and launches.

#include "tuning.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arguments.h"
#include "despina/error.h"
#include "interpreter.h"

namespace despina::python {
namespace {

thread_local KernelTrials* runningTrials = nullptr;

/// A Python exception on its way through the library.
struct PythonError : Error {
  explicit PythonError(const nb::python_error& error)
      : Error(nb::cast<std::string>(helpers.diagnosticOf(error.value())), nb::str(error.value()).c_str()),
        original(error) {}

  nb::python_error original;
};

template <typename Result>
std::function<Result(size_t)> callbackFor(nb::handle function) {
  return [function](size_t index) {
    const nb::gil_scoped_acquire gil;
    try {
      const nb::object result = function(index);
      if constexpr (!std::is_void_v<Result>) return nb::cast<Result>(result);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw PythonError(error);
    }
  };
}

void withoutGil(const std::function<void()>& work) {
  try {
    interpreter().block(work);
  } catch (const PythonError& error) {
    throw nb::python_error(error.original);
  }
}

nb::tuple chooseForPython(std::string kernel, size_t count, int gpu, nb::handle compile, nb::handle measure,
                          std::string record, bool ignoresRecord) {
  const Search search{.kernel = std::move(kernel),
                      .count = count,
                      .device = deviceAt(gpu),
                      .compile = callbackFor<void>(compile),
                      .measure = callbackFor<double>(measure),
                      .record = std::move(record),
                      .ignoresRecord = ignoresRecord,
                      .isTimed = modes.emulates == 0,
                      .caller = &interpreter()};
  Choice choice;
  withoutGil([&] { choice = choose(search); });
  constexpr const char* kBases[] = {"timed", "remembered", "untimed", "provisional"};
  return nb::make_tuple(choice.index, kBases[static_cast<size_t>(choice.basis)], choice.seconds);
}

}  // namespace

KernelTrials::KernelTrials(nb::object function, Trials::Options options)
    : function_(std::move(function)), trials_(std::make_unique<Trials>(options)) {}

KernelTrials* KernelTrials::current(nb::handle function) {
  return runningTrials != nullptr && runningTrials->function_.is(function) ? runningTrials : nullptr;
}

Trials& KernelTrials::open() const {
  if (!trials_) throw Error("bad-launch", "a configuration was launched after its tuning had ended");
  return *trials_;
}

void KernelTrials::enrol(LaunchOptions& launch, nb::object arguments) {
  undo();
  arguments_ = std::move(arguments);
  launch.trials = &open();
}

void KernelTrials::run(nb::handle launch) {
  const auto leave = [outer = std::exchange(runningTrials, this)](KernelTrials*) { runningTrials = outer; };
  const std::unique_ptr<KernelTrials, decltype(leave)> running(this, leave);
  launch();
}

std::vector<double> KernelTrials::time(nb::handle launch) {
  Trials& trials = open();
  std::vector<double> seconds;
  withoutGil([&] {
    seconds = trials.time([&] {
      const nb::gil_scoped_acquire gil;
      launch();
    });
  });
  return seconds;
}

void KernelTrials::undo() { open().undo(); }

void KernelTrials::close() {
  trials_.reset();
  arguments_.reset();
}

bool isRuledOut() {
  try {
    throw;
  } catch (const Error& error) {
    return rulesOutConfig(error);
  } catch (const nb::python_error& error) {
    return rulesOutConfig(PythonError(error));
  } catch (const std::exception&) {
    return false;
  }
}

void bindTuning(nb::module_& module) {
  nb::class_<KernelTrials>(module, "Trials")
      .def("__init__",
           [](KernelTrials* self, nb::object function, double budgetSeconds, bool showsResults, bool callerRestores) {
             new (self) KernelTrials(std::move(function), {budgetSeconds, showsResults, callerRestores});
           })
      .def("run", &KernelTrials::run)
      .def("time", &KernelTrials::time)
      .def("undo", &KernelTrials::undo)
      .def("close", &KernelTrials::close);
  module.def("choose", chooseForPython);
  module.def("compile_all", [](size_t count, nb::handle compile) {
    withoutGil([&] { compileAll(count, callbackFor<void>(compile)); });
  });
}

}  // namespace despina::python

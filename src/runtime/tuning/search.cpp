// Choosing among configurations, and remembering the choice.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <sstream>
#include <system_error>
#include <thread>

#include "cpu/cpu.h"
#include "despina/cache.h"
#include "despina/error.h"
#include "despina/tuning.h"
#include "support/format.h"

namespace despina {
namespace {

/// Gives each configuration's Error, if it has one. Anything else, such as an interruption, stops them all.
std::vector<std::exception_ptr> tryCompiling(size_t count, const std::function<void(size_t)>& compile) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  std::atomic_flag isStopped;
  std::exception_ptr stopper;
  const auto work = [&] {
    for (size_t i = next++; i < count && !isStopped.test(); i = next++) {
      try {
        compile(i);
      } catch (const Error&) {
        errors[i] = std::current_exception();
      } catch (...) {
        if (!isStopped.test_and_set()) stopper = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < std::min<size_t>(count, cpu::processorCount())) helpers.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads there are will do the work
    }
    work();
  }
  if (stopper) std::rethrow_exception(stopper);
  return errors;
}

Choice withoutTiming(const Search& search, size_t index, const Diagnostic& reason) {
  Caller nobody;
  (search.caller != nullptr ? *search.caller : nobody)
      .warn({reason.name, format("{}() is not tuned, and uses its first configuration that compiles: {}", search.kernel,
                                 reason.message)});
  return {index, reason.name == "cannot-time" ? Choice::Basis::Untimed : Choice::Basis::Provisional};
}

Choice timeAll(const Search& search) {
  tryCompiling(search.count, search.compile);
  std::optional<Choice> best;
  std::exception_ptr firstError;
  for (size_t i = 0; i < search.count; ++i) {
    try {
      const double seconds = search.measure(i);
      if (!best || seconds < best->seconds) best = {i, Choice::Basis::Timed, seconds};
    } catch (const Error& error) {
      if (error.diagnostic().name.starts_with("cannot-time")) {
        return withoutTiming(search, best ? best->index : i, error.diagnostic());
      }
      if (!rulesOutConfig(error)) throw;
      if (!firstError) firstError = std::current_exception();
    }
  }
  if (!best) std::rethrow_exception(firstError);
  return *best;
}

Choice firstThatCompiles(const Search& search) {
  std::exception_ptr firstError;
  for (size_t i = 0; i < search.count; ++i) {
    try {
      search.compile(i);
      return {i, Choice::Basis::Untimed};
    } catch (const Error& error) {
      if (!rulesOutConfig(error)) throw;
      if (!firstError) firstError = std::current_exception();
    }
  }
  std::rethrow_exception(firstError);
}

}  // namespace

Choice choose(const Search& search) {
  if (search.count == 0) throw Error("bad-argument", "there is no configuration to choose from");
  if (!search.isTimed) return firstThatCompiles(search);
  if (search.record.empty()) return timeAll(search);
  const DeviceProperties device = propertiesOf(search.device);
  const std::string key = format("winner {} {} {}", device.name, device.multiprocessors, search.record);
  Choice choice{.basis = Choice::Basis::Remembered};
  std::istringstream stored(search.ignoresRecord ? "" : cache::load(key).value_or(""));
  if (stored >> choice.index >> choice.seconds && choice.index < search.count) return choice;

  choice = timeAll(search);
  if (choice.basis == Choice::Basis::Timed && std::isfinite(choice.seconds)) {
    cache::store(key, format("{} {}", choice.index, choice.seconds));
  }
  return choice;
}

void compileAll(size_t count, const std::function<void(size_t)>& compile) {
  const std::vector<std::exception_ptr> errors = tryCompiling(count, compile);
  const bool allFailed = std::ranges::find(errors, nullptr) == errors.end();
  for (const std::exception_ptr& thrown : errors) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
      if (allFailed || !rulesOutConfig(error)) throw;
    }
  }
}

bool rulesOutConfig(const Error& error) {
  const std::string& name = error.diagnostic().name;
  return name == "out-of-resources" || name == "static-assert" || name == "assembler-failed" || name == "tile-limit" ||
         name == "length-limit";
}

}  // namespace despina

#include "cpu/run/crash_note.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <tuple>

#include "support/check.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

/// Not a `thread_local`, which in a loaded library may allocate on a thread's first look; a signal handler must not.
pthread_key_t currentNote;

struct sigaction earlierForSegv;
struct sigaction earlierForBus;

void onFault(int signal, siginfo_t* info, void* context) {
  static std::atomic_flag hasSpoken;
  const auto* note = static_cast<const std::string*>(pthread_getspecific(currentNote));
  if (note != nullptr && !hasSpoken.test_and_set()) std::ignore = write(STDERR_FILENO, note->data(), note->size());
  const struct sigaction& earlier = signal == SIGSEGV ? earlierForSegv : earlierForBus;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
  if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) return earlier.sa_handler(signal);
  sigaction(signal, &earlier, nullptr);
  // A real fault happens again on return, where a debugger and a core file want it.
  if (info->si_code <= 0) std::raise(signal);
}

void catchFaults() {
  DESPINA_CHECK(pthread_key_create(&currentNote, nullptr) == 0);
  struct sigaction action{};
  action.sa_sigaction = onFault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  sigaction(SIGSEGV, &action, &earlierForSegv);
  sigaction(SIGBUS, &action, &earlierForBus);
}

}  // namespace

CrashNote::CrashNote(std::string_view kernel)
    : text_(
          format("despina: the kernel {}() touched memory that is not there. To find the line, run `python -m despina "
                 "--check`, or set DESPINA_CHECK=1.\n",
                 kernel)) {
  static std::once_flag once;
  std::call_once(once, catchFaults);
}

CrashNote::Scope::Scope(const CrashNote& note) : outer_(pthread_getspecific(currentNote)) {
  pthread_setspecific(currentNote, &note.text_);
}

CrashNote::Scope::~Scope() { pthread_setspecific(currentNote, outer_); }

}  // namespace despina::cpu

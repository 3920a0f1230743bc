#include "support/fork.h"

#include <pthread.h>

namespace despina {
namespace {

// Delays share this, and a fork takes it for itself, ahead of any new ones.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t forkGate = kOpenGate;
thread_local int delaysOnThisThread = 0;
uint32_t forks = 0;

void beforeFork() {
  if (delaysOnThisThread > 0) pthread_rwlock_unlock(&forkGate);
  pthread_rwlock_wrlock(&forkGate);
}

void resumeDelays() {
  if (delaysOnThisThread > 0) pthread_rwlock_rdlock(&forkGate);
}

void afterForkInParent() {
  pthread_rwlock_unlock(&forkGate);
  resumeDelays();
}

void afterForkInChild() {
  ++forks;
  forkGate = kOpenGate;
  resumeDelays();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);

}  // namespace

uint32_t forkDepth() { return forks; }

ForkDelay::ForkDelay() {
  if (delaysOnThisThread++ == 0) pthread_rwlock_rdlock(&forkGate);
}

ForkDelay::~ForkDelay() {
  if (--delaysOnThisThread == 0) pthread_rwlock_unlock(&forkGate);
}

}  // namespace despina

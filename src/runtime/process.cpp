#include "runtime/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

namespace despina::runtime {
namespace {

/// A file with no name. Unlike a pipe it never fills, and a forked child that inherits it holds nobody up.
class MemoryFile {
 public:
  MemoryFile() : descriptor(memfd_create("despina", MFD_CLOEXEC)) {
    if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  }
  ~MemoryFile() { close(descriptor); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string contents() const {
    std::string bytes;
    char buffer[1 << 14];
    while (const ssize_t count = std::max<ssize_t>(pread(descriptor, buffer, sizeof buffer, std::ssize(bytes)), 0))
      bytes.append(buffer, count);
    return bytes;
  }

  const int descriptor;
};

pid_t spawn(std::vector<std::string> command, const MemoryFile& output) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int failure = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw std::system_error(failure, std::generic_category());
  return child;
}

/// It is 0 if the program ignores its children, since the system then keeps no status.
int statusOf(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

std::optional<int> statusWithin(pid_t child, std::chrono::milliseconds limit) {
  constexpr std::chrono::milliseconds kInterval{10};
  const auto end = std::chrono::steady_clock::now() + limit;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > end) return std::nullopt;
    std::this_thread::sleep_for(kInterval);
  }
  return status;
}

}  // namespace

ProcessResult runProcess(std::vector<std::string> command, std::optional<std::chrono::milliseconds> limit) {
  const MemoryFile output;
  const pid_t child = spawn(std::move(command), output);
  const std::optional<int> status = limit ? statusWithin(child, *limit) : statusOf(child);
  if (!status) {
    kill(child, SIGKILL);
    statusWithin(child, std::chrono::seconds(10));  // one that is stuck in a driver may never end
  }
  return {output.contents(), status};
}

}  // namespace despina::runtime

#include "runtime/files.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "despina/error.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

bool writeAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

std::optional<std::string> readFile(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  std::string bytes;
  char buffer[1 << 14];
  ssize_t count = 0;
  while ((count = read(file, buffer, sizeof buffer)) > 0) bytes.append(buffer, count);
  close(file);
  return count == 0 ? std::optional(std::move(bytes)) : std::nullopt;
}

void writeFile(const std::string& path, std::string_view bytes) {
  std::error_code ignored;  // a failure that matters shows when the file is opened
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  // Random, since processes on several machines may share the folder.
  uint64_t unique = getpid();
  static_cast<void>(getrandom(&unique, sizeof unique, GRND_NONBLOCK));
  const std::string partial = format("{}.{:x}.partial", path, unique);
  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file >= 0) {
    const bool written = writeAll(file, bytes);
    if (close(file) == 0 && written && rename(partial.c_str(), path.c_str()) == 0) return;
  }
  const std::string reason = std::generic_category().message(errno);
  if (file >= 0) unlink(partial.c_str());
  throw Error("cannot-write", format("cannot write {}: {}", path, reason));
}

}  // namespace despina::runtime

#include "despina/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "despina/error.h"
#include "runtime/cache/digest.h"
#include "runtime/environment.h"
#include "runtime/files.h"
#include "support/format.h"

// An entry is one file, named by its key's digest: a header line with the format's version, that digest and the digest
// of the value, then the value.

namespace despina::cache {
namespace {

using runtime::digest;
using runtime::setting;

constexpr int kFormatVersion = 1;
constexpr std::string_view kExtension = ".despina";
constexpr size_t kDigestLength = 32;

std::string nameOf(std::string_view key) { return digest(runtime::buildId() + std::string(key)); }

std::string pathOf(const std::string& name) { return format("{}/{}{}", directory(), name, kExtension); }

std::string header(const std::string& name, std::string_view value) {
  return format("despina {} {} {}\n", kFormatVersion, name, digest(value));
}

uint64_t limit() { return runtime::sizeSetting("DESPINA_CACHE_SIZE").value_or(1 << 30); }

struct File {
  std::string path;
  uint64_t bytes;
  std::pair<int64_t, int64_t> lastUse;
};

/// The entries, and what killed writers have left of theirs.
std::vector<File> listFiles() {
  std::vector<File> files;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator item(directory(), unreadable), end; item != end;
       item.increment(unreadable)) {
    const std::string name = item->path().filename();
    if (name.find_first_not_of("0123456789abcdef") != kDigestLength) continue;
    if (!name.substr(kDigestLength).starts_with(kExtension)) continue;
    const std::string path = item->path();
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) continue;
    files.push_back({path, static_cast<uint64_t>(status.st_size), {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  return files;
}

void trimTo(uint64_t bytes) {
  std::vector<File> files = listFiles();
  std::sort(files.begin(), files.end(), [](const File& a, const File& b) { return a.lastUse > b.lastUse; });
  uint64_t kept = 0;
  for (const File& file : files) {
    kept += std::max<uint64_t>(file.bytes, 1);
    if (kept > bytes) unlink(file.path.c_str());
  }
}

/// Listing a large cache is slow, so it is done once for every 64th of the limit written, on average over all
/// processes.
bool shouldTrim(const std::string& name, size_t bytes, uint64_t most) {
  return std::strtoull(name.substr(0, 15).c_str(), nullptr, 16) % ((most / 64) + 1) < bytes;
}

}  // namespace

std::string directory() {
  if (std::string own = setting("DESPINA_CACHE_DIR"); !own.empty()) return own;
  if (const std::string parent = setting("TRITON_CACHE_DIR"); !parent.empty()) return parent + "/despina";
  if (const std::string home = setting("TRITON_HOME"); !home.empty()) return home + "/.triton/cache/despina";
  if (const std::string parent = setting("XDG_CACHE_HOME"); !parent.empty()) return parent + "/despina";
  return setting("HOME") + "/.cache/despina";
}

std::string buildKey() { return digest(runtime::buildId()); }

std::optional<std::string> load(std::string_view key) {
  const std::string name = nameOf(key);
  const std::string path = pathOf(name);
  const std::optional<std::string> bytes = runtime::readFile(path);
  if (!bytes) return std::nullopt;
  std::string value = bytes->substr(bytes->find('\n') + 1);
  if (!bytes->starts_with(header(name, value))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return value;
}

void store(std::string_view key, std::string_view value) {
  const std::string name = nameOf(key);
  const std::string bytes = header(name, value).append(value);
  const uint64_t most = limit();
  if (bytes.size() > most) return erase(key);
  try {
    runtime::writeFile(pathOf(name), bytes);
    if (shouldTrim(name, bytes.size(), most)) trimTo(most / 8 * 7);
  } catch (const Error& error) {
    static std::atomic_flag hasWarned;
    if (hasWarned.test_and_set()) return;
    std::fprintf(stderr, "despina: warning: %s. Kernels will be compiled afresh; DESPINA_CACHE_DIR moves the cache.\n",
                 error.diagnostic().message.c_str());
  }
}

void erase(std::string_view key) { unlink(pathOf(nameOf(key)).c_str()); }

Usage usage() {
  Usage total{.limit = limit()};
  for (const File& file : listFiles()) {
    ++total.entries;
    total.bytes += file.bytes;
  }
  return total;
}

void clear() { trimTo(0); }

}  // namespace despina::cache

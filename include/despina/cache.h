#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "despina/export.h"

/// The disk cache, which any number of processes may share. It holds compiled kernels and autotuning's winners, and
/// drops those used least recently when it outgrows DESPINA_CACHE_SIZE (1G by default).
namespace despina::cache {

/// DESPINA_CACHE_DIR, else `despina` in TRITON_CACHE_DIR, TRITON_HOME/.triton/cache, XDG_CACHE_HOME or ~/.cache.
DESPINA_API std::string directory();

/// Names this build of the library, for those who keep caches of their own.
DESPINA_API std::string buildKey();

/// What this build of the library stored under `key`, unless it is missing or damaged.
DESPINA_API std::optional<std::string> load(std::string_view key);
/// A folder that cannot be written costs one warning. Throws Error only if DESPINA_CACHE_SIZE is not a size.
DESPINA_API void store(std::string_view key, std::string_view value);
DESPINA_API void erase(std::string_view key);

struct Usage {
  uint64_t entries = 0;
  uint64_t bytes = 0;
  uint64_t limit = 0;
};

DESPINA_API Usage usage();
/// Removes the cache's own files, and nothing else.
DESPINA_API void clear();

}  // namespace despina::cache

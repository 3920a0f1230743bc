#include "runtime/cache/digest.h"

#include <dlfcn.h>
#include <link.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/check.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

std::string readBuildId() {
  Dl_info library{};
  DESPINA_CHECK(dladdr(reinterpret_cast<void*>(&readBuildId), &library) != 0);
  const auto* base = static_cast<const char*>(library.dli_fbase);
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(base);
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (const auto& segment : std::span(reinterpret_cast<const ElfW(Phdr)*>(base + header->e_phoff), header->e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    for (const char* at = base + segment.p_offset; at < base + segment.p_offset + segment.p_filesz;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(at);
      const char* contents = at + sizeof *note + padded(note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID) return digest({contents, note->n_descsz});
      at = contents + padded(note->n_descsz);
    }
  }
  internalError("the library was linked without --build-id");
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return format("{:016x}{:016x}", hash.high64, hash.low64);
}

uint64_t hashWords(std::span<const uint64_t> words) { return XXH3_64bits(words.data(), words.size_bytes()); }

const std::string& buildId() {
  static const std::string kBuildId = readBuildId();
  return kBuildId;
}

}  // namespace despina::runtime

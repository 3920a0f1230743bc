#include "runtime/hip/printout.h"

#include <cstdio>
#include <cstring>

#include "ir/messages.h"
#include "runtime/hip/hip_runtime.h"
#include "support/format.h"

namespace despina::runtime::hip {
namespace {

constexpr uint32_t kMostLines = 1 << 18;

std::string lineOf(const gpu::PrintRecord& record, const gpu::PrintSite& site) {
  if (!site.hasOperand) return ir::printedLine(record.program, site.text);
  const uint64_t bits = record.bits & (UINT64_MAX >> (64 - bitWidth(site.dtype)));
  const ir::PrintFormat wording{site.text, {site.dtype, site.shape}, site.hex, site.operand};
  return wording.line(record.program, static_cast<int64_t>(record.position), bits);
}

}  // namespace

Printout::Printout() {
  constexpr size_t kBytes = sizeof(gpu::PrintBuffer) + (kMostLines * sizeof(gpu::PrintRecord));
  void* address = nullptr;
  check(api().allocateOnHost(&address, kBytes, kCoherent), "making room for printed lines");
  std::memset(address, 0xff, kBytes);  // which names no site
  buffer_.reset(new (address) gpu::PrintBuffer{.capacity = kMostLines}, api().freeOnHost);
}

void Printout::print(std::string_view kernel, std::span<const gpu::PrintSite> sites) const {
  const std::span records(reinterpret_cast<const gpu::PrintRecord*>(buffer() + 1),
                          std::min(buffer_->count, kMostLines));
  std::string lines;
  for (const gpu::PrintRecord& record : records) {
    // A kernel that trapped may have taken a record and never filled it in.
    if (record.site < sites.size()) lines += lineOf(record, sites[record.site]);
  }
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
  if (buffer_->count <= kMostLines) return;
  std::fputs(format("despina: warning: {}() printed {} lines, and all but {} were dropped\n", kernel, buffer_->count,
                    kMostLines)
                 .c_str(),
             stderr);
}

}  // namespace despina::runtime::hip

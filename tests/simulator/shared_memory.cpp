#include "shared_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "fault.h"

namespace sim {
namespace {

bool isOrdered(const Access& earlier, const Access& later, const History& history) {
  if (earlier.atomic && later.atomic) return true;
  if (earlier.agent != later.agent) return earlier.epoch <= history.seen[earlier.agent];
  return earlier.epoch < later.epoch || (earlier.lane == later.lane && later.lane != kManyLanes);
}

}  // namespace

void History::merge(const History& other) {
  for (int agent = 0; agent < kMaxAgents; ++agent) {
    seen[agent] = std::max(seen[agent], other.seen[agent]);
    fenced[agent] = std::max(fenced[agent], other.fenced[agent]);
  }
}

SharedMemory::SharedMemory(const Syntax& syntax, uint32_t end, int readingAgents)
    : syntax_(syntax), data_(end), shadows_(end), reads_(readingAgents) {}

void SharedMemory::poison() {
  std::memset(data_.data(), 0xff, data_.size());
  std::fill(shadows_.begin(), shadows_.end(), Shadow{});
}

std::byte* SharedMemory::bytes(uint64_t address, uint32_t size) {
  if (address < kSharedStart || address > data_.size() || size > data_.size() - address) {
    fail("bad shared address: %u bytes at %lu, where the block owns %u to %zu", size, address, kSharedStart,
         data_.size());
  }
  return &data_[address];
}

void SharedMemory::race(uint32_t address, const char* problem, uint32_t otherLine) const {
  fail("shared-memory race on byte %ld of the dynamic part: %s\n  the other access is at %s",
       int64_t{address} - syntax_.dynamicSharedStart, problem, syntax_.quote(static_cast<int>(otherLine)).c_str());
}

void SharedMemory::checkRead(uint32_t address, const Access& who, const History& history) const {
  const Shadow& shadow = shadows_[address];
  if (shadow.asyncWrites > 0) race(address, "an asynchronous write has not been waited for", shadow.writer.line);
  if (!isOrdered(shadow.writer, who, history)) {
    race(address, "nothing orders this after another thread's write", shadow.writer.line);
  }
}

void SharedMemory::checkWrite(uint32_t address, const Access& who, const History& history) const {
  checkRead(address, who, history);
  const Shadow& shadow = shadows_[address];
  if (shadow.asyncReads > 0) race(address, "an asynchronous read has not been waited for", shadow.asyncReadLine);
  for (uint64_t readers = shadow.readers; readers != 0; readers &= readers - 1) {
    const Access& read = reads_[std::countr_zero(readers)][address];
    if (!isOrdered(read, who, history)) race(address, "nothing orders this after another thread's read", read.line);
  }
}

void SharedMemory::noteRead(uint32_t address, const Access& who) {
  const int local = who.agent % kAgentsOfPairedBlock;
  std::vector<Access>& reads = reads_[local];
  if (reads.empty()) reads.resize(data_.size());
  const uint64_t bit = uint64_t{1} << local;
  Access& read = reads[address];
  const bool joins = (shadows_[address].readers & bit) != 0 && read.epoch == who.epoch && read.lane != who.lane;
  read = who;
  if (joins) read.lane = kManyLanes;
  shadows_[address].readers |= bit;
}

const std::byte* SharedMemory::read(uint64_t address, uint32_t size, const Access& who, const History& history) {
  const std::byte* source = bytes(address, size);
  for (uint32_t at = address; at < address + size; ++at) {
    const Access& writer = shadows_[at].writer;
    // Each of several threads that stored one value may read it back.
    if (writer.agent != who.agent || writer.lane != kManyLanes || shadows_[at].asyncWrites > 0) {
      checkRead(at, who, history);
    }
    noteRead(at, who);
  }
  return source;
}

void SharedMemory::write(uint64_t address, const void* data, uint32_t size, const Access& who, const History& history) {
  std::byte* target = bytes(address, size);
  const bool repeats = std::memcmp(target, data, size) == 0;
  for (uint32_t at = address; at < address + size; ++at) {
    Shadow& shadow = shadows_[at];
    const bool harmless = repeats && shadow.writer.epoch != 0 && shadow.asyncWrites == 0;
    if (!harmless) checkWrite(at, who, history);
    if (!harmless) shadow.readers = 0;
    const bool joins = harmless && shadow.writer.agent == who.agent && shadow.writer.epoch == who.epoch &&
                       shadow.writer.lane != who.lane;
    shadow.writer = who;
    shadow.writer.needsProxyFence = true;
    if (joins) shadow.writer.lane = kManyLanes;
  }
  std::memcpy(target, data, size);
}

void SharedMemory::startRead(uint32_t address, uint32_t size, const Access& who, const History& history) {
  bytes(address, size);
  for (uint32_t at = address; at < address + size; ++at) {
    checkRead(at, who, history);
    Shadow& shadow = shadows_[at];
    if (shadow.writer.needsProxyFence && shadow.writer.epoch > history.fenced[shadow.writer.agent]) {
      race(at, "no fence.proxy.async lies between a store and this asynchronous read", shadow.writer.line);
    }
    ++shadow.asyncReads;
    shadow.asyncReadLine = who.line;
  }
}

void SharedMemory::finishRead(uint32_t address, uint32_t size, const Access& who) {
  for (uint32_t at = address; at < address + size; ++at) {
    --shadows_[at].asyncReads;
    noteRead(at, who);
  }
}

void SharedMemory::startWrite(uint32_t address, const void* data, uint32_t size, const Access& who,
                              const History& history) {
  std::byte* target = bytes(address, size);
  const bool repeats = std::memcmp(target, data, size) == 0;
  for (uint32_t at = address; at < address + size; ++at) {
    Shadow& shadow = shadows_[at];
    if (!repeats || shadow.writer.line != who.line || shadow.readers != 0) checkWrite(at, who, history);
    ++shadow.asyncWrites;
    shadow.writer.line = who.line;
    shadow.readers = 0;
  }
  std::memcpy(target, data, size);
}

void SharedMemory::checkReadsAreFenced(uint32_t address, uint32_t size, const History& history) const {
  for (uint32_t at = address; at < std::min<size_t>(address + size, data_.size()); ++at) {
    for (uint64_t readers = shadows_[at].readers; readers != 0; readers &= readers - 1) {
      const Access& read = reads_[std::countr_zero(readers)][at];
      if (read.needsProxyFence && read.epoch > history.fenced[read.agent]) {
        race(at, "no fence.proxy.async lies between a load and this bulk copy", read.line);
      }
    }
  }
}

void SharedMemory::finishWrite(uint32_t address, uint32_t size, const Access& who) {
  for (uint32_t at = address; at < address + size; ++at) {
    --shadows_[at].asyncWrites;
    shadows_[at].writer = who;
  }
}

}  // namespace sim

#pragma once

#include <cstddef>
#include <cstdint>

namespace sim {

// Device memory is host memory that has been registered, so an address is valid on both sides.

/// Registered ranges that overlap this one are stale, and are forgotten.
void registerMemory(const void* base, size_t size);
void forgetMemory(const void* base);
bool isRegistered(uint64_t address, size_t size);

/// Faults unless all the bytes lie in one registered range.
std::byte* globalBytes(uint64_t address, size_t size);

}  // namespace sim

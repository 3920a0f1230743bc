#include "instructions/transfer.h"

#include <algorithm>

#include "fault.h"

namespace amdsim {
namespace {

using Payload = std::array<u32, 4>;
using Transfers = std::map<std::string, Transfer>;

Payload payloadOf(const Transfer& transfer, const Wave& wave, int lane, int first) {
  Payload words{};
  for (u32 word = 0; first >= 0 && 4 * word < transfer.bytes; ++word) words[word] = wave.vectors[first + word][lane];
  if (transfer.half == Transfer::Half::High) words[0] >>= 16;
  return words;
}

u64 widened(const Payload& words) { return words[0] | u64{words[1]} << 32; }

/// With sizes that are known when compiling, since this is the inner loop of every load and store.
void copyBytes(void* to, const void* from, u32 bytes) {
  switch (bytes) {
    case 16: std::memcpy(to, from, 16); break;
    case 8: std::memcpy(to, from, 8); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, bytes);
  }
}

/// Says whether memory changed.
bool exchange(const Transfer& transfer, Wave& wave, int lane, std::byte* bytes) {
  Payload old{}, updated{};
  copyBytes(old.data(), bytes, transfer.bytes);
  bool changes = false;
  if (transfer.access != Access::Load) {
    updated = payloadOf(transfer, wave, lane, transfer.data);
    if (transfer.access == Access::Atomic) {
      const u64 value =
          transfer.combine(widened(old), widened(updated), widened(payloadOf(transfer, wave, lane, transfer.expected)));
      updated = {static_cast<u32>(value), static_cast<u32>(value >> 32)};
    }
    changes = std::memcmp(bytes, updated.data(), transfer.bytes) != 0;
    copyBytes(bytes, updated.data(), transfer.bytes);
  }
  if (transfer.result < 0) return changes;
  if (transfer.extendsSign) old[0] = transfer.bytes == 1 ? static_cast<int8_t>(old[0]) : static_cast<i16>(old[0]);
  if (transfer.half != Transfer::Half::Neither)
    old[0] = transfer.half == Transfer::Half::High ? old[0] << 16 : old[0] & 0xffff;
  for (u32 word = 0; 4 * word < transfer.bytes; ++word) wave.vectors[transfer.result + word][lane] = old[word];
  return changes;
}

/// ROCm allows any other access to be misaligned.
void requireAlignedAtomic(const Transfer& transfer, u64 address) {
  if (transfer.access == Access::Atomic && address % transfer.bytes != 0) {
    sim::fail("misaligned atomic: %u bytes at 0x%lx", transfer.bytes, address);
  }
}

template <typename T, typename Function>
Transfer atomic(Function) {
  const Combine combine = [](u64 old, u64 data, u64) {
    return toBits<T>(Function()(fromBits<T>(old), fromBits<T>(data)));
  };
  return {.access = Access::Atomic, .bytes = sizeof(T), .combine = combine};
}

u32 roundedToBfloat(f32 value) {
  const u32 bits = toBits<f32>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void addFloatAtomics(Transfers& transfers, const std::string& prefix) {
  constexpr auto kLeast = [](auto a, auto b) { return std::fmin(a, b); };
  constexpr auto kGreatest = [](auto a, auto b) { return std::fmax(a, b); };
  transfers[prefix + "add_f32"] = atomic<f32>(std::plus());
  transfers[prefix + "add_f64"] = atomic<f64>(std::plus());
  transfers[prefix + "min_f32"] = atomic<f32>(kLeast);
  transfers[prefix + "min_f64"] = atomic<f64>(kLeast);
  transfers[prefix + "max_f32"] = atomic<f32>(kGreatest);
  transfers[prefix + "max_f64"] = atomic<f64>(kGreatest);
  transfers[prefix + "pk_add_f16"] = atomic<u32>([](u32 a, u32 b) {
    const auto sum = [&](int first) { return encodeHalf(fromBits<f16>(a >> first) + fromBits<f16>(b >> first)); };
    return sum(0) | sum(16) << 16;
  });
  transfers[prefix + "pk_add_bf16"] = atomic<u32>([](u32 a, u32 b) {
    const auto sum = [&](int first) {
      return roundedToBfloat(fromBits<f32>(a >> first << 16) + fromBits<f32>(b >> first << 16));
    };
    return sum(0) | sum(16) << 16;
  });
}

/// The two kinds of memory name the same atomics differently.
template <typename T>
void addIntegerAtomics(Transfers& transfers, bool isLds) {
  using Signed = std::make_signed_t<T>;
  const auto add = [&](const std::string& inMemory, const std::string& inLds, const Transfer& transfer) {
    transfers[isLds ? inLds + std::to_string(8 * sizeof(T)) : "atomic_" + inMemory + (sizeof(T) == 8 ? "_x2" : "")] =
        transfer;
  };
  constexpr auto kLeast = [](auto a, auto b) { return std::min(a, b); };
  constexpr auto kGreatest = [](auto a, auto b) { return std::max(a, b); };
  add("swap", "wrxchg_b", atomic<T>([](T, T data) { return data; }));
  add("add", "add_u", atomic<T>(std::plus()));
  add("sub", "sub_u", atomic<T>(std::minus()));
  add("and", "and_b", atomic<T>(std::bit_and()));
  add("or", "or_b", atomic<T>(std::bit_or()));
  add("xor", "xor_b", atomic<T>(std::bit_xor()));
  add("umin", "min_u", atomic<T>(kLeast));
  add("umax", "max_u", atomic<T>(kGreatest));
  add("smin", "min_i", atomic<Signed>(kLeast));
  add("smax", "max_i", atomic<Signed>(kGreatest));
  add("inc", "inc_u", atomic<T>([](T old, T limit) { return old >= limit ? 0 : old + 1; }));
  add("dec", "dec_u", atomic<T>([](T old, T limit) { return old == 0 || old > limit ? limit : old - 1; }));
  const Combine swapIfExpected = [](u64 old, u64 data, u64 expected) { return old == expected ? data : old; };
  add("cmpswap", "cmpst_b", {.access = Access::Atomic, .bytes = sizeof(T), .combine = swapIfExpected});
}

Transfers withHalvesAndAtomics(Transfers transfers, bool isLds) {
  for (const auto& [name, transfer] : Transfers(transfers)) {
    if (transfer.bytes > 2) continue;
    // Half a register has no room to extend a sign, so the name has none.
    const std::string stem = name == "load_ushort" ? "load_short" : name;
    (transfers[stem + "_d16"] = transfer).half = Transfer::Half::Low;
    (transfers[stem + "_d16_hi"] = transfer).half = Transfer::Half::High;
  }
  addIntegerAtomics<u32>(transfers, isLds);
  addIntegerAtomics<u64>(transfers, isLds);
  addFloatAtomics(transfers, isLds ? "" : "atomic_");
  return transfers;
}

}  // namespace

std::map<std::string, Transfer> vectorMemoryTransfers() {
  using enum Access;
  return withHalvesAndAtomics({{"load_ubyte", {Load, 1}},
                               {"load_sbyte", {Load, 1, true}},
                               {"load_ushort", {Load, 2}},
                               {"load_sshort", {Load, 2, true}},
                               {"load_dword", {Load, 4}},
                               {"load_dwordx2", {Load, 8}},
                               {"load_dwordx3", {Load, 12}},
                               {"load_dwordx4", {Load, 16}},
                               {"store_byte", {Store, 1}},
                               {"store_short", {Store, 2}},
                               {"store_dword", {Store, 4}},
                               {"store_dwordx2", {Store, 8}},
                               {"store_dwordx3", {Store, 12}},
                               {"store_dwordx4", {Store, 16}}},
                              false);
}

std::map<std::string, Transfer> ldsTransfers() {
  using enum Access;
  return withHalvesAndAtomics({{"read_u8", {Load, 1}},
                               {"read_i8", {Load, 1, true}},
                               {"read_u16", {Load, 2}},
                               {"read_i16", {Load, 2, true}},
                               {"read_b32", {Load, 4}},
                               {"read_b64", {Load, 8}},
                               {"read_b96", {Load, 12}},
                               {"read_b128", {Load, 16}},
                               {"write_b8", {Store, 1}},
                               {"write_b16", {Store, 2}},
                               {"write_b32", {Store, 4}},
                               {"write_b64", {Store, 8}},
                               {"write_b96", {Store, 12}},
                               {"write_b128", {Store, 16}}},
                              true);
}

void transferGlobal(const Transfer& transfer, Wave& wave, int lane, std::byte* bytes) {
  requireAlignedAtomic(transfer, reinterpret_cast<u64>(bytes));
  wave.globalChanges += exchange(transfer, wave, lane, bytes);
}

void transferLds(const Transfer& transfer, Wave& wave, int lane, u32 address) {
  requireAlignedAtomic(transfer, address);
  const Payload stored = payloadOf(transfer, wave, lane, transfer.data);
  exchange(transfer, wave, lane, wave.lds.access(wave.index, transfer.access, address, transfer.bytes, stored.data()));
}

void transferScratch(const Transfer& transfer, Wave& wave, int lane, u32 offset) {
  if (u64{offset} + transfer.bytes > wave.scratchBytes) {
    sim::fail("bad scratch address: %u bytes at %u, of the kernel's %zu", transfer.bytes, offset, wave.scratchBytes);
  }
  exchange(transfer, wave, lane, &wave.scratch[(lane * wave.scratchBytes) + offset]);
}

}  // namespace amdsim

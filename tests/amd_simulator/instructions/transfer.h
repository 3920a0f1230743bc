#pragma once

// What a memory instruction does at an address, whichever way it finds the address.

#include <map>
#include <string>

#include "wave.h"

namespace amdsim {

/// The new value of memory, from the old one, the data, and what a compare-and-swap expects.
using Combine = u64 (*)(u64 old, u64 data, u64 expected);

struct Transfer {
  Access access;
  u32 bytes;
  bool extendsSign = false;
  /// For `d16`: the half of the register. With ECC on, as it is here, a load zeroes the other.
  enum class Half : uint8_t { Neither, Low, High } half = Half::Neither;
  Combine combine = nullptr;

  // The first register of each, if the instruction has it.
  int result = -1;
  int data = -1;
  int expected = -1;
};

/// By what follows `global_`, `flat_`, `scratch_` or `buffer_` in a mnemonic.
std::map<std::string, Transfer> vectorMemoryTransfers();
/// By what follows `ds_`, with no `2`, `st64` or `_rtn`.
std::map<std::string, Transfer> ldsTransfers();

// Each of these performs one lane's transfer.

/// `bytes` have been checked already.
void transferGlobal(const Transfer& transfer, Wave& wave, int lane, std::byte* bytes);
void transferLds(const Transfer& transfer, Wave& wave, int lane, u32 address);
void transferScratch(const Transfer& transfer, Wave& wave, int lane, u32 offset);

}  // namespace amdsim

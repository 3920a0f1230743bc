#include "warp.h"

#include <algorithm>
#include <cstring>

#include "block.h"
#include "fault.h"
#include "global_memory.h"

namespace sim {
namespace {

/// A NaN in every float type, and a bad address.
constexpr uint64_t kUninitialised = 0x7ffdeadb'7fef7fef;

uint64_t specialRegister(std::string_view name, const Block& block, int warp, int lane) {
  const Launch& launch = block.launch;
  const int axis = name.back() - 'x';
  if (name.starts_with("%tid.")) {
    const uint32_t thread = (warp * 32) + lane;
    const auto [x, y, z] = launch.blockShape;
    return Dim3{thread % x, thread / x % y, thread / x / y}.at(axis);
  }
  if (name.starts_with("%ntid.")) return launch.blockShape.at(axis);
  if (name.starts_with("%ctaid.")) return block.id.at(axis);
  if (name.starts_with("%nctaid.")) return launch.grid.at(axis);
  if (name == "%laneid") return lane;
  if (name == "%warpid") return warp;
  if (name == "%smid") return block.id[0] % kMultiprocessors;
  if (name == "%nsmid") return kMultiprocessors;
  if (name == "%lanemask_eq") return 1U << lane;
  if (name == "%lanemask_lt") return (1U << lane) - 1;
  if (name == "%lanemask_le") return (2U << lane) - 1;
  if (name == "%lanemask_ge") return ~((1U << lane) - 1);
  if (name == "%lanemask_gt") return ~((2U << lane) - 1);
  if (name == "%dynamic_smem_size") return launch.dynamicSharedBytes;
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer") return 0;
  if (name.starts_with("%clusterid.")) return block.id.at(axis) / (axis == 0 ? launch.clusterSize : 1);
  if (name.starts_with("%nclusterid.")) return launch.grid.at(axis) / (axis == 0 ? launch.clusterSize : 1);
  if (name == "%cluster_ctarank") return block.rank;
  if (name == "%cluster_nctarank") return launch.clusterSize;
  if (name == "WARP_SZ") return 32;
  fail("'%s' is neither declared nor a special register", std::string(name).c_str());
}

}  // namespace

Location locateGeneric(uint64_t address) {
  for (const Space space : {Space::Shared, Space::Param, Space::Local}) {
    if (address >> 32 == windowOf(space) >> 32) return {space, static_cast<uint32_t>(address)};
  }
  return {Space::Global, address};
}

void checkAlignment(uint64_t address, uint32_t alignment) {
  if (address % alignment != 0) fail("misaligned address: 0x%lx is not a multiple of %u", address, alignment);
}

Warp::Warp(Block& block, int index, Mask lanes)
    : block(block), index(index), agent_(block.firstAgent + index), lanes_(lanes) {
  const Program& program = block.launch.program;
  Register junk;
  junk.fill(kUninitialised);
  registers_.resize(program.syntax.registerCount, junk);
  for (const auto& [value, slot] : program.constants) registers_[slot].fill(value);
}

void Warp::reset() {
  const Program& program = block.launch.program;
  for (const auto& [name, slot] : program.specialRegisters) {
    for (const int lane : Lanes{lanes_}) registers_[slot][lane] = specialRegister(name, block, index, lane);
  }
  for (Thread& thread : threads) {
    if (thread.copies.issued() > 0) thread.copies = {};
    if (thread.bulkStores.issued() > 0) thread.bulkStores = {};
    thread.local.resize(program.syntax.localBytes);
  }
  wgmmas = {};
  wgmmaUses.clear();
  history = {};
  clusterArrivals = 0;
  startEpoch();
  live_ = lanes_;
  paths_ = {{block.launch.kernel.entry, lanes_}};
}

void Warp::run() {
  for (Path& path : paths_) path.parked = false;
  try {
    while (choosePath()) step();
  } catch (const Fault& fault) {
    const std::string place = block.launch.program.syntax.quote(static_cast<int>(line_));
    throw Fault(printed("%s\n  in warp %d at %s", fault.what(), index, place.c_str()), fault.status);
  }
}

bool Warp::choosePath() {
  current_ = 0;
  if (paths_.size() == 1 && paths_[0].lanes != 0) return !paths_[0].parked;

  std::erase_if(paths_, [](const Path& path) { return path.lanes == 0; });
  std::sort(paths_.begin(), paths_.end(), [](const Path& a, const Path& b) { return a.next < b.next; });
  for (size_t i = paths_.size(); i > 1; --i) {
    if (paths_[i - 2].next != paths_[i - 1].next) continue;
    paths_[i - 2].lanes |= paths_[i - 1].lanes;
    paths_[i - 2].parked = false;
    paths_.erase(paths_.begin() + static_cast<ptrdiff_t>(i - 1));
  }
  while (current_ < paths_.size() && paths_[current_].parked) ++current_;
  return current_ < paths_.size();
}

void Warp::step() {
  const Instruction& instruction = block.launch.program.instructions[paths_[current_].next++];
  line_ = instruction.line;
  block.countInstruction();
  Mask active = paths_[current_].lanes;
  if (instruction.guarded) {
    Mask holds = 0;
    for (int lane = 0; lane < 32; ++lane) holds |= (registers_[instruction.guard][lane] & 1) << lane;
    active &= instruction.guardNegated ? ~holds : holds;
  }
  if (active == 0) return;
  if (wgmmas.issued() > wgmmas.finished()) checkWgmmaRegisters(instruction);
  instruction.action(*this, active);
}

void Warp::checkWgmmaRegisters(const Instruction& instruction) {
  if (instruction.inFlight == Instruction::InFlight::Chains) return;
  if (instruction.inFlight == Instruction::InFlight::Renames && !instruction.reads.empty()) {
    // The assembler coalesces moves, so the target becomes another name for the register.
    for (const Slot slot : instruction.writes) wgmmaUses[slot] = wgmmaUses[instruction.reads[0]];
    return;
  }
  for (const Slot slot : instruction.reads) {
    const WgmmaUse use = wgmmaUses[slot];
    if (use.accumulates && use.number > wgmmas.finished()) fail("reads the accumulator of a wgmma in flight");
  }
  for (const Slot slot : instruction.writes) {
    if (wgmmaUses[slot].number > wgmmas.finished()) fail("writes a register of a wgmma in flight");
  }
}

std::string Warp::describeWait() const {
  const Program& program = block.launch.program;
  std::string text;
  for (const Path& path : paths_) {
    const bool afterPoll =
        barrierState == BarrierState::None && path.next > 0 && program.instructions[path.next].guarded;
    const int line = program.instructions[path.next - (afterPoll ? 1 : 0)].line;
    text += printed("\n  warp %d, lanes %08x, at %s", index, path.lanes, program.syntax.quote(line).c_str());
  }
  return text;
}

void Warp::jump(Mask lanes, uint32_t target) {
  if (lanes == paths_[current_].lanes) {
    paths_[current_].next = target;
    return;
  }
  paths_[current_].lanes &= ~lanes;
  paths_.push_back({target, lanes});
}

void Warp::exit(Mask lanes) {
  paths_[current_].lanes &= ~lanes;
  live_ &= ~lanes;
  block.noteProgress();
}

void Warp::stall() {
  --paths_[current_].next;
  yield();
}

void Warp::stallUntilReleased() {
  if (barrierState == BarrierState::Waiting) return stall();
  barrierState = BarrierState::None;
}

void Warp::yield() { paths_[current_].parked = true; }

bool Warp::converge(Mask active, Mask members) {
  members &= live_;
  if ((members & ~paths_[current_].lanes) != 0) {
    stall();
    return false;
  }
  if ((members & ~active) != 0) fail("lanes %08x must take part, but their guard is false", members & ~active);
  startEpoch();
  return true;
}

Location Warp::locate(const Address& address, int lane) {
  const uint64_t value = registers_[address.base][lane] + address.offset;
  if (address.space == Space::Global) return {Space::Global, value};
  if (address.space != Space::Generic) return {address.space, static_cast<uint32_t>(value)};
  return locateGeneric(value);
}

uint32_t Warp::sharedAddress(const Address& address, int lane, uint32_t alignment) {
  const Location location = locate(address, lane);
  if (location.space != Space::Shared) fail("0x%lx is not an address in shared memory", location.address);
  checkAlignment(location.address, alignment);
  return location.address;
}

std::byte* Warp::unsharedBytes(Location location, uint32_t size, int lane) {
  if (location.space == Space::Global) return globalBytes(location.address, size);
  std::vector<std::byte>& bytes = location.space == Space::Param ? block.launch.parameters : threads[lane].local;
  if (location.address + size > bytes.size()) fail("bad parameter or local address %lu", location.address);
  return &bytes[location.address];
}

const std::byte* Warp::read(Location location, uint32_t size, int lane, bool atomic) {
  if (location.space != Space::Shared) return unsharedBytes(location, size, lane);
  Access who = access(lane);
  who.atomic = atomic;
  who.needsProxyFence = true;
  return block.shared.read(location.address, size, who, history);
}

void Warp::write(Location location, const void* data, uint32_t size, int lane, bool atomic) {
  if (location.space == Space::Param) fail("a kernel's parameters are read-only");
  if (location.space != Space::Shared) {
    std::byte* target = unsharedBytes(location, size, lane);
    if (std::memcmp(target, data, size) != 0) block.noteProgress();
    std::memcpy(target, data, size);
    return;
  }
  Access who = access(lane);
  who.atomic = atomic;
  block.shared.write(location.address, data, size, who, history);
}

Access Warp::access(int lane) const { return {history.seen[agent_], line_, agent_, static_cast<uint8_t>(lane)}; }

}  // namespace sim

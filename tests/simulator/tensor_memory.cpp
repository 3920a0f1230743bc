#include "tensor_memory.h"

#include <algorithm>
#include <bit>

#include "block.h"
#include "fault.h"

namespace sim {

void TensorMemory::reset() {
  for (std::vector<Cell>& column : columns_) column.clear();
  allocations_.clear();
  warps_.clear();
  pipes_.clear();
  mayAllocate_ = true;
}

uint32_t TensorMemory::allocate(uint32_t columns, bool needsFences) {
  if (!std::has_single_bit(columns) || columns < 32 || columns > kColumns)
    fail("tensor memory comes in 32, 64, 128, 256 or 512 columns, not %u", columns);
  if (!mayAllocate_) fail("the block has given up its right to allocate tensor memory");
  needsFences_ = needsFences;
  // From the top, so that a kernel cannot rely on getting address 0.
  const uint32_t end = allocations_.empty() ? kColumns : allocations_.begin()->first;
  if (columns > end) fail("deadlock: the block waits for %u columns of tensor memory, and holds the rest", columns);
  for (uint32_t column = end - columns; column < end; ++column) columns_[column].resize(kLanes);
  allocations_[end - columns] = columns;
  return end - columns;
}

void TensorMemory::deallocate(Warp& warp, uint32_t start, uint32_t columns) {
  const auto found = allocations_.find(start);
  if (found == allocations_.end() || found->second != columns)
    fail("no %u columns of tensor memory were allocated at 0x%x", columns, start);
  allocations_.erase(found);
  const Touch touch{.agent = warp.access().agent, .stage = Stage::InFlight};
  for (uint32_t column = start; column < start + columns; ++column) {
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      noteWrite(warp, columns_[column][lane], touch, address(lane, column));
    columns_[column].clear();
  }
}

void TensorMemory::checkAllIsFreed() const {
  if (!allocations_.empty())
    fail("the block exits with %u columns of tensor memory still allocated", allocations_.begin()->second);
}

TensorMemory::Cell& TensorMemory::cellAt(uint32_t at) {
  const uint32_t lane = at >> 16;
  const uint32_t column = at & 0xffff;
  if (column >= kColumns || lane >= columns_[column].size())
    fail("lane %u, column %u of tensor memory is not allocated", lane, column);
  return columns_[column][lane];
}

TensorMemory::Cell& TensorMemory::cellInReach(const Warp& warp, uint32_t at) {
  const uint32_t first = warp.index % 4 * 32;
  if ((at >> 16) - first >= 32)
    fail("this warp reaches only lanes %u to %u of tensor memory, not %u", first, first + 31, at >> 16);
  return cellAt(at);
}

void TensorMemory::checkOrder(Warp& warp, const Touch& earlier, const Touch& later, uint32_t at) {
  if (earlier.epoch == 0) return;
  const auto race = [&](const char* problem) {
    fail("tensor-memory race on lane %u, column %u: %s\n  the other access is at %s", at >> 16, at & 0xffff, problem,
         syntax_.quote(static_cast<int>(earlier.line)).c_str());
  };
  if (earlier.stage == Stage::InFlight) race("a load or a store has not been waited for");
  if (earlier.agent == warp.access().agent) return;
  const bool isPipelined = earlier.chain == later.chain || earlier.chain == 0 || later.chain == 0;
  if (earlier.agent == later.agent && isPipelined) return;
  if (earlier.epoch > warp.history.seen[earlier.agent]) {
    race(earlier.agent < warp.block.warpgroupAgent(0) ? "nothing orders this after another warp's access"
                                                      : "the tensor cores have not been waited for");
  }
  if (earlier.stage == Stage::Unfenced) race("no tcgen05.fence::before_thread_sync follows the other access");
  if (needsFences_ && earlier.epoch > warps_[warp.index].atLastFence.seen[earlier.agent])
    race("no tcgen05.fence::after_thread_sync comes before this");
}

void TensorMemory::noteRead(Warp& warp, Cell& cell, const Touch& touch, Touch& reader, uint32_t at) {
  checkOrder(warp, cell.writer, touch, at);
  reader = touch;
}

void TensorMemory::noteWrite(Warp& warp, Cell& cell, const Touch& touch, uint32_t at) {
  checkOrder(warp, cell.writer, touch, at);
  for (Touch& reader : cell.readers) {
    checkOrder(warp, reader, touch, at);
    reader = {};
  }
  cell.writer = touch;
}

uint32_t TensorMemory::load(Warp& warp, uint32_t at) {
  Cell& cell = cellInReach(warp, at);
  const Access who = warp.access();
  Touch& reader = cell.readers[1 + (warp.index / 4 % 4)];
  noteRead(warp, cell, {0, who.epoch, who.line, who.agent, Stage::InFlight}, reader, at);
  warps_[warp.index].loads.push_back(&reader);
  return cell.value;
}

void TensorMemory::store(Warp& warp, uint32_t at, uint32_t value) {
  Cell& cell = cellInReach(warp, at);
  const Access who = warp.access();
  noteWrite(warp, cell, {0, who.epoch, who.line, who.agent, Stage::InFlight}, at);
  warps_[warp.index].stores.push_back(&cell.writer);
  cell.value = value;
}

void TensorMemory::await(Warp& warp, bool stores) {
  WarpState& state = warps_[warp.index];
  for (Touch* touch : std::exchange(stores ? state.stores : state.loads, {})) {
    touch->stage = Stage::Unfenced;
    touch->epoch = warp.access().epoch;
    state.unfenced.push_back(touch);
  }
  if (!needsFences_) fenceBeforeSync(warp);
}

void TensorMemory::fenceBeforeSync(Warp& warp) {
  const Access who = warp.access();
  for (Touch* touch : std::exchange(warps_[warp.index].unfenced, {})) {
    if (touch->stage != Stage::Unfenced || touch->agent != who.agent) continue;  // the warp has since overwritten it
    touch->stage = Stage::Ordered;
    touch->epoch = who.epoch;
  }
}

void TensorMemory::fenceAfterSync(Warp& warp) { warps_[warp.index].atLastFence = warp.history; }

TensorOperation TensorMemory::issue(Warp& warp, uint64_t chain) {
  const int group = warp.index / 4;
  return {{pipes_[group].committed + 1, warp.line(), warp.block.warpgroupAgent(group)}, chain};
}

uint32_t TensorMemory::read(Warp& warp, const TensorOperation& operation, uint32_t at) {
  Cell& cell = cellAt(at);
  const Access& who = operation.access;
  noteRead(warp, cell, {operation.chain, who.epoch, who.line, who.agent}, cell.readers[0], at);
  return cell.value;
}

void TensorMemory::write(Warp& warp, const TensorOperation& operation, uint32_t at, uint32_t value) {
  Cell& cell = cellAt(at);
  const Access& who = operation.access;
  noteWrite(warp, cell, {operation.chain, who.epoch, who.line, who.agent}, at);
  cell.value = value;
}

void TensorMemory::commit(Warp& warp, Mbarrier& barrier) {
  const Access who = issue(warp, 0).access;
  Pipe& pipe = pipes_[warp.index / 4];
  ++pipe.committed;
  History history = warp.history;
  history.seen[who.agent] = who.epoch;
  pipe.arrivals.emplace_back([&barrier, history] {
    barrier.gathering.merge(history);
    barrier.update(1, 0);
  });
  barrier.copies.emplace_back([&pipe, epoch = who.epoch] {
    for (; pipe.committed - pipe.arrivals.size() < epoch; pipe.arrivals.pop_front()) pipe.arrivals.front()();
  });
  warp.startEpoch();
  warp.block.noteProgress();
}

}  // namespace sim

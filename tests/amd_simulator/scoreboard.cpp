#include "scoreboard.h"

#include "fault.h"

namespace amdsim {

void Scoreboard::issue(Queue queue, const Instruction& instruction) {
  for (const int index : instruction.loaded) {
    // Loads of one ordered queue may follow each other into a register. A flat load may stand in two queues.
    const bool isOrdered =
        queue != Queue::ScalarMemory && (lastQueue_[index] == queue || lastLoad_[index] == &instruction);
    if (loads_[index] != 0 && !isOrdered) reportEarlyUse(index);
    ++loads_[index];
    lastLoad_[index] = &instruction;
    lastQueue_[index] = queue;
  }
  queues_[static_cast<int>(queue)].push_back(&instruction);
}

void Scoreboard::wait(Queue queue, size_t outstanding) {
  if (queue == Queue::ScalarMemory && outstanding > 0) return;
  for (auto& waiting = queues_[static_cast<int>(queue)]; waiting.size() > outstanding; waiting.pop_front()) {
    for (const int index : waiting.front()->loaded) --loads_[index];
  }
}

void Scoreboard::reportEarlyUse(int index) const {
  sim::fail("a register is used before s_waitcnt %s covers `%s`",
            lastQueue_[index] == Queue::VectorMemory ? "vmcnt" : "lgkmcnt", lastLoad_[index]->text.c_str());
}

}  // namespace amdsim

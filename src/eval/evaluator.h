#pragma once

#include <chrono>

#include "analysis/structure.h"
#include "eval/eval.h"
#include "eval/memory.h"
#include "ir/messages.h"

namespace despina::eval {

/// Runs programs, one operation after another. A subclass may watch.
class Evaluator {
 public:
  /// A program that has been set aside between two iterations of a `while`. It is thrown, once `allowWaiting` is
  /// called.
  struct Waiting {
    ir::ProgramId program;
    ir::OpId loop;
    /// Its last iteration changed nothing, so only another program can get it out.
    bool isStuck;
    Tiles tiles;
  };

  Evaluator(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options);
  virtual ~Evaluator() = default;

  /// Only the operations asked for run, with all that they depend on and the control flow around them.
  void require(const std::function<bool(const ir::Op&)>& isWanted);
  void require(ir::ValueId value);
  void require(ir::OpId id);

  void allowWaiting() { mayWait_ = true; }

  virtual void runProgram(const ir::ProgramId& program);
  virtual void resume(Waiting waiting);
  /// Grows with each store, and with each atomic operation that changes an element.
  uint64_t changesToMemory() const { return changes_; }

 protected:
  /// Control has come to an operation, which need not be required.
  virtual void reach(ir::OpId id);
  virtual void runOp(ir::OpId id);
  void runAccess(const ir::Op& op);
  virtual void beforeWaiting() {}
  virtual void beforeAccess(const ir::Op& /*op*/, const Lanes& /*lanes*/) {}
  /// Passes values into or out of a region.
  virtual void carry(std::span<const ir::ValueId> targets, std::span<const ir::ValueId> sources);

  const Lanes& latestLanes() const { return lanes_; }
  void requirePending();
  bool isRequired(ir::OpId id) const { return requiredOps_[id]; }
  /// "lane (2) of program (1, 0, 0)"
  std::string describeLane(const ir::Shape& shape, int64_t position) const;

  const ir::Function& fn_;
  const analysis::Structure structure_;
  const Options& options_;
  ir::ProgramId program_{};
  Tiles tiles_;

 private:
  using Clock = std::chrono::steady_clock;

  void runBlock(ir::BlockId id);
  void runSource(const ir::Op& op);
  void runWholeTile(const ir::Op& op);
  void runControl(ir::OpId id);
  /// These go on from an iteration whose carried values are `latest`.
  void runFor(const ir::Op& op, int64_t first, std::span<const ir::ValueId> latest);
  void runWhile(ir::OpId id, std::span<const ir::ValueId> latest);
  bool carriesTheSame(const ir::Op& loop) const;
  void runStatement(ir::OpId id);
  void print(const ir::Op& op);

  const ir::ProgramId sizes_;
  IdMap<ir::OpId, bool> requiredOps_;
  IdMap<ir::ValueId, bool> requiredValues_;
  ir::Values pending_;
  Lanes lanes_;
  std::vector<Tile> inTransit_;
  bool mayWait_ = false;
  uint64_t changes_ = 0;
  uint64_t synchronizations_ = 0;
  Clock::time_point nextPoll_ = Clock::now();
};

}  // namespace despina::eval

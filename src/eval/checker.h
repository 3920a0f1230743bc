#pragma once

#include <set>

#include "eval/bounded.h"
#include "eval/races.h"
#include "eval/trail.h"
#include "eval/view.h"

namespace despina::eval {

/// Throws Error at a kernel's first mistake, before that has any effect on memory: besides a stray access, a
/// "data-race", "colliding-lanes", a "false-promise" or a "division-by-zero". It warns of an "offset-overflow", an
/// access "outside-view" and an "unset-lane".
class Checker final : public BoundedEvaluator {
 public:
  Checker(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options);

  void runProgram(const ir::ProgramId& program) override;
  void resume(Waiting waiting) override;

 private:
  void beforeWaiting() override { races_.synchronize(); }
  void runOp(ir::OpId id) override;
  void beforeAccess(const ir::Op& op, const Lanes& lanes) override;
  void carry(std::span<const ir::ValueId> targets, std::span<const ir::ValueId> sources) override;

  void turnTo(const ir::ProgramId& program);
  bool mayBeWritten(ir::ValueId pointer);
  void checkCollisions(const ir::Op& store, const Lanes& lanes);
  void checkRaces(const ir::Op& op, const Lanes& lanes);
  void checkAssumption(const ir::Op& op) const;
  void checkHint(const ir::Op& op) const;
  void findQuotients(ir::OpId id);
  void refuseQuotient(ir::ValueId value, int64_t position, const ir::Op& user) const;
  void findOverflows(ir::OpId id, DType written);
  void warnOfOverflow(const ir::Op& op, const Lanes& lanes);
  bool staysUnderMask(const ir::Op& load) const;
  void findUnsetLanes(ir::OpId load);
  void warnOfUnsetLanes(const ir::Op& op, const Lanes& lanes);
  void warnOfLeavingView(const ir::Op& op, const Lanes& lanes);

  Races races_;
  /// The parameters through which something is stored, and whether anything is through a pointer from anywhere.
  std::set<int> written_;
  bool writesAnywhere_ = false;
  /// The loads whose masked-off lanes are worth following.
  std::set<ir::OpId> loadsToFollow_;
  Trail quotients_{fn_, tiles_};
  Trail overflows_{fn_, tiles_};
  Trail unset_{fn_, tiles_, Trail::Reach::WholeTiles};
  /// For each parameter, unless it fills its storage.
  std::vector<std::optional<View>> views_;
  std::set<ir::OpId> warnedOf_;
  std::set<const ir::Op*> warnedOfView_;
};

}  // namespace despina::eval

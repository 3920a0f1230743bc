#pragma once

#include <optional>

#include "eval/evaluator.h"

namespace despina::eval {

/// Refuses an access outside the storage of the argument that its pointer came from ("out-of-bounds"), and a write to a
/// storage that is read-only ("read-only-memory"), before either touches memory.
class BoundedEvaluator : public Evaluator {
 public:
  BoundedEvaluator(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options);

 protected:
  void beforeAccess(const ir::Op& op, const Lanes& lanes) override;

  /// The parameters that a pointer may come from. None, if it may come from anywhere.
  const std::vector<int>& originsOf(ir::ValueId pointer);
  /// One of those whose storage holds the element. For a pointer from anywhere, any parameter will do.
  std::optional<int> ownerOf(const ir::Op& access, uint64_t address);
  /// "lane (2) of program (1, 0, 0) writes Out[10]"
  std::string describeDeed(const ir::Op& access, const Lane& lane, std::optional<int> parameter) const;
  [[noreturn]] void fail(const ir::Op& op, std::string name, std::string message) const;

  std::span<const uint64_t> arguments_;

 private:
  void checkLane(const ir::Op& op, const Lane& lane);
  [[noreturn]] void refuseStray(const ir::Op& op, const Lane& lane);

  IdMap<ir::ValueId, std::optional<std::vector<int>>> origins_;
  std::vector<int> allKnown_;
};

}  // namespace despina::eval

#pragma once

#include <map>
#include <optional>

#include "analysis/structure.h"
#include "eval/eval.h"
#include "eval/memory.h"
#include "eval/races.h"
#include "ir/messages.h"

namespace despina::eval {

/// Watches the evaluator, and throws Error at a kernel's first mistake, before that has any effect on memory.
class Checker {
 public:
  Checker(const ir::Function& fn, std::span<const uint64_t> arguments, std::span<const Storage> storages,
          const Tiles& tiles);

  void beginProgram(const ir::ProgramId& program);
  void beforeAccess(const ir::Op& op, const std::vector<Lane>& lanes);
  void beforeOp(const ir::Op& op);
  void afterOp(ir::OpId id);

 private:
  /// The parameters that a pointer may come from. None, if it may come from anywhere.
  const std::vector<int>& originsOf(ir::ValueId pointer);
  void checkBounds(const ir::Op& op, const std::vector<Lane>& lanes);
  void checkRaces(const ir::Op& op, const std::vector<Lane>& lanes);
  void checkHint(const ir::Op& op) const;
  void followQuotients(ir::OpId id);
  void refuseQuotient(ir::ValueId value, int64_t position, const ir::Op& user) const;

  std::string describeElement(const ir::Op& op, int parameter, uint64_t address) const;
  std::string describeLane(const ir::Shape& shape, int64_t position) const;
  [[noreturn]] void fail(const ir::Op& op, std::string name, std::string message) const;

  const ir::Function& fn_;
  const analysis::Structure structure_;
  std::span<const uint64_t> arguments_;
  std::span<const Storage> storages_;
  const Tiles& tiles_;
  ir::ProgramId program_{};
  std::map<ir::ValueId, std::vector<int>> origins_;
  Races races_;
  /// Dividing by zero is harmless in a lane that is masked off later, so such quotients are followed to their use. Each
  /// element is 0, or one more than the id of the division that it depends on. A tile with none is empty.
  Tiles spoilt_;
};

}  // namespace despina::eval

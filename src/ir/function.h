#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/facts.h"
#include "ir/op.h"
#include "ir/type.h"
#include "support/id_map.h"
#include "support/source.h"

namespace despina::ir {

/// A straight run of operations that ends in a `yield`. It sees the values of the blocks around it.
struct Block {
  Values arguments;
  std::vector<OpId> ops;
};

/// Where an operation came from. Helpers are inlined, so `caller` leads back through the calls to the kernel.
struct Location {
  std::shared_ptr<const SourceFile> file;
  SourceRange range;
  LocationId caller = kNowhere;
};

/// A scalar that the launch supplies. It travels as 64 bits: its bit pattern, zero-extended.
struct Parameter {
  std::string name;
  Facts facts;
};

/// One kernel. It owns its operations, values and blocks; everyone else holds ids. References stay valid as it grows,
/// and an operation that no block lists is simply gone. A copy keeps all ids.
class Function {
 public:
  explicit Function(std::string name = {});

  std::string name;
  /// In step with the arguments of `body()`.
  std::vector<Parameter> parameters;
  /// Whether a float multiplication and the addition that uses it may round once.
  bool allowsContraction = true;

  static constexpr BlockId body() { return BlockId{0}; }

  Op& op(OpId id) { return ops_[id]; }
  const Op& op(OpId id) const { return ops_[id]; }
  Block& block(BlockId id) { return blocks_[id]; }
  const Block& block(BlockId id) const { return blocks_[id]; }
  const Location& location(LocationId id) const { return locations_[id]; }

  const Type& type(ValueId value) const { return values_[value].type; }
  DType dtype(ValueId value) const { return type(value).dtype; }
  const Shape& shape(ValueId value) const { return type(value).shape; }
  void setType(ValueId value, Type type) { values_[value].type = std::move(type); }

  /// The operation that gives `value`; kNoOp, or null, for a block's argument.
  OpId definerId(ValueId value) const { return values_[value].definer; }
  const Op* definer(ValueId value) const;
  /// The operation that gives `value`, if it is of that kind.
  const Op* definer(ValueId value, OpKind kind) const;
  /// The bit pattern of every element, if `value` is a constant.
  std::optional<uint64_t> constantBits(ValueId value) const;
  /// The same for an integer constant, extended by its signedness.
  std::optional<int64_t> constantInteger(ValueId value) const;
  /// The position of `value` among the parameters, if it is one.
  std::optional<int> parameterIndex(ValueId value) const;

  /// The operands of the block's `yield`.
  Values& yielded(BlockId id) { return op(block(id).ops.back()).operands; }
  const Values& yielded(BlockId id) const { return op(block(id).ops.back()).operands; }

  ValueId addParameter(std::string parameterName, DType dtype);
  BlockId addBlock() { return blocks_.add({}); }
  ValueId addArgument(BlockId id, Type type);
  /// Makes an operation that no block lists yet. Builder is the usual way. With no attributes, it gets the defaults.
  OpId addOp(Op op);
  ValueId addResult(OpId id, Type type);
  LocationId addLocation(Location location) { return locations_.add(std::move(location)); }

  size_t valueCount() const { return values_.size(); }

  /// Visits the operations of a block and of all regions within it, each before its regions.
  void walk(BlockId id, const std::function<void(OpId)>& visit) const;

  /// True unless the operation, with its regions, only computes its results from its operands.
  bool hasEffects(OpId id) const;
  /// True if the operation, with its regions, must run even when its results are unused.
  bool mustRun(OpId id) const;

  /// A diagnostic that points at `where`, with a note for each call that led there.
  Diagnostic diagnose(LocationId where, std::string diagnosticName, std::string message) const;

 private:
  struct Value {
    Type type;
    OpId definer = kNoOp;
  };

  IdMap<OpId, Op> ops_;
  IdMap<ValueId, Value> values_;
  IdMap<BlockId, Block> blocks_;
  IdMap<LocationId, Location> locations_;
};

}  // namespace despina::ir

#pragma once

#include <climits>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "gpu/thread/instruction.h"

namespace despina::gpu {

/// The body of one kernel, as it is being written.
///
/// Code is a stack of open scopes, one for each loop or branch we are inside. A pure computation is looked up in them
/// before it is emitted, and can be put at the end of an outer scope, which is just before the construct that is open
/// there. So lowering may ask for what it needs where it needs it, and what nothing uses is dropped at the end.
class Code {
 public:
  Code() : scopes_(1) {}

  /// Where in the source the next instructions come from, wherever they end up.
  ir::LocationId location = ir::kNowhere;

  // ---- Registers

  Operand fresh(Kind kind);
  /// A register that changes as the program runs. Computations on it are never merged.
  Operand variable(Operand initial);
  void assign(Operand target, Operand source, Operand condition = truth(true));
  /// Declares that an instruction has changed these registers in place.
  void clobber(std::span<const Operand> registers);
  Operand inRegister(Operand operand);
  Operands inRegisters(std::span<const Operand> operands);
  /// The operand's present value, in a register of its own.
  Operand copy(Operand operand) { return compute(operand.kind, inst::Move{}, {operand}); }

  // ---- Instructions

  /// A pure instruction with one result.
  Operand compute(Kind kind, Operation operation, Operands inputs = {});
  /// The same for arithmetic whose result has its operands' kind, and rounds to nearest.
  Operand apply(Alu alu, DType type, Operands inputs);
  Operand compare(Relation relation, DType type, Operand a, Operand b);
  /// Any instruction, at the end of the current scope.
  void append(Instruction instruction);

  /// Where a register's bits came from, if it is a part of another: lets packing undo unpacking.
  struct Origin {
    Operand whole;
    int part = 0;
    int partCount = 0;
  };
  Origin& origin(Operand reg) { return registers_[reg.value].origin; }

  // ---- Integers and predicates. These fold constants; integers are signed and of their first operand's kind.

  Operand add(Operand a, Operand b);
  Operand sub(Operand a, Operand b);
  Operand mul(Operand a, Operand b);
  Operand min(Operand a, Operand b);
  Operand max(Operand a, Operand b);
  Operand bitAnd(Operand a, Operand b);
  Operand bitOr(Operand a, Operand b);
  Operand bitXor(Operand a, Operand b);
  /// Left for a positive count; right, filling with zeros, for a negative one.
  Operand shift(Operand a, int count);
  Operand less(Operand a, Operand b);
  Operand equal(Operand a, Operand b);
  Operand invert(Operand condition) { return bitXor(condition, truth(true)); }
  Operand select(Operand condition, Operand ifTrue, Operand ifFalse);
  Operand widen(Operand a, bool isSigned = true);
  Operand narrow(Operand a);
  /// Truncates, or extends with zeros. It folds nothing.
  Operand resize(Kind kind, Operand a) { return compute(kind, inst::Resize{}, {a}); }

  // ---- Control

  int label() { return labelCount_++; }
  void place(int label) { append({inst::Label{label}}); }
  /// `isUniform` promises that the whole warp goes the same way.
  void jump(int label, Operand condition = truth(true), bool isUniform = true);

  using Body = std::function<void()>;
  /// Writes `body` in a scope of its own.
  void nest(const Body& body, bool isLoop = false);
  void when(Operand condition, const Body& body, bool isUniform = true);
  /// The same for a body that seldom runs, and may be placed out of the way.
  void rarely(Operand condition, const Body& body, bool isUniform = true);
  /// Runs `body` again for as long as the condition that it returns is true.
  void repeat(const std::function<Operand()>& body, bool isUniform = true);

  struct ScopeId {
    int depth;
    int number;
  };

  int depth() const { return depth_; }
  ScopeId scope() const { return {depth_, scopes_[depth_].number}; }
  /// Whether what was computed in that scope can be used here.
  bool isOpen(ScopeId id) const { return id.depth <= depth_ && scopes_[id.depth].number == id.number; }
  /// Writes `body` at the end of the open scope at `depth`. It may use only what is known there.
  void hoist(int depth, const Body& body);
  /// Within `body`, a pure instruction goes before the innermost loop, if its operands are there.
  void floatOut(const Body& body);
  /// Declares that the operand keeps its value for the rest of the current scope.
  void markSteady(Operand operand);
  /// The outermost open scope known to have the operand's present value.
  int depthOf(Operand operand) const;

  size_t registerCount() const { return registers_.size(); }
  /// The live instructions.
  std::vector<Instruction> finish();

 private:
  static constexpr int kInnermost = INT_MAX;

  struct Register {
    Kind kind;
    bool isVariable = false;
    uint32_t version = 0;
    int depth = kInnermost;
    Origin origin;
    /// The 32-bit register that this one is the sign extension of.
    std::optional<Operand> extended;
    /// The operands that this one is the XOR of.
    std::optional<std::pair<Operand, Operand>> xorTerms;
  };

  /// A pure instruction, and how often its inputs had been clobbered.
  struct Expression {
    Operation operation;
    Kind kind;
    Operands inputs;
    uint32_t versions;

    bool operator==(const Expression&) const = default;
  };

  struct ExpressionHash {
    size_t operator()(const Expression& expression) const;
  };

  struct Scope {
    int number = 0;
    bool isLoop = false;
    std::vector<Instruction> instructions;
    std::unordered_map<Expression, Operand, ExpressionHash> computed;
  };

  Operand integer(Alu alu, bool isSigned, Operand a, Operand b);
  void branchAround(Operand condition, const Body& body, inst::Jump skip);
  /// The same number in 32 bits, if the 64-bit operand is known to fit.
  std::optional<Operand> asNarrow(Operand a) const;
  /// `x`, if `whole` is known to be `x ^ term`. That is how a sorting network finds each key's partner.
  std::optional<Operand> withoutTerm(Operand whole, Operand term) const;
  bool isWrittenOnce(Operand a) const;

  std::vector<Register> registers_;
  std::vector<Scope> scopes_;
  int depth_ = 0;
  int floatDepth_ = kInnermost;
  int labelCount_ = 0;
  int scopeCount_ = 0;
};

}  // namespace despina::gpu

#pragma once

#include <climits>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "gpu/ptx/operand.h"

namespace despina::gpu {

/// The body of one PTX function, as it is being written.
///
/// Code is a stack of open scopes, one for each loop or branch we are inside. A pure computation is looked up in them
/// before it is emitted, and can be put at the end of an outer scope, which is just before the construct that is open
/// there. So lowering may ask for what it needs where it needs it, and what nothing uses is dropped at the end.
class Code {
 public:
  Code() : scopes_(1) {}

  /// Says which line of the source the next instructions come from, wherever they end up. It must outlive `finish`.
  std::string_view lineDirective;

  // ---- Registers

  Operand fresh(Kind kind);
  /// A register that changes as the program runs. Computations on it are never merged.
  Operand variable(Operand initial);
  void assign(Operand target, Operand source, Operand condition = truth(true));
  /// Declares that an instruction has changed these registers in place.
  void clobber(std::span<const Operand> registers);
  Operand inRegister(Operand operand);

  // ---- Instructions

  /// A pure instruction `opcode result, operands...`.
  Operand compute(Kind kind, std::string_view opcode, std::initializer_list<Operand> operands);
  /// The same for one that reads what never changes: a special register, a parameter or a symbol's address.
  Operand read(Kind kind, std::string_view opcode, std::string_view source);
  /// An instruction that is dropped if none of `results` is used.
  void define(Operands results, std::string text);
  /// An instruction that always stays.
  template <typename... Args>
  void emit(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
    define({}, despina::format(pattern, arguments...));
  }
  /// A line that is no instruction, such as a label or a brace.
  void verbatim(std::string text);

  /// "@%p " to put before an instruction, or nothing if the condition is plainly true.
  std::string guard(Operand condition);
  /// "{%r1, %r2}"
  std::string vector(std::span<const Operand> operands);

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

  // ---- Control

  std::string label() { return format("$L{}", labelCount_++); }
  void place(const std::string& label) { verbatim(label + ":"); }
  /// `isUniform` promises that the whole warp goes the same way.
  void jump(const std::string& label, Operand condition = truth(true), bool isUniform = true);

  using Body = std::function<void()>;
  /// Writes `body` in a scope of its own.
  void nest(const Body& body, bool isLoop = false);
  void when(Operand condition, const Body& body, bool isUniform = true);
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

  /// The register declarations and the live instructions.
  std::string finish();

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
  };

  struct Instruction {
    std::string text;
    Operands results;
    std::string_view lineDirective;
  };

  struct Scope {
    int number = 0;
    bool isLoop = false;
    std::vector<Instruction> instructions;
    std::unordered_map<std::string, Operand> computed;
  };

  /// The result that an open scope has under `key`, or else a new one, made no further in than `depth`.
  Operand findOrDefine(Kind kind, std::string_view opcode, const std::string& inputs, int depth, std::string key);
  Operand integer(std::string_view operation, char type, Operand a, Operand b);
  /// The same number in 32 bits, if the 64-bit operand is known to fit.
  std::optional<Operand> asNarrow(Operand a) const;
  std::vector<bool> findLive() const;

  std::vector<Register> registers_;
  std::vector<Scope> scopes_;
  int depth_ = 0;
  int floatDepth_ = kInnermost;
  int labelCount_ = 0;
  int scopeCount_ = 0;
};

}  // namespace despina::gpu

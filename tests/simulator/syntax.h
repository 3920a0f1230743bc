#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace sim {

enum class Space : uint8_t { Generic, Global, Shared, Param, Local };

/// The system keeps the first kilobyte of a block's shared memory.
inline constexpr uint32_t kSharedStart = 1024;

struct Operand {
  enum class Form : uint8_t { Name, Integer, Real, Address, List };

  Form form = Form::Name;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0;  ///< an integer, a float's bits, or the offset added to a name
  double real = 0;
  std::vector<Operand> items;  ///< of `[...]`, `{...}`, `(...)` or `a|b`
};

struct Symbol {
  enum class Role : uint8_t { Register, Label, Variable, DynamicShared };

  Role role = Role::Register;
  uint64_t value = 0;  ///< the register's slot, the label's statement or the variable's address
  Space space = Space::Generic;
  uint32_t size = 0;  ///< in bytes; 0 for a predicate
};

/// The names declared between two braces.
struct Scope {
  Scope* parent = nullptr;
  std::unordered_map<std::string_view, Symbol> symbols;
  std::unordered_map<std::string_view, Symbol> registerRanges;  ///< `%r<9>`, by prefix; the value is the count
};

struct Function;

struct Statement {
  int line = 0;
  Scope* scope = nullptr;
  const Function* function = nullptr;
  Operand guard;            ///< has no name when there is none
  std::string_view opcode;  ///< with its modifiers
  std::vector<Operand> operands;
};

/// Recursion is not supported, so each function has its own fixed registers and local memory.
struct Function {
  bool isKernel = false;
  uint32_t entry = 0;
  uint32_t returnAddress = 0;  ///< a register slot
  std::vector<Symbol> parameters;
  std::vector<Symbol> results;
  uint32_t parameterBytes = 0;
  uint32_t requiredThreads = 0;
  uint32_t maxThreads = 1024;
  uint32_t maxRegisters = 0;

  /// The most that the assembler could give each thread.
  uint32_t registersPerThread() const {
    const uint32_t fitting = 65536 / maxThreads / 8 * 8;
    return maxRegisters != 0 && maxRegisters < fitting ? maxRegisters : std::min(fitting, 255U);
  }
};

/// A parsed PTX module. Its names point into `text`.
struct Syntax {
  std::string text;
  int target = 0;                 ///< 80 for sm_80
  bool isTargetSpecific = false;  ///< as sm_90a is
  std::vector<Statement> statements;
  std::deque<Scope> scopes;
  std::unordered_map<std::string_view, Function> functions;
  std::deque<std::vector<std::byte>> globals;
  std::unordered_map<std::string_view, Symbol> globalsByName;
  uint32_t registerCount = 0;
  uint32_t localBytes = 0;
  uint32_t dynamicSharedStart = kSharedStart;

  /// "line 12: " and that line's text.
  std::string quote(int line) const;
};

/// Fills in everything from `syntax.text`.
void parse(Syntax& syntax);

}  // namespace sim

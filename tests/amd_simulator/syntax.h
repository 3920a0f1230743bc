#pragma once

// An instruction as LLVM prints it, taken apart.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats.h"

namespace amdsim {

struct Descriptor;

// Scalar registers, numbered as in the encoding.
inline constexpr int kVcc = 106, kM0 = 124, kExec = 126, kScalarRegisters = 128;
// Flat addresses with these upper halves reach LDS and scratch.
inline constexpr u64 kSharedAperture = u64{1} << 56, kPrivateAperture = u64{2} << 56;

struct Operand {
  enum class Kind : uint8_t { Off, Vector, Scalar, Scc, InlineInteger, InlineFloat, Literal };

  Kind kind = Kind::Off;
  bool negates = false;
  bool takesAbsolute = false;
  bool extendsSign = false;
  uint16_t first = 0;  ///< AGPRs are numbered on from the VGPRs
  uint16_t count = 0;
  i64 integer = 0;
  double real = 0;

  bool isVector() const { return kind == Kind::Vector; }
  bool isOff() const { return kind == Kind::Off; }
  /// What a constant means depends on the type that is read.
  u64 constantBits(Format format) const;
};

inline constexpr Operand kVccOperand{.kind = Operand::Kind::Scalar, .first = kVcc, .count = 2};

class Syntax {
 public:
  /// Faults on a register that the descriptor does not allocate.
  Syntax(std::string_view text, const Descriptor& descriptor);

  bool has(const std::string& name) const { return modifiers_.contains(name); }
  // Each of these takes a modifier. One that is never taken is unknown.
  std::optional<std::string> take(const std::string& name);
  bool takeFlag(const std::string& name) { return take(name).has_value(); }
  i64 takeNumber(const std::string& name, i64 otherwise = 0);
  /// A list such as `op_sel:[1,0]`, packed from the lowest bit with `width` bits each.
  u32 takeList(const std::string& name, u32 otherwise = 0, int width = 1);
  /// For opcodes that read their fields from `word`.
  void takeAll() { modifiers_.clear(); }
  void requireAllTaken() const;

  std::string mnemonic;  ///< without `_e32`, `_e64`, `_sdwa` or `_dpp`
  std::string encoding;  ///< that suffix, which an opcode with only one encoding lacks
  std::vector<Operand> operands;
  u32 word = 0;  ///< the first of the machine code
  u64 nextAddress = 0;
  size_t loadedOperands = 0;  ///< set by a load: 1 if its first operand is written later, by the memory system

 private:
  std::map<std::string, std::string> modifiers_;
};

}  // namespace amdsim

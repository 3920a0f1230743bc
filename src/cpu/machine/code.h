#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/machine/target.h"

namespace despina::cpu {

/// LLVM's element types.
enum class Kind : uint8_t { I1, I8, I16, I32, I64, I128, F16, BF16, F32, F64, Pointer };

int bitWidth(Kind kind);
Kind integerKind(int bits);
constexpr bool isFloat(Kind kind) { return kind >= Kind::F16 && kind <= Kind::F64; }

/// An LLVM value: a scalar, or a vector of several lanes.
struct Reg {
  Reg(int64_t value = 0);  // NOLINT(google-explicit-constructor): an i64, so that index arithmetic reads plainly
  Reg(Kind kind, int lanes, std::string name) : kind(kind), lanes(lanes), name(std::move(name)) {}

  static Reg integer(Kind kind, int64_t value);
  static Reg real(Kind kind, double value);
  static Reg boolean(bool value) { return integer(Kind::I1, value ? 1 : 0); }
  static Reg zero(Kind kind, int lanes = 1) { return {kind, lanes, "zeroinitializer"}; }
  /// The vector 0, 1, 2, ...
  static Reg laneNumbers(Kind kind, int lanes);

  bool is(int64_t value) const { return known == value; }
  /// "<16 x float>", and that followed by the name.
  std::string type() const;
  std::string typed() const { return type() + " " + name; }

  Kind kind;
  int lanes = 1;
  std::string name;
  std::optional<int64_t> known;  ///< every lane's value, for an integer constant
};

using Regs = std::vector<Reg>;

/// A stack slot, which LLVM turns into registers.
struct Variable {
  Reg slot;
  Kind kind{};
  int lanes = 1;
};

/// The text of an LLVM module.
class Module {
 public:
  explicit Module(const Target& target) : target(target) {}

  const Target& target;

  void declare(std::string declaration) { declarations_.insert(std::move(declaration)); }
  /// True the first time it is given a name.
  bool claim(const std::string& function) { return functions_.insert(function).second; }
  void define(const std::string& definition) { definitions_ += definition; }
  std::string text() const;

 private:
  std::set<std::string> declarations_;
  std::set<std::string> functions_;
  std::string definitions_;
};

/// Writes one LLVM function, in structured control flow. Where operands differ, scalars are spread over the lanes and
/// an integer constant takes the other operand's type. Index arithmetic on constants is folded, so that callers can see
/// which tests and loops they need not write.
class Code {
 public:
  explicit Code(Module& module);

  Module& module;

  Reg parameter(Kind kind, std::string_view attributes = "");
  /// Adds the function, which returns nothing, to the module.
  void finish(std::string_view name, bool isExported);

  // ---- Any instruction

  Reg emit(Kind kind, int lanes, std::string_view instruction);
  void emit(std::string_view instruction);
  /// A name to use now and `define` later, in a block that comes earlier.
  Reg reserve(Kind kind) { return {kind, 1, freshName()}; }
  void define(const Reg& reserved, const Reg& value);

  // ---- Arithmetic

  Reg binary(std::string_view instruction, Reg a, Reg b);
  /// `test` is "icmp slt", "fcmp oeq" or the like.
  Reg compare(std::string_view test, Reg a, Reg b);
  Reg select(const Reg& condition, Reg a, Reg b);
  /// Gives `value` back if it is of that kind already.
  Reg convert(std::string_view instruction, const Reg& value, Kind kind);
  Reg bitcast(const Reg& value, Kind kind);
  Reg resize(const Reg& value, Kind kind, bool isSigned);
  /// An intrinsic whose operands and result have one type: "sqrt", "smin".
  Reg intrinsic(std::string_view name, Regs operands);
  Reg call(std::string_view function, Kind kind, int lanes, const Regs& arguments);
  void call(std::string_view function, const Regs& arguments);

  Reg add(const Reg& a, const Reg& b);
  Reg subtract(const Reg& a, const Reg& b);
  Reg multiply(const Reg& a, const Reg& b);
  Reg min(const Reg& a, const Reg& b);
  Reg max(const Reg& a, const Reg& b);
  Reg clamp(const Reg& value, const Reg& low, const Reg& high) { return max(min(value, high), low); }
  /// To a multiple of a power of two.
  Reg roundDown(const Reg& value, int64_t unit);
  Reg roundUp(const Reg& value, int64_t unit) { return roundDown(add(value, unit - 1), unit); }
  Reg less(const Reg& a, const Reg& b);
  Reg atMost(const Reg& a, const Reg& b);
  Reg equal(const Reg& a, const Reg& b) { return compare("icmp eq", a, b); }
  Reg both(const Reg& a, const Reg& b);
  Reg negation(const Reg& condition);

  // ---- Lanes

  Reg spread(const Reg& value, int lanes);
  /// Lane i of the result is lane `pick(i)` of `a` and `b` end to end.
  Reg shuffle(const Reg& a, const Reg& b, int lanes, const std::function<int(int)>& pick);
  Reg slice(const Reg& value, int first, int lanes);
  /// Of equal parts, whose number is a power of two.
  Reg concatenate(Regs parts);
  Reg any(const Reg& conditions);

  // ---- Memory. One pointer reaches consecutive elements; a vector of pointers gathers or scatters.

  Reg advance(const Reg& pointer, const Reg& count, int64_t bytesEach = 1);
  Reg load(Kind kind, int lanes, const Reg& pointer);
  void store(const Reg& value, const Reg& pointer);
  /// These take vectors only.
  Reg loadWhere(const Reg& mask, const Reg& pointer, const Reg& other);
  void storeWhere(const Reg& mask, const Reg& value, const Reg& pointer);
  /// The pointer is aligned to a cache line. Other threads may see the value late, until the next full fence.
  void storeBypassingCaches(const Reg& value, const Reg& pointer);
  /// Asks for the line to be brought into the second-level cache.
  void prefetch(const Reg& pointer);

  Reg stackSpace(int bytes);
  Variable variable(const Reg& initial);
  Reg get(const Variable& variable) { return load(variable.kind, variable.lanes, variable.slot); }
  void set(const Variable& variable, const Reg& value) { store(spread(value, variable.lanes), variable.slot); }

  // ---- Control

  using Body = std::function<void()>;
  void when(const Reg& condition, const Body& then, const Body& otherwise = {});
  void repeatWhile(const std::function<Reg()>& condition, const Body& body);
  /// For i = begin, begin + step, ... while i < end. Gives the first i for which the body did not run.
  Reg loop(const Reg& begin, const Reg& end, int64_t step, const std::function<void(const Reg&)>& body);
  /// Returns from the function; for use inside `when`.
  void leave();

  /// Instructions can be added to the end of an earlier block, as long as they need no control flow.
  using BlockIndex = size_t;
  BlockIndex currentBlock() const { return current_; }
  void within(BlockIndex block, const Body& body);

 private:
  struct Block {
    std::string instructions;
    std::string exit = "ret void";
  };

  std::string freshName();
  void unify(Reg& a, Reg& b);
  std::string callText(std::string_view function, const std::string& resultType, const Regs& arguments);
  BlockIndex addBlock();
  void jump(BlockIndex to);
  void branch(const Reg& condition, BlockIndex ifTrue, BlockIndex ifFalse);

  std::vector<std::string> parameters_;
  std::string slots_;
  std::vector<Block> blocks_;
  BlockIndex current_ = 0;
  int nextName_ = 0;
};

}  // namespace despina::cpu

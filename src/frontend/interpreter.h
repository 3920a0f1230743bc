#pragma once

#include <array>
#include <deque>
#include <functional>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "frontend/counting.h"
#include "frontend/emitter.h"
#include "frontend/function.h"
#include "frontend/limits.h"
#include "frontend/portability/portability.h"
#include "frontend/variables.h"

namespace despina::frontend {

struct Arguments {
  Values positional;
  std::vector<std::pair<std::string, Value>> keywords;
};

/// How control leaves a statement. The numbers are what a run-time exit code holds.
enum class Exit : uint8_t { None, Continue, Break, Return };

/// What is known at one point of a function.
///
/// The IR's control flow is structured, so a `break`, `continue` or `return` under a run-time condition cannot jump.
/// Instead the state records the exits that may have been taken. While there is just one possibility that costs
/// nothing; with several, `code` tells them apart at run time, and later statements are guarded by it.
struct State {
  Variables variables;
  uint8_t exits = bit(Exit::None);
  Value code;
  /// What a `return` gave. Running off the end of a function gives nothing, so that, as in Triton, it goes with
  /// whatever other paths return: the value is then unspecified.
  std::optional<Value> result;

  static constexpr uint8_t bit(Exit exit) { return 1 << static_cast<int>(exit); }
  bool may(Exit exit) const { return (exits & bit(exit)) != 0; }
  bool must(Exit exit) const { return exits == bit(exit); }
  /// The run-time code, or the number of the only possible exit.
  Value exitCode() const;

  Value* find(std::string_view name);
  void set(std::string_view name, Value value);
};

/// Runs a kernel's syntax tree at compile time: what is known is computed, and the rest is emitted as IR. Calls are
/// inlined. Names resolve only when they are reached, so a branch that is not taken may hold anything that parses.
class Interpreter {
 public:
  Interpreter(ir::Function& fn, const Options& options) : emit(fn, options) {}

  Emitter emit;
  std::vector<Read> reads;
  std::vector<Breakpoint> breakpoints;
  int64_t stepsLeft = kMaxSteps;

  /// Those of the function that is being compiled.
  const Variables& variables() const { return frame_->state.variables; }

  /// Whether that function is the author's plain Python, where a list is not a tuple.
  bool isInPlainPython() const { return frame_->function.isPlain(); }

  /// Runs `work`, and gives any Error that it throws the place that was being compiled.
  void locatingErrors(const std::function<void()>& work);
  Value evaluateIn(const Function& scope, const syntax::Expr& expr);
  bool truthIn(const Function& scope, const syntax::Expr& expr);
  /// Runs an assignment or an expression statement outside any function, and gives what it assigns.
  Variables executeIn(const Function& scope, const syntax::Stmt& stmt);
  Value binary(syntax::Operator op, const Value& left, const Value& right);
  /// What `tl.constexpr` makes of a value, as an annotation or when it is called.
  Value asConstexpr(const Value& value);
  void step(int64_t cost = 1);

  // ---- objects.cpp

  /// Python's `bool` of a compile-time value.
  bool truth(const Value& value);
  /// An operation, as Host::apply names it, that an object among the operands defines for itself; otherwise nothing.
  std::optional<Value> applyToObjects(std::string_view operation, const Values& operands);
  /// Has that host perform an operation. Nothing if it declines, or if an operand exists only inside the compiler.
  std::optional<Value> askHost(const Host& host, std::string_view operation, const Values& operands);

  // ---- calls.cpp

  /// The parsed form of a host's function, or null if it has no source.
  const Function* functionOf(const HostPointer& host);
  Value call(const Value& callee, Arguments arguments);
  Value callBuiltin(std::string_view name, Values arguments);
  Value inlineCall(const Function& function, Arguments arguments);
  Value runBody(const Function& function, Variables parameters);
  std::optional<Value> defaultOf(const Function& function, const syntax::Expr& parameter);

  // ---- names.cpp

  std::optional<Value> findAttribute(const Value& object, std::string_view name);
  Value attribute(const Value& object, std::string_view name);
  /// The items that a compile-time `for` would visit.
  Values itemsOf(const Value& iterable);
  /// Evaluates the prelude's constants and aliases; anything else stands for itself.
  Value resolve(const Value& value);

 private:
  using Expr = syntax::Expr;
  using Stmt = syntax::Stmt;

  struct Frame {
    const Function& function;
    ir::LocationId caller = ir::kNowhere;
    const Enclosure* outer = nullptr;
    State state;
    int loopDepth = 0;
    /// How many variables outlive an iteration of the innermost loop.
    size_t outliving = SIZE_MAX;
    /// Plain Python that is given no tensor: its loops run at compile time, as they would under Python.
    bool isStatic = false;
    bool returnsInBranch = false;
    bool isComprehension = false;
    int namedExpressions = 0;  ///< how many times a `:=` has been evaluated
    /// Made for the first function or comprehension inside.
    Enclosure* enclosure = nullptr;
    /// The variables whose lists nothing else can refer to.
    std::vector<std::string_view> ownLists;
    /// Kept only for `isStrict`.
    int runTimeLoops = 0;
    std::optional<Value> firstResult;
    std::vector<ir::ValueId> lastValuesOfCounters;
  };

  /// A scalar that a loop carries and that began as a literal, while it is not yet known what type the loop gives it.
  struct Provisional {
    Value literal;
    bool isConverted = false;
  };

  struct LoopMemory;

  /// The statements still to run, innermost suite last, and what running off their end means.
  struct Rest {
    std::vector<std::span<const Stmt* const>> suites;
    Exit atEnd = Exit::None;
  };

  /// Marks where the interpreter is, and enforces the limits on depth and length.
  class Visit {
   public:
    Visit(Interpreter& interpreter, SourceRange range);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    Interpreter& interpreter_;
    ir::LocationId outer_;
  };

  class Fork;
  class Loop;

  /// Whether the code that is being compiled must be Triton's too.
  bool isStrict() const { return emit.options.strict && frame_->function.isJit; }
  State& state() { return frame_->state; }
  Value inFrame(Frame& frame, const std::function<Value()>& work);
  [[noreturn]] void raise(const Poison& poison) const;
  [[noreturn]] static void unsupported(std::string_view what);

  // ---- expressions.cpp

  Value evaluate(const Expr& expr);
  Value evaluateByKind(const Expr& expr);
  Value evaluateOrNone(const Expr* expr) { return expr ? evaluate(*expr) : Value(); }
  Values evaluateAll(std::span<const Expr* const> exprs);
  Value operation(const Expr& expr);
  Value logical(syntax::Operator op, const Value& left, const std::function<Value()>& right);
  Value comparison(const Expr& expr, size_t link, const Value& left);
  Value collection(const Expr& expr, Values items);
  Value dictionary(const Values& pairs);
  Value formatted(const Expr& expr);
  Value comprehension(const Expr& expr);
  void comprehend(const Expr& expr, size_t clause, Values& results);
  const Enclosure* enclosure();
  Value closure(const Stmt* definition, const Expr* lambda);
  Value subscript(const Expr& expr);
  Value namedExpression(const Expr& expr);
  /// Evaluates an operand that Python might have skipped, where that cannot be known while compiling.
  Value evaluateEagerly(const std::function<Value()>& operand);

  // ---- brackets.cpp

  void noteMixedLogic(const Expr& expr, const Value& left, const Value& right);
  /// For an operand of a comparison, once it has been evaluated.
  void warnOfMissingBrackets(const Expr& operand, bool isBetweenComparisons);

  // ---- portability/flow.cpp

  /// `name` is the last word that the callee is written with.
  Value callStrictly(std::string_view name, const Value& callee, Arguments arguments);
  void returnStrictly(const Value& result, Rest rest);
  void noteLastValue(const Expr& counter);
  void warnOfLastValue(std::string_view name, const Value& value);

  // ---- names.cpp

  Value lookUp(std::string_view name);
  std::optional<Value> findGlobal(std::string_view name);
  std::optional<Value> read(const HostPointer& owner, std::string_view name, bool isAttribute);
  std::optional<Value> classAttribute(const Value& type, std::string_view name);
  std::optional<Value> instanceAttribute(const Value& object, const Value& type, std::string_view name);
  std::optional<Value> tensorAttribute(const Value& object, std::string_view name);

  std::optional<Value> constantAttribute(const Value& object, std::string_view name);

  // ---- objects.cpp

  std::optional<Value> binaryOnObjects(syntax::Operator op, const Value& left, const Value& right);
  /// Calls a special method that the class of the first operand has in writing.
  std::optional<Value> callSpecialMethod(std::string_view operation, const Values& operands);
  /// Takes in an answer of the host's, and keeps its guard unless one for the same question is kept already.
  Value accept(Host::Answer answer, std::vector<Constant> question);

  // ---- calls.cpp

  Value callExpression(const Expr& expr);
  Value callHost(const HostPointer& host, Arguments arguments);
  Variables bind(const Function& function, Arguments arguments);
  Value construct(const Value& type, std::vector<std::string> fields, Arguments arguments);

  // ---- statements.cpp

  void run(const syntax::Suite& suite, Exit atEnd = Exit::None) { run(Rest{{suite}, atEnd}); }
  void run(Rest rest);
  void execute(const Stmt& stmt, Rest& rest);
  void assignment(const Stmt& stmt);
  void assign(const Expr& target, const Value& value);
  void assignField(const Expr& target, const Value& value);
  void assignElements(const Expr& target, const Value& value);
  Value asVariable(const Value& value);
  void trackLists(const Stmt& stmt, const Value& value);
  void functionDefinition(const Stmt& stmt);
  void expressionStatement(const Expr& expr);
  void assertStatement(const Stmt& stmt);
  void deleteStatement(const Expr& target);
  [[noreturn]] void raiseStatement(const Stmt& stmt);
  void leave(Exit exit, std::optional<Value> result = {});

  // ---- branches.cpp

  /// A compile-time bool, or an int1 tensor.
  Value condition(const Value& value);
  /// Whether a scalar that began as a literal can take another type with no change of value.
  bool adopts(const Tensor& scalar, const KernelType& type);
  std::optional<Value> literalOf(const Tensor& scalar) const;
  void ifStatement(const Stmt& stmt, Rest& rest);
  /// `test` comes from `condition`.
  void branch(const Value& test, const std::function<void()>& ifTrue, const std::function<void()>& ifFalse);
  /// Emits `work` for when no exit has been taken.
  void unlessLeft(const std::function<void()>& work);
  Value conditional(const Expr& expr);
  /// Control that left by `exit` goes on from here.
  void resume(Exit exit);

  // ---- loops.cpp

  void loopStatement(const Stmt& stmt);
  void buildLoop(const Stmt& stmt, const std::optional<Counting>& counting);
  void buildWhile(const Stmt& stmt, Names assigned, std::function<Value()> test, std::function<void()> iterate);
  void unroll(const Stmt& stmt, const Values& items);
  /// Runs a `while` for as long as its condition is known. False if iterations remain for run time.
  bool unrollWhile(const Stmt& stmt);
  void declareLoopVariable(const Expr& target, const Value& start, DType dtype);

  // ---- lanes.cpp

  void loopOverLanes(const Stmt& stmt, const std::optional<Counting>& counting);

  Frame* frame_ = nullptr;
  int depth_ = 0;
  const Expr* mixedLogic_ = nullptr;  ///< the latest operation on a mask and something else
  ir::LocationId failedAt_ = ir::kNowhere;
  /// By the identity of their hosts, which they keep alive.
  std::unordered_map<const void*, Function> functions_;
  std::deque<Enclosure> enclosures_;
  std::unordered_set<Constant, size_t (*)(const Constant&)> guardedQuestions_{0, hash};
  std::unordered_map<ir::ValueId, Provisional> provisional_;
  std::unordered_map<const Stmt*, Names> readOutsideLoops_;  ///< by function
  LoopMemory* loopMemory_ = nullptr;                         ///< of the innermost run-time loop
};

/// The value of an expression outside any kernel, or nothing if it exists only inside the compiler.
std::optional<Constant> evaluateConstant(const Function& scope, const syntax::Expr& expr);
/// `tile[index]`: adds axes, picks elements and slices.
Tensor indexTile(Emitter& emit, const Tensor& tile, const Value& index);
/// The tile after `tile[index] = value`.
Tensor replaceInTile(Emitter& emit, const Tensor& tile, const Value& index, const Value& value);
/// The attributes and predicates of a dtype.
std::optional<Value> typeAttribute(const KernelType& type, std::string_view name);
/// Whether a value is the entry of the prelude with that qualified name.
bool isBuiltin(const Value& value, std::string_view qualifiedName);

}  // namespace despina::frontend

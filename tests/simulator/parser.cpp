#include <algorithm>
#include <cctype>
#include <cstring>

#include "fault.h"
#include "lexer.h"
#include "numbers.h"
#include "syntax.h"

namespace sim {
namespace {

using Form = Operand::Form;
using Role = Symbol::Role;

uint32_t alignUp(uint32_t offset, uint32_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

/// What precedes the names in a declaration.
struct Storage {
  std::string_view space;
  uint32_t elementBytes = 0;
  uint32_t alignment = 1;
};

class Parser {
 public:
  explicit Parser(Syntax& syntax) : syntax_(syntax), lexer_(syntax.text), scope_(&syntax.scopes.emplace_back()) {}

  void parseModule() {
    try {
      while (!lexer_.peek().empty()) parseTopLevel();
    } catch (const Fault& fault) {
      throw Fault(fault.what() + ("\n  at " + syntax_.quote(lexer_.line())), Status::InvalidPtx);
    }
    syntax_.dynamicSharedStart = alignUp(syntax_.dynamicSharedStart, dynamicSharedAlignment_);
  }

 private:
  void parseTopLevel() {
    const std::string_view word = lexer_.peek();
    if (word == ".version" || word == ".address_size" || word == ".file") {
      lexer_.skipLine();
    } else if (lexer_.accept(".target")) {
      syntax_.target = std::max(syntax_.target, std::stoi(std::string(lexer_.peek().substr(3))));
      syntax_.isTargetSpecific |= lexer_.peek().ends_with('a');
      lexer_.skipLine();
    } else if (lexer_.accept(".section")) {
      while (!lexer_.peek().empty() && lexer_.take() != "}") continue;
    } else if (word == ".visible" || word == ".extern" || word == ".weak") {
      lexer_.take();
    } else if (word == ".entry" || word == ".func") {
      parseFunction();
    } else {
      parseDeclaration();
    }
  }

  void parseFunction() {
    Function function;
    function.isKernel = lexer_.take() == ".entry";
    function.returnAddress = syntax_.registerCount++;
    openScope();
    function.results = parseParameters(function);
    const std::string_view name = lexer_.take();
    function.parameters = parseParameters(function);
    while (lexer_.peek().starts_with('.')) parseTuning(function);
    if (!lexer_.accept(";")) {
      function.entry = syntax_.statements.size();
      function_ = &(syntax_.functions[name] = function);
      parseBlock();
      syntax_.statements.push_back({lexer_.line(), scope_, function_, {}, "ret"});
    }
    scope_ = scope_->parent;
  }

  std::vector<Symbol> parseParameters(Function& function) {
    std::vector<Symbol> parameters;
    if (!lexer_.accept("(")) return parameters;
    while (!lexer_.accept(")")) {
      parameters.push_back(parseName(parseStorage(), function.isKernel ? &function : nullptr));
      lexer_.accept(",");
    }
    return parameters;
  }

  void parseTuning(Function& function) {
    const std::string_view directive = lexer_.take();
    if (directive == ".noreturn" || directive == ".explicitcluster") return;
    uint32_t product = parseInteger();
    while (lexer_.accept(",")) product *= parseInteger();
    if (directive == ".reqntid") function.requiredThreads = product;
    if (directive == ".reqntid" || directive == ".maxntid") function.maxThreads = product;
    if (directive == ".maxnreg") function.maxRegisters = product;
  }

  void openScope() { scope_ = &syntax_.scopes.emplace_back(Scope{scope_}); }

  void parseBlock() {
    lexer_.expect("{");
    openScope();
    while (!lexer_.accept("}")) {
      const std::string_view word = lexer_.peek();
      if (word.empty()) fail("a brace is left open");
      if (word == "{") {
        parseBlock();
      } else if (word == ".loc" || word == ".pragma") {
        lexer_.skipLine();
      } else if (word.starts_with('.')) {
        parseDeclaration();
      } else if (!lexer_.accept(";")) {
        parseStatement();
      }
    }
    scope_ = scope_->parent;
  }

  /// Directives may be run together, as in `.reg.b32`.
  Storage parseStorage() {
    Storage storage;
    bool describesPointee = false;
    while (lexer_.peek().starts_with('.')) {
      for (std::string_view rest = lexer_.take(); !rest.empty();) {
        const std::string_view word = rest.substr(1, rest.find('.', 1) - 1);
        rest.remove_prefix(word.size() + 1);
        if (const auto type = parseType(word)) {
          storage.elementBytes = type->bytes();
        } else if (word == "align") {
          const uint32_t alignment = parseInteger();
          if (!describesPointee) storage.alignment = alignment;
        } else if (word == "ptr") {
          describesPointee = true;
        } else if (storage.space.empty()) {
          storage.space = word;
        } else if (!describesPointee) {
          fail("unknown directive .%s", std::string(word).c_str());
        }
      }
    }
    storage.alignment = std::max(storage.alignment, storage.elementBytes);
    return storage;
  }

  void parseDeclaration() {
    const Storage storage = parseStorage();
    parseName(storage, nullptr);
    while (lexer_.accept(",")) parseName(storage, nullptr);
    lexer_.expect(";");
  }

  Symbol parseName(const Storage& storage, Function* kernel) {
    const std::string_view name = lexer_.take();
    if (lexer_.accept("<")) {
      scope_->registerRanges[name] = {Role::Register, parseInteger(), Space::Generic, storage.elementBytes};
      lexer_.expect(">");
      return {};
    }
    uint32_t size = storage.elementBytes;
    if (lexer_.accept("[")) {
      size *= lexer_.peek() == "]" ? 0 : parseInteger();
      lexer_.expect("]");
    }
    const Symbol symbol = allocate(storage, size, kernel);
    if (symbol.space == Space::Global) syntax_.globalsByName[name] = symbol;
    return scope_->symbols[name] = symbol;
  }

  Symbol allocate(const Storage& storage, uint32_t size, Function* kernel) {
    const auto place = [&](uint32_t& top, Space space) {
      top = alignUp(top, storage.alignment) + size;
      return Symbol{Role::Variable, top - size, space, size};
    };
    if (storage.space == "reg") return {Role::Register, syntax_.registerCount++, Space::Generic, size};
    if (kernel != nullptr) return place(kernel->parameterBytes, Space::Param);
    if (storage.space == "param" || storage.space == "local") return place(syntax_.localBytes, Space::Local);
    if (storage.space == "global" || storage.space == "const") return allocateGlobal(storage, size);
    if (storage.space != "shared") fail("expected a declaration");
    if (size != 0) return place(syntax_.dynamicSharedStart, Space::Shared);
    dynamicSharedAlignment_ = std::max(dynamicSharedAlignment_, storage.alignment);
    return {Role::DynamicShared, 0, Space::Shared};
  }

  Symbol allocateGlobal(const Storage& storage, uint32_t size) {
    std::vector<Operand> values;
    if (lexer_.accept("=")) {
      const Operand initial = parseOperand();
      values = initial.form == Form::List ? initial.items : std::vector{initial};
    }
    size = std::max<uint32_t>(size, values.size() * storage.elementBytes);
    std::byte* bytes = syntax_.globals.emplace_back(size).data();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].form != Form::Integer) fail("unsupported initialiser");
      std::memcpy(bytes + (i * storage.elementBytes), &values[i].value, storage.elementBytes);
    }
    return {Role::Variable, reinterpret_cast<uint64_t>(bytes), Space::Global, size};
  }

  void parseStatement() {
    Statement statement{lexer_.line(), scope_, function_};
    if (lexer_.accept("@")) {
      statement.guard.negated = lexer_.accept("!");
      statement.guard.name = lexer_.take();
    }
    statement.opcode = lexer_.take();
    if (lexer_.accept(":")) {
      if (!scope_->symbols.emplace(statement.opcode, Symbol{Role::Label, syntax_.statements.size()}).second) {
        fail("label %s is defined twice", std::string(statement.opcode).c_str());
      }
      return;
    }
    statement.operands = parseOperands(";");
    syntax_.statements.push_back(statement);
    if (statement.opcode.starts_with("call")) {
      statement.opcode = "resume";  // fetches the results once the callee has returned
      syntax_.statements.push_back(statement);
    }
  }

  std::vector<Operand> parseOperands(std::string_view closer) {
    std::vector<Operand> operands;
    if (lexer_.accept(closer)) return operands;
    operands.push_back(parseOperand());
    while (lexer_.accept(",")) operands.push_back(parseOperand());
    lexer_.expect(closer);
    return operands;
  }

  Operand parseOperand() {
    if (lexer_.accept("[")) return {.form = Form::Address, .items = parseOperands("]")};
    if (lexer_.accept("{")) return {.form = Form::List, .items = parseOperands("}")};
    if (lexer_.accept("(")) return {.form = Form::List, .items = parseOperands(")")};
    Operand operand = parseAtom();
    if (lexer_.accept("|")) return {.form = Form::List, .items = {operand, parseAtom()}};
    while (lexer_.accept("+") || lexer_.peek() == "-") operand.value += parseInteger();
    return operand;
  }

  Operand parseAtom() {
    Operand operand;
    operand.negated = lexer_.accept("!");
    const bool negative = lexer_.accept("-");
    operand.name = lexer_.take();
    if (operand.name.empty() || std::isdigit(operand.name[0]) == 0) return operand;

    const std::string digits(operand.name);
    const int radixLetter = std::tolower(digits.c_str()[1]);
    operand.form = Form::Integer;
    if (digits[0] == '0' && (radixLetter == 'f' || radixLetter == 'd')) {
      operand.value = std::strtoull(digits.c_str() + 2, nullptr, 16);
      if (negative) operand.value ^= uint64_t{1} << (radixLetter == 'f' ? 31 : 63);
    } else if (digits.find('.') != std::string::npos) {
      operand.form = Form::Real;
      operand.real = (negative ? -1 : 1) * std::strtod(digits.c_str(), nullptr);
    } else {
      const bool binary = radixLetter == 'b';
      operand.value = std::strtoull(digits.c_str() + (binary ? 2 : 0), nullptr, binary ? 2 : 0);
      if (negative) operand.value = -operand.value;
    }
    return operand;
  }

  uint64_t parseInteger() {
    const Operand operand = parseAtom();
    if (operand.form != Form::Integer) fail("expected an integer, not '%s'", std::string(operand.name).c_str());
    return operand.value;
  }

  Syntax& syntax_;
  Lexer lexer_;
  Scope* scope_;
  const Function* function_ = nullptr;
  uint32_t dynamicSharedAlignment_ = 1;
};

}  // namespace

std::string Syntax::quote(int line) const {
  size_t begin = 0;
  for (int i = 1; i < line; ++i) begin = text.find('\n', begin) + 1;
  begin = std::min(text.find_first_not_of(" \t", begin), text.size());
  std::string shown = text.substr(begin, text.find('\n', begin) - begin);
  if (shown.size() > 240) shown = shown.substr(0, 120) + " ... " + shown.substr(shown.size() - 100);
  return printed("PTX line %d: %s", line, shown.c_str());
}

void parse(Syntax& syntax) { Parser(syntax).parseModule(); }

}  // namespace sim

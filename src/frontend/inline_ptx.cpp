#include "frontend/inline_ptx.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <map>

#include "frontend/prelude.h"

namespace despina::frontend {
namespace {

using syntax::Operator;
using Words = std::vector<std::string>;

[[noreturn]] void refuse(const Options& options, std::string_view what) {
  if (options.runsOn(Vendor::Amd)) {
    fail("unsupported", format("{} in this inline assembly is not supported on gfx{}", what, options.capability),
         "there, only PTX's usual arithmetic on registers is known; `tl.target_info.is_hip()` tells the targets apart");
  }
  fail("unsupported", format("{} in this inline PTX can only run on an NVIDIA GPU", what),
       "elsewhere, only the usual arithmetic on registers is known; `tl.target_info.is_cuda()` tells the two apart");
}

Words splitAt(std::string_view text, std::string_view separators) {
  Words words;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, at);
    words.emplace_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return words;
}

std::string withoutComments(std::string text) {
  for (size_t at = text.find('/'); at != std::string::npos; at = text.find('/', at + 1)) {
    const bool isBlock = text.compare(at, 2, "/*") == 0;
    if (!isBlock && text.compare(at, 2, "//") != 0) continue;
    const size_t end = text.find(isBlock ? "*/" : "\n", at + 2);
    text.replace(at, end == std::string::npos ? end : end - at + (isBlock ? 2 : 1), " ");
  }
  return text;
}

/// An instruction's type: `count` values of `dtype` in one register.
struct Type {
  DType dtype{};
  int count = 1;
};

std::optional<Type> parseType(std::string name) {
  const int count = name.ends_with("x2") ? 2 : 1;
  if (count == 2) name.resize(name.size() - 2);
  if (name == "pred") return Type{DType::I1};
  if (name == "e4m3" || name == "e5m2") return Type{name == "e4m3" ? DType::F8E4M3 : DType::F8E5M2, count};
  if (name.size() < 2) return std::nullopt;
  if (name != "bf16")
    name.replace(0, 1, name[0] == 'b' ? "u" : name[0] == 's' ? "i" : name[0] == 'f' ? "fp" : name.substr(0, 1));
  const std::optional<DType> dtype = parseDType(name);
  return dtype && *dtype != DType::Pointer ? std::optional(Type{*dtype, count}) : std::nullopt;
}

DType unsignedOf(int bits) {
  return bits == 1 ? DType::I1 : parseDType(format("u{}", std::clamp(bits, 8, 64))).value_or(DType::U32);
}

struct Instruction {
  std::string text;   ///< the opcode with all its suffixes
  std::string guard;  ///< a predicate, perhaps after `!`
  std::string name;
  Words modifiers;
  std::vector<Type> types;
  std::vector<Words> operands;  ///< each a register, a number, or the parts of a vector
};

std::vector<Words> parseOperands(std::string_view text, const Options& options) {
  constexpr std::string_view kGaps = ", \t\r\n";
  std::vector<Words> operands;
  while (!text.empty()) {
    const size_t open = std::min(text.find('{'), text.size());
    for (std::string& word : splitAt(text.substr(0, open), kGaps)) operands.push_back({std::move(word)});
    if (open == text.size()) break;
    const size_t close = std::min(text.find('}', open), text.size());
    operands.push_back(splitAt(text.substr(open + 1, close - open - 1), kGaps));
    if (operands.back().empty()) refuse(options, "an empty vector");
    text.remove_prefix(std::min(close + 1, text.size()));
  }
  return operands;
}

/// Nothing for a declaration or an empty statement. Scopes are ignored, as a register is written before it is read.
std::optional<Instruction> parseStatement(std::string_view text, const Options& options) {
  const auto takeWord = [&] {
    text.remove_prefix(std::min(text.find_first_not_of("{} \t\r\n"), text.size()));
    const std::string word(text.substr(0, text.find_first_of("{ \t\r\n")));
    text.remove_prefix(word.size());
    return word;
  };
  Instruction instruction{.text = takeWord()};
  if (instruction.text.starts_with('@')) instruction.guard = std::exchange(instruction.text, takeWord()).substr(1);
  if (instruction.text.empty() || instruction.text.starts_with(".reg")) return std::nullopt;
  for (std::string& part : splitAt(instruction.text, ".")) {
    if (instruction.name.empty()) {
      instruction.name = std::move(part);
    } else if (const std::optional<Type> type = parseType(part)) {
      instruction.types.push_back(*type);
    } else {
      instruction.modifiers.push_back(std::move(part));
    }
  }
  instruction.operands = parseOperands(text, options);
  if (instruction.types.empty() || instruction.operands.size() < 2) refuse(options, format("`{}`", instruction.text));
  return instruction;
}

/// Runs instructions on tiles: each register holds one value for every pack of elements.
class Machine {
 public:
  explicit Machine(Interpreter& interpreter) : interpreter_(interpreter), emit_(interpreter.emit) {}

  /// The first part goes lowest.
  Tensor pack(std::span<const Value> parts) {
    const int width = bitWidth(lower(typeOf(parts.front())).dtype);
    const DType whole = unsignedOf(width * static_cast<int>(parts.size()));
    Tensor packed = emit_.cast(bitsOf(parts.front()), whole);
    for (int i = 1; i < std::ssize(parts); ++i) {
      packed = emit_.binary(Operator::BitOr, packed,
                            emit_.binary(Operator::ShiftLeft, emit_.cast(bitsOf(parts[i]), whole), i * width));
    }
    return packed;
  }

  /// The value of type `element` at a place in a register, counting from the lowest.
  Tensor read(const std::string& word, const KernelType& element, int place = 0) {
    const DType dtype = lower(element).dtype;
    if (word.starts_with('!')) return emit_.unary(Operator::Not, read(word.substr(1), element));
    const auto found = registers_.find(word);
    if (found == registers_.end()) return literal(word, element);
    const int shift = place * bitWidth(dtype);
    const Tensor shifted = shift == 0 ? found->second : emit_.binary(Operator::ShiftRight, found->second, shift);
    return emit_.bitcast(emit_.cast(shifted, unsignedOf(bitWidth(dtype))), element);
  }

  /// A signed value stays so, to be extended by its sign if it is read as something wider.
  void write(const std::string& name, const Tensor& value, const std::string& guard = {}) {
    Tensor bits = isInteger(value.dtype()) ? value : bitsOf(value);
    if (!guard.empty() && registers_.contains(name)) {
      bits = emit_.select(read(guard, scalarType(DType::I1)), bits, emit_.cast(registers_.at(name), bits.type));
    }
    registers_[name] = std::move(bits);
  }

  void execute(const Instruction& instruction) {
    const Words& target = instruction.operands.front();
    if (instruction.name == "mov") return move(instruction);
    const Type result = instruction.types.front();
    Values lanes;
    for (int lane = 0; lane < result.count; ++lane) lanes.push_back(compute(instruction, lane));
    write(target.front(), result.count == 1 ? emit_.tensor(lanes.front()) : pack(lanes), instruction.guard);
  }

 private:
  Tensor bitsOf(const Value& value) {
    return emit_.bitcast(value, scalarType(unsignedOf(bitWidth(lower(typeOf(value)).dtype))));
  }

  Tensor literal(std::string word, const KernelType& element) {
    const int letter = word.size() > 2 && word[0] == '0' ? std::tolower(word[1]) : 0;
    if (word.ends_with('U')) word.pop_back();
    if (letter == 'f' || letter == 'd') {
      if (const std::optional<Integer> bits = Integer::parse("0x" + word.substr(2))) {
        const Tensor real = emit_.bitcast(emit_.cast(*bits, letter == 'f' ? DType::U32 : DType::U64),
                                          scalarType(letter == 'f' ? DType::F32 : DType::F64));
        return isFloat(element.scalar) ? emit_.cast(real, element) : emit_.bitcast(real, element);
      }
    }
    const bool isOctal = word.size() > 1 && word[0] == '0' && std::isdigit(word[1]) != 0;
    if (const std::optional<Integer> whole = Integer::parse(isOctal ? "0o" + word : word))
      return emit_.constant(*whole, element);
    char* end = nullptr;
    const double real = std::strtod(word.c_str(), &end);
    if (word.find('.') == std::string::npos || *end != '\0') refuse(emit_.options, format("the operand `{}`", word));
    return emit_.constant(real, element);
  }

  void move(const Instruction& instruction) {
    const Words& targets = instruction.operands[0];
    const Words& sources = instruction.operands[1];
    const Type type = instruction.types.front();
    const auto parts = static_cast<int>(std::max(targets.size(), sources.size()));
    const int width = bitWidth(type.dtype) * type.count / parts;
    if (parts > 1 && (width < 8 || std::min(targets.size(), sources.size()) > 1 ||
                      !std::has_single_bit(static_cast<unsigned>(parts))))
      refuse(emit_.options, "this vector");
    const KernelType part = scalarType(parts == 1 && type.count == 1 ? type.dtype : unsignedOf(width));
    Values values;
    for (int i = 0; i < parts; ++i)
      values.emplace_back(sources.size() > 1 ? read(sources[i], part) : read(sources[0], part, i));
    if (targets.size() < values.size()) values = {pack(values)};
    for (size_t i = 0; i < values.size(); ++i) write(targets[i], emit_.tensor(values[i]), instruction.guard);
  }

  /// The type in which an instruction reads a source, counted from 1.
  static DType sourceType(const Instruction& instruction, size_t index) {
    const std::string& name = instruction.name;
    if (name == "selp" && index == 3) return DType::I1;
    const bool isCount =
        ((name == "shl" || name == "shr" || name == "bfe") && index >= 2) || (name == "bfi" && index >= 3);
    return isCount ? DType::U32 : instruction.types.back().dtype;
  }

  Value compute(const Instruction& instruction, int lane) {
    const prelude::Entry* meaning = prelude::find("ptx", "_" + instruction.name);
    if (!meaning || instruction.operands.front().size() > 1) refuse(emit_.options, format("`{}`", instruction.text));
    Arguments arguments;
    const bool sourcesArePairs = instruction.types.back().count > 1;
    for (size_t i = 1; i < instruction.operands.size(); ++i) {
      // `cvt` makes a pair from two sources, the first of them for the upper half.
      if (instruction.types.front().count > 1 && !sourcesArePairs && i != 2 - lane) continue;
      arguments.positional.emplace_back(
          read(instruction.operands[i].front(), scalarType(sourceType(instruction, i)), sourcesArePairs ? lane : 0));
    }
    if (instruction.name == "cvt") arguments.positional.emplace_back(scalarType(instruction.types.front().dtype));
    const auto parameters = meaning->function().parameters();
    for (const std::string& modifier : instruction.modifiers) {
      if (modifier == "ftz") continue;
      const auto names = [&](const syntax::Expr* parameter) {
        return parameter->text == modifier && parameter->items[1];
      };
      if (std::none_of(parameters.begin(), parameters.end(), names))
        refuse(emit_.options, format("`{}`", instruction.text));
      arguments.keywords.emplace_back(modifier, true);
    }
    return interpreter_.call(meaning, std::move(arguments));
  }

  Interpreter& interpreter_;
  Emitter& emit_;
  std::map<std::string, Tensor> registers_;
};

/// How many elements of a pack share a register: narrow ones fill 32 bits.
int64_t sharing(const KernelType& type, int64_t pack) {
  const int bits = bitWidth(lower(type).dtype);
  return bits == 1 ? 1 : std::clamp<int64_t>(32 / bits, 1, pack);
}

}  // namespace

Values translatePtx(Interpreter& interpreter, std::string_view text, const std::vector<Tensor>& arguments,
                    const std::vector<KernelType>& results, int64_t pack) {
  Emitter& emit = interpreter.emit;
  const Shape shape = results.empty() ? Shape() : results.front().shape;
  const int64_t count = ir::elementCount(shape);
  if (!std::has_single_bit(static_cast<uint64_t>(pack)) || count % pack != 0)
    refuse(emit.options, format("a pack of {} out of {} elements", pack, count));
  const auto nameOf = [](int64_t number) { return format("${}", number); };

  Machine machine(interpreter);
  int64_t number = 0;  // the results' registers come first
  for (const KernelType& type : results) number += pack / sharing(type, pack);
  for (const Tensor& argument : arguments) {
    const Values lanes = *interpreter.callBuiltin("_deal", {argument, pack}).items();
    const int64_t together = sharing(argument.type, pack);
    for (int64_t first = 0; first < pack; first += together) {
      machine.write(nameOf(number++), machine.pack(std::span(lanes).subspan(first, together)));
    }
  }
  for (const std::string& statement : splitAt(withoutComments(std::string(text)), ";")) {
    if (const std::optional<Instruction> instruction = parseStatement(statement, emit.options))
      machine.execute(*instruction);
  }

  Values tiles;
  number = 0;
  for (const KernelType& type : results) {
    const int64_t together = sharing(type, pack);
    Values lanes;
    for (int64_t lane = 0; lane < pack; ++lane) {
      const Tensor element =
          machine.read(nameOf(number + lane / together), elementOf(type), static_cast<int>(lane % together));
      lanes.emplace_back(emit.broadcast(element, pack == 1 ? shape : Shape{count / pack}));
    }
    number += pack / together;
    tiles.emplace_back(
        emit.reshape(emit.tensor(interpreter.callBuiltin("_collect", {tuple(std::move(lanes))})), shape));
  }
  return tiles;
}

}  // namespace despina::frontend

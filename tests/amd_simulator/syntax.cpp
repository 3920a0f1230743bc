#include "syntax.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "code_object.h"
#include "fault.h"

namespace amdsim {
namespace {

std::vector<std::string> wordsOf(std::string_view text) {
  std::vector<std::string> words(1);
  int depth = 0;
  for (const char letter : text) {
    depth += (letter == '(' || letter == '[') - (letter == ')' || letter == ']');
    if (depth > 0 || (letter != ' ' && letter != ',')) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

bool unwrap(std::string& word, std::string_view before, std::string_view after) {
  if (!word.starts_with(before) || !word.ends_with(after)) return false;
  word = word.substr(before.size(), word.size() - before.size() - after.size());
  return true;
}

bool isNumber(const std::string& word) { return std::isdigit(word[word[0] == '-' ? 1 : 0]) != 0; }

std::optional<Operand> namedOperand(const std::string& word) {
  using enum Operand::Kind;
  static constexpr std::pair<std::string_view, Operand> kNamed[] = {
      {"off", {}},
      {"vcc", kVccOperand},
      {"vcc_lo", {.kind = Scalar, .first = kVcc, .count = 1}},
      {"vcc_hi", {.kind = Scalar, .first = kVcc + 1, .count = 1}},
      {"exec", {.kind = Scalar, .first = kExec, .count = 2}},
      {"exec_lo", {.kind = Scalar, .first = kExec, .count = 1}},
      {"exec_hi", {.kind = Scalar, .first = kExec + 1, .count = 1}},
      {"m0", {.kind = Scalar, .first = kM0, .count = 1}},
      {"src_scc", {.kind = Scc}},
      {"src_shared_base", {.kind = InlineInteger, .integer = kSharedAperture}},
      {"src_private_base", {.kind = InlineInteger, .integer = kPrivateAperture}},
  };
  for (const auto& [name, operand] : kNamed) {
    if (name == word) return operand;
  }
  return std::nullopt;
}

std::optional<Operand> bareOperand(const std::string& word, const Descriptor& descriptor) {
  using enum Operand::Kind;
  if (isNumber(word)) {
    if (word.find('.') != std::string::npos) return Operand{.kind = InlineFloat, .real = std::stod(word)};
    return Operand{.kind = word.starts_with("0x") ? Literal : InlineInteger, .integer = std::stoll(word, nullptr, 0)};
  }
  int first = 0, last = 0;
  if (std::sscanf(word.c_str(), "%*1[vsa]%d", &first) == 1) {
    last = first;
  } else if (std::sscanf(word.c_str(), "%*1[vsa][%d:%d]", &first, &last) != 2) {
    return namedOperand(word);
  }
  const int base = word[0] == 'a' ? descriptor.firstAccumulator() : 0;
  const int limit = word[0] == 'v' ? descriptor.firstAccumulator() : descriptor.vectorRegisters();
  if (word[0] != 's' && base + last >= limit) sim::fail("the kernel's descriptor does not allocate %s", word.c_str());
  return Operand{.kind = word[0] == 's' ? Scalar : Vector,
                 .first = static_cast<uint16_t>(base + first),
                 .count = static_cast<uint16_t>(last - first + 1)};
}

std::optional<Operand> parseOperand(std::string word, const Descriptor& descriptor) {
  const bool extendsSign = unwrap(word, "sext(", ")");
  const bool negates = unwrap(word, "neg(", ")") || (!isNumber(word) && unwrap(word, "-", ""));
  const bool takesAbsolute = unwrap(word, "|", "|");
  std::optional<Operand> operand = bareOperand(word, descriptor);
  if (operand) {
    operand->extendsSign = extendsSign;
    operand->negates = negates;
    operand->takesAbsolute = takesAbsolute;
  }
  return operand;
}

}  // namespace

u64 Operand::constantBits(Format format) const {
  if (kind == Kind::InlineFloat) {
    constexpr u64 kInverseOfTwoPi = 0x3fc45f306dc9c882;  // which is truncated, not rounded
    if (format.bits == 64) return real > 0 && real < 0.5 ? kInverseOfTwoPi : toBits<f64>(real);
    return format.holdsHalves ? toBits<f16>(real) : toBits<f32>(real);
  }
  if (kind != Kind::Literal || format.bits != 64) return integer;
  if (format.isFloat) return static_cast<u64>(integer) << 32;
  return format.isSigned ? static_cast<i32>(integer) : integer;
}

Syntax::Syntax(std::string_view text, const Descriptor& descriptor) {
  const std::vector<std::string> words = wordsOf(text);
  mnemonic = words[0];
  for (const char* suffix : {"_e32", "_e64", "_sdwa", "_dpp"}) {
    if (unwrap(mnemonic, "", suffix)) encoding = suffix;
  }
  for (const std::string& word : std::span(words).subspan(1)) {
    if (const std::optional<Operand> operand = parseOperand(word, descriptor)) {
      operands.push_back(*operand);
    } else if (word.starts_with("src_") || word.starts_with("ttmp") || word.starts_with("flat_") ||
               word.starts_with("xnack")) {
      sim::fail("unknown operand %s", word.c_str());
    } else {
      const size_t colon = word.find(':');
      modifiers_[word.substr(0, colon)] = colon == std::string::npos ? "" : word.substr(colon + 1);
    }
  }
}

std::optional<std::string> Syntax::take(const std::string& name) {
  auto node = modifiers_.extract(name);
  return node.empty() ? std::nullopt : std::optional(node.mapped());
}

i64 Syntax::takeNumber(const std::string& name, i64 otherwise) {
  const std::optional<std::string> value = take(name);
  return value ? std::stoll(*value, nullptr, 0) : otherwise;
}

u32 Syntax::takeList(const std::string& name, u32 otherwise, int width) {
  const std::optional<std::string> list = take(name);
  if (!list) return otherwise;
  u32 packed = 0;
  for (size_t index = 0; (2 * index) + 1 < list->size(); ++index) {
    packed |= ((*list)[(2 * index) + 1] - '0') << (width * index);
  }
  return packed;
}

void Syntax::requireAllTaken() const {
  if (!modifiers_.empty()) sim::fail("unknown modifier %s", modifiers_.begin()->first.c_str());
}

}  // namespace amdsim

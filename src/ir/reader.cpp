#include "ir/reader.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <type_traits>

#include "ir/builder.h"
#include "ir/element.h"
#include "ir/spellings.h"
#include "support/format.h"

namespace despina::ir {
namespace {

constexpr int kMaxNesting = 200;
constexpr int64_t kMaxElements = int64_t{1} << 31;

template <typename T, typename... Base>
std::optional<T> parseNumber(std::string_view word, Base... base) {
  T value{};
  const char* const first = word.data();
  const char* const last = first + word.size();
  const auto [end, error] = std::from_chars(first, last, value, base...);
  return error == std::errc{} && end == last ? std::optional(value) : std::nullopt;
}

std::optional<uint64_t> parseConstant(DType type, std::string_view word) {
  if (word.starts_with("0x")) return parseNumber<uint64_t>(word.substr(2), 16);
  if (type == DType::I1 && (word == "true" || word == "false")) return word == "true";
  if (isFloat(type)) {
    // Going to fp32 through a double would round twice.
    const std::optional<double> value =
        type == DType::F32 ? std::optional<double>(parseNumber<float>(word)) : parseNumber<double>(word);
    return value ? std::optional(encodeFloat(type, *value)) : std::nullopt;
  }
  if (!isSigned(type)) return parseNumber<uint64_t>(word);
  const std::optional<int64_t> value = parseNumber<int64_t>(word);
  if (!value || decodeInteger(type, encodeInteger(type, *value)) != *value) return std::nullopt;
  return encodeInteger(type, *value);
}

std::optional<OpKind> parseOpKind(std::string_view word) {
#define DESPINA_OP(Name, spelling, ...) \
  if (word == (spelling)) return OpKind::Name;
#include "ir/ops.def"
  return std::nullopt;
}

/// Hands out words and punctuation. The end of a line is punctuation.
class Scanner {
 public:
  explicit Scanner(std::string_view text)
      : file(std::make_shared<const SourceFile>(SourceFile{"<ir>", std::string(text)})), text_(file->text) {}

  const std::shared_ptr<const SourceFile> file;

  /// The next character that matters, or 0 at the end.
  char peek() {
    position_ = std::min(text_.find_first_not_of(" \t\r", position_), text_.size());
    if (position_ < text_.size() && text_[position_] == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    }
    return position_ < text_.size() ? text_[position_] : '\0';
  }

  bool atEnd() { return peek() == '\0' && position_ == text_.size(); }

  bool accept(char c) {
    if (peek() != c) return false;
    ++position_;
    return true;
  }

  void expect(char c) {
    if (!accept(c)) failHere(c == '\n' ? "expected the end of the line" : format("expected '{}'", c));
  }

  void skipLines() {
    while (accept('\n')) {
    }
  }

  bool atWord() { return isWordCharacter(peek()); }

  std::string_view word(std::string_view expected) {
    if (!atWord()) failHere(format("expected {}", expected));
    const size_t begin = position_;
    while (position_ < text_.size() && isWordCharacter(text_[position_])) ++position_;
    return text_.substr(begin, position_ - begin);
  }

  std::string quoted() {
    expect('"');
    std::string value;
    while (position_ < text_.size() && text_[position_] != '\n') {
      const char c = text_[position_++];
      if (c == '"') return value;
      if (c == '\\' && position_ < text_.size()) {
        const char escaped = text_[position_++];
        value += escaped == 'n' ? '\n' : escaped;
      } else {
        value += c;
      }
    }
    failHere("the string is not closed");
  }

  SourceRange rangeOf(std::string_view word) const {
    const auto begin = static_cast<uint32_t>(word.data() - text_.data());
    return {begin, begin + static_cast<uint32_t>(word.size())};
  }

  [[noreturn]] void fail(std::string_view word, std::string message) const {
    throw Error({.name = "bad-ir", .message = std::move(message), .where = file->excerpt(rangeOf(word))});
  }

  [[noreturn]] void failHere(std::string message) const { fail(text_.substr(position_, 1), std::move(message)); }

 private:
  std::string_view text_;
  size_t position_ = 0;
};

class Reader {
 public:
  explicit Reader(std::string_view text) : in_(text) {}

  Function run() {
    in_.skipLines();
    if (const std::string_view word = in_.word("'kernel'"); word != "kernel") in_.fail(word, "expected 'kernel'");
    fn_.name = in_.peek() == '"' ? in_.quoted() : std::string(in_.word("the kernel's name"));
    in_.expect('(');
    readList(')', [&] { readParameter(); });
    if (in_.atWord()) {
      if (const std::string_view word = in_.word(""); word != "no_contraction") in_.fail(word, "expected '{'");
      fn_.allowsContraction = false;
    }
    readOps(Function::body(), 0);
    in_.skipLines();
    if (!in_.atEnd()) in_.failHere("expected nothing after the kernel");
    return std::move(fn_);
  }

 private:
  template <typename ReadItem>
  void readList(char closer, ReadItem readItem) {
    if (in_.accept(closer)) return;
    do {
      in_.skipLines();
      readItem();
    } while (in_.accept(','));
    in_.expect(closer);
  }

  template <typename T>
  T readNumber() {
    const std::string_view word = in_.word("a whole number");
    const std::optional<T> value = parseNumber<T>(word);
    if (!value) in_.fail(word, format("'{}' is not a whole number in range", word));
    return *value;
  }

  Type readType() {
    const std::string_view word = in_.word("a type");
    const std::optional<DType> dtype = parseDType(word);
    if (!dtype) in_.fail(word, format("'{}' is not a type", word));
    Type type{*dtype};
    if (!in_.accept('[')) return type;
    readList(']', [&] {
      type.shape.push_back(readNumber<int32_t>());
      if (type.shape.back() < 1 || type.elementCount() > kMaxElements) in_.fail(word, "the tile is empty or too large");
    });
    return type;
  }

  std::string_view readName() {
    in_.expect('%');
    return in_.word("a value's name");
  }

  std::vector<std::string_view> readNames() {
    std::vector<std::string_view> names;
    if (in_.peek() != '%') return names;
    do {
      names.push_back(readName());
    } while (in_.accept(','));
    return names;
  }

  void define(std::string_view name, ValueId value) {
    if (!values_.emplace(name, value).second) in_.fail(name, format("%{} is defined twice", name));
  }

  ValueId lookUp(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) in_.fail(name, format("%{} is not defined", name));
    return found->second;
  }

  std::string_view readArgument(BlockId block) {
    const std::string_view name = readName();
    in_.expect(':');
    define(name, fn_.addArgument(block, readType()));
    return name;
  }

  void readParameter() {
    Parameter parameter{std::string(readArgument(Function::body()))};
    while (in_.atWord()) {
      const std::string_view word = in_.word("");
      if (word == "divisor") {
        readValue(parameter.facts.divisor);
      } else if (word == "one") {
        readValue(parameter.facts.isOne);
      } else if (word == "non_negative") {
        readValue(parameter.facts.isNonNegative);
      } else if (word == "moderate") {
        readValue(parameter.facts.isModerate);
      } else if (word == "extreme") {
        readValue(parameter.facts.isExtreme);
      } else if (word == "span_unit") {
        readValue(parameter.facts.spanUnit);
      } else if (word == "overlap_group") {
        readValue(parameter.facts.overlapGroup);
      } else {
        in_.fail(word, format("'{}' is not a fact", word));
      }
    }
    fn_.parameters.push_back(std::move(parameter));
  }

  template <typename T>
  T readEnumerator() {
    constexpr auto kSpellings = spellingsOf(T{});
    const std::string_view word = in_.word("a name");
    const auto found = std::find(kSpellings.begin(), kSpellings.end(), word);
    if (found == kSpellings.end()) in_.fail(word, "expected one of " + join(kSpellings, ", "));
    return static_cast<T>(found - kSpellings.begin());
  }

  /// Reads what follows the name of an attribute or a fact.
  template <typename T>
  void readValue(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = true;
    } else {
      in_.expect('=');
      if constexpr (std::is_enum_v<T>) {
        value = readEnumerator<T>();
      } else if constexpr (std::is_same_v<T, std::string>) {
        value = in_.quoted();
      } else if constexpr (std::is_same_v<T, std::vector<int>>) {
        in_.expect('[');
        readList(']', [&] { value.push_back(readNumber<int>()); });
      } else {
        value = readNumber<T>();
      }
    }
  }

  void readAttribute(Op& op) {
    const std::string_view word = in_.word("");
#define DESPINA_FIELD(Type, member, spelling) \
  if (word == (spelling)) return readValue(fields.member);
#define DESPINA_ATTRIBUTES(Struct, ...)        \
  if (op.attributes.is<Struct>()) {            \
    auto& fields = op.attributes.as<Struct>(); \
    __VA_ARGS__                                \
  }
#include "ir/attributes.def"
    in_.fail(word, format("'{}' has no attribute '{}'", info(op.kind).spelling, word));
  }

  std::vector<Type> readResultTypes() {
    std::vector<Type> types;
    if (!in_.accept(':')) return types;
    do {
      types.push_back(readType());
    } while (in_.accept(','));
    return types;
  }

  void readOp(BlockId block, int depth) {
    const std::vector<std::string_view> names = readNames();
    if (!names.empty()) in_.expect('=');
    const std::string_view word = in_.word("an operation");
    const std::optional<OpKind> kind = parseOpKind(word);
    if (!kind) in_.fail(word, format("'{}' is not an operation", word));

    Op op{.kind = *kind,
          .attributes = defaultAttributes(*kind),
          .location = fn_.addLocation({in_.file, in_.rangeOf(word)})};
    for (const std::string_view name : readNames()) op.operands.push_back(lookUp(name));
    const std::string_view literal = kind == OpKind::Constant ? in_.word("a number") : "";
    while (in_.atWord()) readAttribute(op);
    const std::vector<Type> types = readResultTypes();
    if (types.size() != names.size()) in_.fail(word, format("{} results, but {} types", names.size(), types.size()));
    if (!literal.empty() && !types.empty()) {
      const std::optional<uint64_t> bits = parseConstant(types[0].dtype, literal);
      if (!bits) in_.fail(literal, format("'{}' is not a value of {}", literal, toString(types[0].dtype)));
      op.attributes = ConstantAttributes{*bits};
    }
    while (in_.peek() == '(' || in_.peek() == '{') op.regions.push_back(readRegion(depth + 1));
    if (in_.peek() != '}') in_.expect('\n');

    const OpId id = fn_.addOp(std::move(op));
    for (size_t i = 0; i < names.size(); ++i) define(names[i], fn_.addResult(id, types[i]));
    fn_.block(block).ops.push_back(id);
  }

  BlockId readRegion(int depth) {
    if (depth > kMaxNesting) in_.failHere(format("regions nest more than {} deep", kMaxNesting));
    const BlockId block = fn_.addBlock();
    if (in_.accept('(')) readList(')', [&] { readArgument(block); });
    readOps(block, depth);
    return block;
  }

  void readOps(BlockId block, int depth) {
    in_.expect('{');
    for (in_.skipLines(); !in_.accept('}'); in_.skipLines()) readOp(block, depth);
    const std::vector<OpId>& ops = fn_.block(block).ops;
    if (ops.empty() || fn_.op(ops.back()).kind != OpKind::Yield) Builder(fn_, block).yield();
  }

  Scanner in_;
  Function fn_;
  std::map<std::string_view, ValueId> values_;
};

}  // namespace

Function read(std::string_view text) { return Reader(text).run(); }

}  // namespace despina::ir

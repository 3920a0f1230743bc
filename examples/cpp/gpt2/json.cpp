#include "json.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : rest_(source) {}

  Json value(int depth = 0) {
    require(depth < 100);
    Json json;
    if (takes('"')) {
      json.text = string();
    } else if (const bool isObject = takes('{'); isObject || takes('[')) {
      while (!takes(isObject ? '}' : ']')) {
        require(json.items.empty() || takes(','));
        if (isObject) {
          require(takes('"'));
          json.keys.push_back(string());
          require(takes(':'));
        }
        json.items.push_back(value(depth + 1));
      }
    } else {
      json.text = take(std::min(rest_.find_first_of(",]} \t\r\n"), rest_.size()));
      require(!json.text.empty());
    }
    return json;
  }

 private:
  static void require(bool holds) {
    if (!holds) throw std::runtime_error("a file of the checkpoint is not valid JSON");
  }

  std::string_view take(size_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  bool takes(char wanted) {
    take(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.starts_with(wanted) && !take(1).empty();
  }

  /// After its opening quote.
  std::string string() {
    std::string text;
    for (char c = take(1)[0]; c != '"'; c = take(1)[0]) text += c == '\\' ? escaped() : std::string(1, c);
    return text;
  }

  /// In UTF-8. GPT-2's files have no use for surrogate pairs.
  std::string escaped() {
    const char letter = take(1)[0];
    if (const size_t found = std::string_view("bfnrt").find(letter); found != std::string_view::npos)
      return {"\b\f\n\r\t"[found]};
    if (letter != 'u') return {letter};
    const std::string_view digits = take(4);
    unsigned code = 0;
    require(std::from_chars(digits.begin(), digits.end(), code, 16).ptr == digits.end());
    const auto byte = [](unsigned bits) { return static_cast<char>(bits); };
    if (code < 0x80) return {byte(code)};
    if (code < 0x800) return {byte(0xc0 | code >> 6), byte(0x80 | (code & 63))};
    return {byte(0xe0 | code >> 12), byte(0x80 | (code >> 6 & 63)), byte(0x80 | (code & 63))};
  }

  std::string_view rest_;
};

}  // namespace

Json Json::parse(std::string_view source) { return Parser(source).value(); }

const Json* Json::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

const Json& Json::at(std::string_view key) const {
  if (const Json* found = find(key)) return *found;
  throw std::runtime_error("the checkpoint has no " + std::string(key));
}

size_t Json::count() const {
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0') throw std::runtime_error("'" + text + "' in the checkpoint is no count");
  return number;
}

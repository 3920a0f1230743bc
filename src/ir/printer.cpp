#include "ir/printer.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <type_traits>

#include "ir/element.h"
#include "ir/spellings.h"
#include "support/format.h"

namespace despina::ir {
namespace {

bool isWord(std::string_view text) { return !text.empty() && std::all_of(text.begin(), text.end(), isWordCharacter); }

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

std::string showConstant(DType type, uint64_t bits) {
  if (type == DType::I1 && bits <= 1) return bits != 0 ? "true" : "false";
  if (isInteger(type)) return isSigned(type) ? format("{}", decodeInteger(type, bits)) : format("{}", bits);
  if (!isFloat(type)) return format("{:#x}", bits);
  const double value = decodeFloat(type, bits);
  if (std::isnan(value) || encodeFloat(type, value) != bits) return format("{:#x}", bits);
  const std::string text = type == DType::F64 ? format("{}", value) : format("{}", static_cast<float>(value));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

template <typename T>
std::string showAttribute(std::string_view spelling, const T& value, bool showsDefault = false) {
  if (value == T{} && !showsDefault) return "";
  if constexpr (std::is_same_v<T, bool>) {
    return value ? format(" {}", spelling) : "";
  } else if constexpr (std::is_enum_v<T>) {
    return format(" {}={}", spelling, spellingsOf(value)[static_cast<size_t>(value)]);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return format(" {}={}", spelling, quote(value));
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    return format(" {}=[{}]", spelling, join(value, ", "));
  } else {
    return format(" {}={}", spelling, value);
  }
}

std::string showAttributes(const Op& op) {
  // In the tile IR, buffer 0 is a buffer like any other.
  const bool showsDefaults = info(op.kind).family == Family::Schedule;
  std::string text;
#define DESPINA_FIELD(Type, member, spelling) text += showAttribute(spelling, fields.member, showsDefaults);
#define DESPINA_ATTRIBUTES(Struct, ...)              \
  if (op.attributes.is<Struct>()) {                  \
    const auto& fields = op.attributes.as<Struct>(); \
    __VA_ARGS__                                      \
  }
#include "ir/attributes.def"
  return text;
}

std::string showFacts(const Facts& facts) {
  return (facts.divisor > 1 ? format(" divisor={}", facts.divisor) : "") + showAttribute("one", facts.isOne) +
         showAttribute("non_negative", facts.isNonNegative) + showAttribute("moderate", facts.isModerate) +
         showAttribute("extreme", facts.isExtreme) + showAttribute("overlap_group", facts.overlapGroup) +
         showAttribute("span_unit", facts.spanUnit);
}

class Printer {
 public:
  Printer(const Function& fn, const PrintOptions& options) : fn_(fn), options_(options) {}

  std::string run() {
    text_ = format("kernel {}({}){} {{\n", isWord(fn_.name) ? fn_.name : quote(fn_.name), showParameters(),
                   showAttribute("no_contraction", !fn_.allowsContraction));
    printOps(Function::body(), 1);
    return text_ + "}\n";
  }

 private:
  std::string showParameters() {
    const Values& arguments = fn_.block(Function::body()).arguments;
    std::set<std::string> taken;
    std::vector<std::string> shown;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Parameter parameter = i < fn_.parameters.size() ? fn_.parameters[i] : Parameter{};
      const bool usable = isWord(parameter.name) && parameter.name[0] > '9' && taken.insert(parameter.name).second;
      if (usable) names_[arguments[i]] = "%" + parameter.name;
      shown.push_back(declare(arguments[i]) + showFacts(parameter.facts));
    }
    return join(shown, ", ");
  }

  std::string define(ValueId value) {
    if (names_[value].empty()) names_[value] = format("%{}", nextNumber_++);
    return names_[value];
  }

  std::string declare(ValueId value) { return define(value) + ": " + toString(fn_.type(value)); }

  std::string use(ValueId value) const { return names_[value].empty() ? "%<undefined>" : names_[value]; }

  std::string showHead(const Op& op) {
    const std::string operands = join(op.operands, ", ", [&](ValueId value) { return use(value); });
    std::string head = join(op.results, ", ", [&](ValueId value) { return define(value); });
    head +=
        format("{}{}{}{}", head.empty() ? "" : " = ", info(op.kind).spelling, operands.empty() ? "" : " ", operands);
    if (op.attributes.is<ConstantAttributes>() && op.results.size() == 1) {
      head += " " + showConstant(fn_.dtype(op.result()), op.bits());
    } else {
      head += showAttributes(op);
    }
    if (op.results.empty()) return head;
    return head + " : " + join(op.results, ", ", [&](ValueId value) { return toString(fn_.type(value)); });
  }

  std::string openRegion(BlockId id) {
    const Values& arguments = fn_.block(id).arguments;
    if (arguments.empty()) return " {";
    return " (" + join(arguments, ", ", [&](ValueId value) { return declare(value); }) + ") {";
  }

  std::string showLocation(LocationId id) {
    if (!options_.locations || id == kNowhere || !fn_.location(id).file) return "";
    const Location& place = fn_.location(id);
    const auto [line, column] = lines_.positionOf(*place.file, place.range);
    return format("  # {}:{}:{}", place.file->path, line, column);
  }

  void printOp(OpId id, int depth) {
    const Op& op = fn_.op(id);
    const std::string indent(2 * static_cast<size_t>(depth), ' ');
    const std::string head = showHead(op);
    text_ += indent + head + (op.regions.empty() ? "" : openRegion(op.regions[0])) + showLocation(op.location);
    const std::string comment = options_.comment ? options_.comment(id) : "";
    text_ += comment.empty() ? "\n" : format("  # {}\n", comment);
    if (id == options_.marked) text_ += format("{}# ^^^ {}\n", indent, options_.remark);
    for (size_t i = 0; i < op.regions.size(); ++i) {
      printOps(op.regions[i], depth + 1);
      text_ += indent + "}" + (i + 1 < op.regions.size() ? openRegion(op.regions[i + 1]) : "") + "\n";
    }
  }

  void printOps(BlockId id, int depth) {
    for (const OpId op : fn_.block(id).ops) printOp(op, depth);
  }

  const Function& fn_;
  const PrintOptions& options_;
  IdMap<ValueId, std::string> names_;
  LineIndex lines_;
  int nextNumber_ = 0;
  std::string text_;
};

}  // namespace

std::string print(const Function& fn, const PrintOptions& options) { return Printer(fn, options).run(); }

}  // namespace despina::ir

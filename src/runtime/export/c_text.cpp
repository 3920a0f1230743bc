#include "runtime/export/c_text.h"

#include <algorithm>

#include "despina/c_source.h"
#include "support/format.h"

namespace despina {
namespace {

/// The keywords of C23 and C++23, and the lower-case macros of their standard headers and of GCC.
constexpr std::string_view kTakenNames =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char16_t char32_t char8_t"
    " class co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto"
    " if imaginary inline int linux long main mutable namespace new noexcept noreturn not not_eq nullptr offsetof"
    " operator or or_eq private protected public register reinterpret_cast requires restrict return setjmp short signed"
    " sizeof static static_assert static_cast std stderr stdin stdout struct switch template this thread_local throw"
    " true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t"
    " while xor xor_eq NULL EOF ";

bool isInWord(unsigned char c) { return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }

}  // namespace

std::string CSource::quote(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    // Two question marks may begin a trigraph.
    if ((c >= ' ' && c < 0x7f && c != '"' && c != '\\' && c != '?') || c == '\t') {
      literal += static_cast<char>(c);
    } else if (c == '\n') {
      literal += "\\n";
    } else {
      literal += {'\\', static_cast<char>('0' + (c >> 6)), static_cast<char>('0' + (c >> 3 & 7)),
                  static_cast<char>('0' + (c & 7))};
    }
  }
  return literal + '"';
}

std::string CSource::identifier(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (isInWord(c)) result += static_cast<char>(c);
    if (c >= 0x80) result += format("x{:02x}", c);
    if (c == '.' || c == '[' || c == '-' || c == ' ') result += '_';
  }
  return result;
}

bool CSource::isFreeName(std::string_view name) {
  if (name.empty() || !std::ranges::all_of(name, isInWord) || (name[0] >= '0' && name[0] <= '9')) return false;
  const bool isReserved =
      name.starts_with("__") || (name[0] == '_' && name.size() > 1 && name[1] >= 'A' && name[1] <= 'Z');
  return !isReserved && !name.starts_with("despina_") && !name.starts_with("DESPINA_") &&
         kTakenNames.find(format(" {} ", name)) == std::string_view::npos;
}

std::string runtime::linesInC(std::string_view text) {
  std::string literals;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    literals += format("\n    {}", CSource::quote(line));
  }
  return literals;
}

std::string runtime::bytesInC(std::string_view bytes) {
  constexpr size_t kBytesInALine = 256;
  std::string literals;
  for (size_t start = 0; start < bytes.size(); start += kBytesInALine)
    literals += format("\n    {}", CSource::quote(bytes.substr(start, kBytesInALine)));
  return literals;
}

std::string runtime::typeInC(const KernelType& type) {
  const DType scalar = type.scalar;
  const bool isNative = !isFloat(scalar) || bitWidth(scalar) >= 32;
  std::string name = format("{}int{}_t", isSigned(scalar) ? "" : "u", 8 * byteSize(scalar));
  if (isFloat(scalar) && isNative) name = scalar == DType::F32 ? "float" : "double";
  if (type.indirection == 0) return name;
  return format("{}{}*", type.readOnly ? "const " : "", isNative && type.indirection == 1 ? name : "void");
}

std::string runtime::integerInC(DType type, std::string_view bits) {
  return isSigned(type) && type != DType::I64 ? format("(int64_t)({}){}", typeInC({type}), bits)
                                              : format("(int64_t){}", bits);
}

}  // namespace despina

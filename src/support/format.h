#pragma once

#include <fmt/core.h>

#include <string>

namespace despina {

std::string formatErased(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, with the library's heavy half compiled once and no shared library to ship.
template <typename... Args>
std::string format(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return formatErased(pattern, fmt::make_format_args(arguments...));
}

/// The items of a range, each turned into text by `show`, with `separator` between them.
template <typename Range, typename Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    first = false;
    text += show(item);
  }
  return text;
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return despina::format("{}", item); });
}

}  // namespace despina

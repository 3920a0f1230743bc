// As much of JSON as a checkpoint's files need.
#pragma once

#include <string>
#include <string_view>
#include <vector>

struct Json {
  /// A string's contents, or a number, `true`, `false` or `null` as it is written.
  std::string text;
  /// Of an array or an object; the latter has a key for each.
  std::vector<Json> items;
  std::vector<std::string> keys;

  /// These throw std::runtime_error.
  static Json parse(std::string_view source);
  const Json& at(std::string_view key) const;
  size_t count() const;

  const Json* find(std::string_view key) const;
};

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace despina::runtime {

std::optional<std::string> readFile(const std::string& path);

/// Makes the folders, then the file, which others see whole or not at all. Throws the Error "cannot-write".
void writeFile(const std::string& path, std::string_view bytes);

}  // namespace despina::runtime

#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace despina::runtime {

/// An environment variable, or nothing if it is unset.
std::string setting(const char* name);

/// In bytes, from a number of megabytes, or from a number and a unit such as "1.5G", "200MB" or "64KiB". Units are
/// powers of 1,024. Throws Error for anything else.
std::optional<uint64_t> sizeSetting(const char* name);

/// The `despina` program that was built or installed with this library.
std::string programPath();

/// The folder in which Python's packages lie if this library came as a wheel, and that of the CUDA toolkit. Both end in
/// a slash, and need not exist.
std::string packagesFolder();
std::string toolkitFolder();

/// Reads "sm90", "sm_90" or "sm_90a" as 90. `what` names the text's source in the Error for anything else.
int parseArchitecture(std::string_view text, std::string_view what);

}  // namespace despina::runtime

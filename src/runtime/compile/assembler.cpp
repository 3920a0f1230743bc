#include "runtime/compile/assembler.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>
#include <vector>

#include "despina/error.h"
#include "runtime/environment.h"
#include "runtime/files.h"
#include "runtime/process.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// A folder that is removed, with its files, when this dies.
class Scratch {
 public:
  Scratch() : folder_((setting("TMPDIR").empty() ? "/tmp" : setting("TMPDIR")) + "/despina-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) throw Error("cannot-write", format("cannot make {}", folder_));
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string file(std::string_view name) const { return format("{}/{}", folder_, name); }

 private:
  std::string folder_;
};

ProcessResult runAssembler(const std::vector<std::string>& command) {
  try {
    return runProcess(command);
  } catch (const std::system_error& error) {
    throw Error("bad-setting", format("cannot run the assembler {}: {}; TRITON_PTXAS_PATH can name another", command[0],
                                      error.code().message()));
  }
}

bool isProgram(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown) && access(path.c_str(), X_OK) == 0;
}

/// As a shell would: a name with no slash is looked for on the PATH.
std::optional<std::string> findProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return isProgram(name) ? std::optional(name) : std::nullopt;
  std::istringstream folders(setting("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::string path = std::filesystem::path(folder) / name; isProgram(path)) return path;
  }
  return std::nullopt;
}

/// The number that comes just before `words` in the log.
int numberBefore(std::string_view words, const std::string& log) {
  const size_t end = log.find(words);
  if (end == std::string::npos || end == 0) return 0;
  int number = 0;
  std::from_chars(&log[log.find_last_not_of("0123456789", end - 1) + 1], &log[end], number);
  return number;
}

}  // namespace

std::optional<Assembler> Assembler::find(int architecture) {
  if (const std::string chosen = setting("TRITON_PTXAS_PATH"); !chosen.empty()) {
    if (const std::optional<std::string> path = findProgram(chosen)) return Assembler(*path, architecture);
    throw Error("bad-setting", format("TRITON_PTXAS_PATH is '{}', but there is no such program", chosen));
  }
  const std::string packages = packagesFolder();
  for (const std::string& name :
       {packages + "nvidia/cu13/bin/ptxas", packages + "torch/bin/ptxas", packages + "triton/backends/nvidia/bin/ptxas",
        toolkitFolder() + "bin/ptxas", std::string("ptxas")}) {
    if (const std::optional<std::string> path = findProgram(name)) return Assembler(*path, architecture);
  }
  return std::nullopt;
}

// Asking for its version would start a process in every program, even one that finds all its kernels in the cache.
Assembler::Assembler(std::string path, int architecture)
    : path_(std::move(path)),
      target_(format("sm_{}{}", architecture, gpu::TargetInfo::of(architecture).ptxTarget.ends_with('a') ? "a" : "")) {
  std::error_code unknown;
  identity_ = format("{} {} {} {}", target_, std::filesystem::canonical(path_, unknown).string(),
                     std::filesystem::file_size(path_, unknown),
                     std::filesystem::last_write_time(path_, unknown).time_since_epoch().count());
}

Assembly Assembler::assemble(const gpu::Program& program) const {
  if (program.assembly) return *program.assembly;
  const Scratch scratch;
  const std::string input = scratch.file("kernel.ptx");
  const std::string output = scratch.file("kernel.cubin");
  writeFile(input, program.text);
  const auto [log, status] = runAssembler({path_, "-arch=" + target_, "-lineinfo", "-v", input, "-o", output});
  std::optional<std::string> cubin = readFile(output);
  if (status != 0 || !cubin) throw Error("assembler-failed", format("ptxas refused {}:\n{}", program.entry, log));
  return {.binary = std::move(*cubin),
          .registers = numberBefore(" registers", log.substr(std::min(log.find("Used "), log.size()))),
          .spilledBytes = numberBefore(" bytes stack frame", log),
          .serializesWgmma = log.find("instructions are serialized") != std::string::npos};
}

std::optional<Assembly> Assembler::tryAssembling(const gpu::Program& program) const {
  try {
    return assemble(program);
  } catch (const Error& error) {
    if (error.diagnostic().name == "bad-setting") throw;
    return std::nullopt;
  }
}

}  // namespace despina::runtime

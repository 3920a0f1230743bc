#include "runtime/compile/assembler.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>
#include <vector>

#include "despina/error.h"
#include "despina/tools.h"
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

/// The number that comes just before `words` in the log.
int numberBefore(std::string_view words, const std::string& log) {
  const size_t end = log.find(words);
  if (end == std::string::npos || end == 0) return 0;
  int number = 0;
  std::from_chars(&log[log.find_last_not_of("0123456789", end - 1) + 1], &log[end], number);
  return number;
}

/// The program under a later PTX version, if the log asks for one: inline PTX may be newer than all that we know of.
std::optional<gpu::Program> withVersionAskedFor(gpu::Program program, std::string_view log) {
  constexpr std::string_view kDirective = ".version ";
  const size_t request = log.find("requires PTX ISA .version ");
  if (request == std::string_view::npos) return std::nullopt;
  const auto versionIn = [&](std::string_view text) {
    text.remove_prefix(text.find(kDirective) + kDirective.size());
    return text.substr(0, text.find_first_of(" \n"));
  };
  const std::string_view needed = versionIn(log.substr(request));
  const std::string_view declared = versionIn(program.text);
  if (std::pair(needed.size(), needed) <= std::pair(declared.size(), declared)) return std::nullopt;
  program.text.replace(declared.data() - program.text.data(), declared.size(), needed);
  return program;
}

}  // namespace

std::optional<Assembler> Assembler::find(int architecture) {
  const std::optional<std::string> path = findTool("ptxas");
  return path ? std::optional(Assembler(*path, architecture)) : std::nullopt;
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
  if (status != 0 || !cubin) {
    if (const std::optional<gpu::Program> later = withVersionAskedFor(program, log)) return assemble(*later);
    throw Error("assembler-failed", format("ptxas refused {}:\n{}", program.entry, log));
  }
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

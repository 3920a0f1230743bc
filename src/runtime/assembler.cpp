#include "runtime/assembler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <vector>

#include "despina/error.h"
#include "runtime/environment.h"
#include "runtime/files.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// A folder that is removed, with the files named through it, when this dies.
class Scratch {
 public:
  Scratch() : folder_((setting("TMPDIR").empty() ? "/tmp" : setting("TMPDIR")) + "/despina-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) throw Error("cannot-write", format("cannot make {}", folder_));
  }
  ~Scratch() {
    for (const std::string& file : files_) unlink(file.c_str());
    rmdir(folder_.c_str());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string file(std::string_view name) { return files_.emplace_back(format("{}/{}", folder_, name)); }

 private:
  std::string folder_;
  std::vector<std::string> files_;
};

/// Gives the exit status, or -1 if the program cannot be started.
int runProgram(std::vector<std::string> command, const std::string& logPath) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, logPath.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return -1;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

/// The one that is asked for; else that of NVIDIA's wheel, PyTorch, Triton or the toolkit; else any on the PATH.
std::string findPtxas() {
  if (std::string chosen = setting("TRITON_PTXAS_PATH"); !chosen.empty()) return chosen;
  for (const std::string& folder : {packagesFolder() + "nvidia/cu13/", packagesFolder() + "torch/",
                                    packagesFolder() + "triton/backends/nvidia/", toolkitFolder()}) {
    if (access((folder + "bin/ptxas").c_str(), X_OK) == 0) return folder + "bin/ptxas";
  }
  return "ptxas";
}

struct Assembly {
  std::string cubin;
  std::string log;
};

Assembly runPtxas(const gpu::Program& program, int architecture) {
  Scratch scratch;
  const std::string input = scratch.file("kernel.ptx");
  const std::string output = scratch.file("kernel.cubin");
  const std::string log = scratch.file("log");
  writeFile(input, program.ptx);
  const std::string target = format("-arch=sm_{}{}", architecture, architecture == 90 ? "a" : "");
  const int status = runProgram({findPtxas(), target, "-lineinfo", "-v", input, "-o", output}, log);
  if (status < 0) {
    throw Error("no-ptxas", "a cubin is made by NVIDIA's ptxas: put it on the PATH, or name it in TRITON_PTXAS_PATH");
  }
  std::optional<std::string> cubin = readFile(output);
  if (status != 0 || !cubin) {
    throw Error("assembler-failed", format("ptxas refused {}:\n{}", program.entry, readFile(log).value_or("")));
  }
  return {std::move(*cubin), readFile(log).value_or("")};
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

std::string assemble(const gpu::Program& program, int architecture) {
  try {
    return assembleAhead(program, architecture);
  } catch (const Error&) {
    return program.ptx;  // if the fault is the PTX's own, the loader reports it
  }
}

std::string assembleAhead(const gpu::Program& program, int architecture) {
  return runPtxas(program, architecture).cubin;
}

std::optional<RegisterUse> countRegisters(const gpu::Program& program, int architecture) {
  try {
    const std::string log = runPtxas(program, architecture).log;
    return RegisterUse{numberBefore(" registers", log.substr(std::min(log.find("Used "), log.size()))),
                       numberBefore(" bytes stack frame", log)};
  } catch (const Error& error) {
    if (error.diagnostic().name != "no-ptxas") throw;
    return std::nullopt;
  }
}

}  // namespace despina::runtime

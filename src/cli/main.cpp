// The `despina` program.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <unistd.h>

#include "despina/despina.h"

namespace {

/// What `compile` and `explain` share.
struct KernelCommand {
  std::string file;
  std::string kernel;
  std::string signature;
  std::string target = "cpu";
  std::string output;
  despina::CompileOptions options = despina::CompileOptions::fromEnvironment();

  void declare(CLI::App& command) {
    command.add_option("file", file, "A Python file; it is read, not run")->required();
    command.add_option("-k,--kernel", kernel, "The jit function; needed if the file has several");
    command.add_option("-s,--signature", signature, "A type or a value for each parameter: \"*fp32:16, i32, 1024\"");
    command.add_option("-t,--target", target, "cpu, cpu:PROCESSOR, sm_80, sm_90, ..., gfx942")->capture_default_str();
    command.add_option("-o,--output", output, "The file to write, in place of standard output");
    command.add_option("-w,--num-warps", options.numWarps)->capture_default_str();
    command.add_option("--num-stages", options.numStages)->capture_default_str();
    command.add_flag("--debug", options.debug, "Compile assertions");
  }

  void write(const std::string& path, const std::string& contents) const {
    if (std::error_code unknown; std::filesystem::equivalent(path, file, unknown)) {
      throw despina::Error("cannot-write", "the output " + path + " would overwrite the kernel's source");
    }
    std::ofstream opened;
    if (!path.empty()) opened.open(path, std::ios::binary);
    if (!((path.empty() ? std::cout : opened) << contents << std::flush)) {
      const std::string reason = std::generic_category().message(errno);
      throw despina::Error("cannot-write", "cannot write " + (path.empty() ? "the output" : path) + ": " + reason);
    }
  }
};

struct CompileCommand : KernelCommand {
  std::string form;
  std::string function;

  explicit CompileCommand(CLI::App& command) {
    declare(command);
    command.add_option("-e,--emit", form, "ir, optimized, ptx, cubin, llvm, asm, hsaco or c; by default ptx or asm");
    command.add_option("-n,--name", function, "The C function's name, in place of launch_KERNEL");
    command.callback([this] { run(); });
  }

  void run() {
    if (form.empty()) form = target.starts_with("sm") ? "ptx" : "asm";
    if (!function.empty() && form != "c" && form != "h") {
      throw CLI::ValidationError("--name", "it names a C function, so it needs --emit c");
    }
    if ((form == "cubin" || form == "hsaco") && output.empty() && isatty(STDOUT_FILENO) != 0) {
      throw despina::Error("cannot-write", "the " + form + " is not text: name a file with -o");
    }
    const auto loaded = despina::Kernel::fromFile(file, kernel);
    const auto emit = [&](std::string_view wanted) {
      return loaded.emit(wanted, signature, target, options, function);
    };
    if (form != "c" || output.empty()) return write(output, emit(form));
    std::string stem = output;
    if (stem.ends_with(".c") || stem.ends_with(".h")) stem.resize(stem.size() - 2);
    write(stem + ".c", emit("c"));
    write(stem + ".h", emit("h"));
  }
};

struct ExplainCommand : KernelCommand {
  explicit ExplainCommand(CLI::App& command) {
    declare(command);
    command.callback([this] { run(); });
  }

  void run() const {
    despina::Report report;
    report.add(despina::Kernel::fromFile(file, kernel), signature, target, options);
    write(output, output.ends_with(".html") || output.ends_with(".htm") ? report.html() : report.text());
  }
};

struct SelfTestCommand {
  std::string only;
  despina::selftest::Options options;
  bool isQuick = false;
  int probedGpu = -1;
  std::string probedHipRuntime;
  bool hasFailed = false;

  explicit SelfTestCommand(CLI::App& command) {
    command.add_option("-d,--device", only, "cpu, cuda:0, hip:0, ...; by default each one");
    command.add_option("--seed", options.seed, "For the kernels' data")->capture_default_str();
    command.add_flag("--quick", isQuick, "Only small sizes, and no rates");
    command.add_option("--probe", probedGpu)->group("");
    command.add_option("--hip-runtime", probedHipRuntime)->group("");
    command.callback([this] { run(); });
  }

  void run() {
    if (probedGpu >= 0) {
      const auto gpu = probedHipRuntime.empty() ? despina::Device::cuda(probedGpu) : despina::Device::hip(probedGpu);
      return despina::selftest::probe(gpu, probedHipRuntime);
    }
    options.measuresRates = !isQuick;
    std::vector devices = {despina::Device::cpu()};
    for (int i = 0; only != "cpu" && i < despina::cudaDeviceCount(); ++i) devices.push_back(despina::Device::cuda(i));
    for (int i = 0; only != "cpu" && i < despina::hipDeviceCount(); ++i) devices.push_back(despina::Device::hip(i));
    std::erase_if(devices, [&](despina::Device device) { return !only.empty() && toString(device) != only; });
    if (devices.empty()) throw CLI::ValidationError("--device", "this machine has no " + only);
    std::cout << "despina " DESPINA_VERSION ", build " << despina::cache::buildKey().substr(0, 8) << ", seed "
              << options.seed << '\n';
    for (const despina::Device device : devices) test(device);
  }

  /// The table is Markdown.
  void test(despina::Device device) {
    const auto show = [](const despina::selftest::Row& row, const std::string& result) {
      std::cout << "| " << std::left << std::setw(26) << row.kernel << " | " << std::setw(23) << row.instruction
                << " | " << std::right << std::setw(14) << row.rate << " | " << result << " |" << std::endl;
    };
    std::cout << '\n' << toString(device) << ": " << despina::selftest::describe(device) << std::endl;
    if (const std::string verdict = device.isGpu() ? despina::selftest::renewVerdict(device) : ""; !verdict.empty())
      std::cout << "Note: " << verdict << ".\n";
    std::cout << '\n';
    show({"Kernel", "", "Matrix instruction", "Rate"}, "Result");
    show({std::string(26, '-'), "", std::string(23, '-'), std::string(13, '-') + ':'}, "------");
    hasFailed |= !despina::selftest::run(device, options, [&](const despina::selftest::Row& row) {
      show(row, row.problem.empty() ? "agrees" : "FAILS: " + row.problem);
    });
  }
};

void showCache(bool clears) {
  if (clears) despina::cache::clear();
  const auto [entries, bytes, limit] = despina::cache::usage();
  const auto megabytes = [](uint64_t count) { return static_cast<double>(count) / (1 << 20); };
  std::cout << despina::cache::directory() << ": " << entries << (entries == 1 ? " entry, " : " entries, ")
            << std::fixed << std::setprecision(1) << megabytes(bytes) << " of " << megabytes(limit) << " MB\n";
}

int runProgram(int count, char** words) {
  CLI::App program("Despina compiles Triton kernels for NVIDIA and AMD GPUs, and for CPUs.", "despina");
  program.set_version_flag("--version", "despina " DESPINA_VERSION);
  program.require_subcommand(1);

  CompileCommand compile(
      *program.add_subcommand("compile", "Compile one kernel, with no need for a GPU or for Python"));
  ExplainCommand explain(
      *program.add_subcommand("explain", "Annotate a kernel's source: as text, or with -o FILE.html"));

  SelfTestCommand selfTest(
      *program.add_subcommand("selftest", "Check kernels against the evaluator, on the CPU and on each GPU"));

  bool clears = false;
  CLI::App* cache = program.add_subcommand("cache", "Show the disk cache");
  cache->add_flag("--clear", clears, "Empty it first");
  cache->callback([&] { showCache(clears); });

  try {
    program.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? 0 : 2;
  }
  return selfTest.hasFailed ? 1 : 0;
}

}  // namespace

int main(int count, char** words) {
  try {
    return runProgram(count, words);
  } catch (const despina::Error& error) {
    std::cerr << (error.diagnostic().where.line == 0 ? "despina: " : "") << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "despina: " << error.what() << '\n';
  }
  return 1;
}

#include "runtime/export/c_launcher.h"

#include <algorithm>
#include <cctype>

#include "cpu/run/frame.h"
#include "cpu/run/manifest.h"
#include "despina/error.h"
#include "runtime/cuda/cuda_driver.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

constexpr std::string_view kBanner = "/* Made by `despina compile`. */\n";

// In these templates, `@name@` stands for text that is filled in.

constexpr std::string_view kCpuTemplate = R"(#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct frame {
  const uint64_t* arguments;
  int32_t program[3], grid[3];
  int64_t cache_share;
  int64_t (*poll)(struct frame*);
  void (*fail)(struct frame*, int64_t site);
  void (*print)(void);
  void (*math)(struct frame*, int64_t site, int64_t lanes, uint64_t* bits);
  _Atomic int* status;
};

__asm__(".pushsection .text\n"
@assembly@    ".popsection\n");
__attribute__((visibility("hidden"))) void despina_program(struct frame*, void* arena) __asm__("@entry@");

static int64_t despina_poll(struct frame* frame) { return *frame->status; }

static void despina_fail(struct frame* frame, int64_t site) {
  (void)site;
  *frame->status = -2;
}

static void despina_math(struct frame* frame, int64_t site, int64_t lanes, uint64_t* bits) {
  (void)frame, (void)bits;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    switch (site) {
@math@    }
  }
}

@prototype@ {
@checks@  uint64_t despina_arguments[@count@ + 1] = {0};
@arguments@  const int64_t despina_count = (int64_t)grid_x * grid_y * grid_z;
  _Atomic int64_t despina_next = 0;
  _Atomic int despina_status = 0;
#ifdef _OPENMP
#pragma omp parallel if (despina_count > 1)
#endif
  {
    struct frame frame = {despina_arguments, {0}, {grid_x, grid_y, grid_z}, INT64_MAX, despina_poll, despina_fail, 0,
                          despina_math, &despina_status};
    void* arena = aligned_alloc(64, @arena@);
    if (!arena) despina_status = -3;
    /* In ascending order, since a program may wait for an earlier one. */
    for (int64_t n = despina_next++; n < despina_count && despina_status == 0; n = despina_next++) {
      frame.program[0] = (int32_t)(n % grid_x);
      frame.program[1] = (int32_t)(n / grid_x % grid_y);
      frame.program[2] = (int32_t)(n / grid_x / grid_y);
      despina_program(&frame, arena);
    }
    free(arena);
  }
  return despina_status;
}
)";

constexpr std::string_view kGpuTemplate = R"(#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

/* From the CUDA driver API, so that no toolkit is needed to compile this. */
int cuCtxGetCurrent(void**);
int cuCtxGetDevice(int*);
int cuDeviceGetAttribute(int*, int, int);
int cuModuleLoadData(void**, const void*);
int cuModuleGetFunction(void**, void*, const char*);
int cuModuleGetGlobal_v2(uint64_t*, size_t*, void*, const char*);
int cuFuncSetAttribute(void*, int, int);
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int*, void*, int, size_t);
int cuTensorMapEncodeTiled(void*, int, unsigned, uint64_t, const uint64_t*, const uint64_t*, const uint32_t*,
                           const uint32_t*, int, int, int, int);
int cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
int cuLaunchCooperativeKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**);

#define TRY(call) \
  do { \
    const int despina_result = (call); \
    if (despina_result != 0) return despina_result; \
  } while (0)
#define EXTENT(size) (uint64_t)((size) < 1 ? 1 : (size) > INT32_MAX ? INT32_MAX : (size))

static const char despina_ptx[] =
@ptx@    ;

struct loaded {
  void* context;
  void* function;
  uint64_t anchor;
  int resident_blocks;
};

/* Finds the kernel in the current context, or loads it there. */
static int despina_load(struct loaded* found) {
  static struct loaded known[64];
  static size_t count;
  void* module;
  int device, multiprocessors;
  TRY(cuCtxGetCurrent(&found->context));
  for (size_t i = 0; i < count; ++i) {
    if (known[i].context == found->context) return *found = known[i], 0;
  }
  TRY(cuModuleLoadData(&module, despina_ptx));
  TRY(cuModuleGetFunction(&found->function, module, "@entry@"));
@anchor@  TRY(cuFuncSetAttribute(found->function, 8 /* dynamic shared memory */, @shared@));
  TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor(&found->resident_blocks, found->function, @threads@, @shared@));
  TRY(cuCtxGetDevice(&device));
  TRY(cuDeviceGetAttribute(&multiprocessors, 16, device));
  found->resident_blocks *= multiprocessors * @rounds@;
  if (count < sizeof known / sizeof *known) known[count++] = *found;
  return 0;
}

@prototype@ {
@checks@  static pthread_mutex_t despina_lock = PTHREAD_MUTEX_INITIALIZER;
  struct loaded despina_kernel;
  pthread_mutex_lock(&despina_lock);
  const int despina_status = despina_load(&despina_kernel);
  pthread_mutex_unlock(&despina_lock);
  TRY(despina_status);
@maps@  void* despina_parameters[] = {@parameters@NULL};
@blocks@  return @launch@(despina_kernel.function, @grid@, @threads@, 1, 1, @shared@, stream, despina_parameters@extra@);
}
)";

constexpr std::string_view kPersistentBlocks = R"(  int64_t despina_blocks = (int64_t)grid_x * grid_y * grid_z;
  if (despina_blocks > INT32_MAX) return -1;
  if (despina_blocks > despina_kernel.resident_blocks@and_groups_are_large@) despina_blocks = despina_kernel.resident_blocks;
)";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string filled(std::string_view pattern, const std::map<std::string_view, std::string>& fields) {
  std::string text;
  for (size_t open = 0; (open = pattern.find('@')) != std::string_view::npos;) {
    const size_t close = pattern.find('@', open + 1);
    text.append(pattern.substr(0, open)).append(fields.at(pattern.substr(open + 1, close - open - 1)));
    pattern.remove_prefix(close + 1);
  }
  return text.append(pattern);
}

/// One string literal for each line that `keeps` accepts.
std::string literals(std::string_view text, bool (*keeps)(std::string_view line)) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!keeps(line)) continue;
    result += "    \"";
    for (const unsigned char c : line) {
      const bool isPlain = (c >= ' ' && c < 0x7f && c != '"' && c != '\\' && c != '?') || c == '\t';
      result += isPlain ? std::string(1, static_cast<char>(c)) : format("\\{:03o}", c);
    }
    result += "\\n\"\n";
  }
  return result;
}

/// The directives that describe a whole file would clash with the C compiler's own.
bool belongsInAssembly(std::string_view line) {
  constexpr std::string_view kFileWide[] = {"\t.file", "\t.ident", "\t.addrsig", "\t.globl", "\t.section\t\".note"};
  return std::none_of(std::begin(kFileWide), std::end(kFileWide),
                      [&](auto directive) { return line.starts_with(directive); });
}

std::string identifier(std::string_view name) {
  std::string result;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0 || c == '_') result += static_cast<char>(c);
    if (c >= 0x80) result += format("x{:02x}", c);
    if (c == '.' || c == '[') result += '_';
  }
  return result;
}

/// Floats that C lacks travel as their bits.
std::string cType(const KernelType& type) {
  const DType scalar = type.scalar;
  const bool isNative = !isFloat(scalar) || bitWidth(scalar) >= 32;
  std::string name = format("{}int{}_t", isSigned(scalar) ? "" : "u", 8 * byteSize(scalar));
  if (isFloat(scalar) && isNative) name = scalar == DType::F32 ? "float" : "double";
  if (type.indirection == 0) return name;
  return format("{}{}*", type.readOnly ? "const " : "", isNative && type.indirection == 1 ? name : "void");
}

/// The case of `despina_math` for one of the functions that the code leaves to libm.
std::string mathCase(size_t site, const cpu::Manifest::Math& math) {
  constexpr std::string_view kLibm =
      " acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fdim floor fma fmod "
      "hypot ldexp lgamma llrint llround log log10 log1p log2 logb nearbyint pow remainder rint round sin sinh sqrt "
      "tan "
      "tanh tgamma trunc ";
  const auto isNative = [](DType type) { return bitWidth(type) >= 32; };
  if (kLibm.find(" " + math.name + " ") == std::string_view::npos || !isNative(math.result) ||
      !std::all_of(math.operands.begin(), math.operands.end(), isNative)) {
    throw Error("unsupported-in-c",
                format("C's own library has no {}, so this kernel needs Despina to run", math.name));
  }
  std::string text = format("      case {}: {{\n", site);
  std::vector<std::string> operands;
  for (const DType type : math.operands) {
    const size_t n = operands.size();
    operands.push_back(format("x{}", n));
    text +=
        format("        {0} x{1};\n        memcpy(&x{1}, &bits[{1} * lanes + lane], sizeof x{1});\n", cType({type}), n);
  }
  return text +
         format("        const {0} result = ({0}){1}({2});\n", cType({math.result}), math.name, join(operands, ", ")) +
         "        bits[lane] = 0;\n        memcpy(&bits[lane], &result, sizeof result);\n        break;\n      }\n";
}

}  // namespace

CLauncher::CLauncher(const Job& job, std::vector<KernelType> types) : job_(job), types_(std::move(types)) {
  // The suffix keeps a parameter's name clear of C's keywords, of its macros and of the launcher's own names.
  for (const ir::Parameter& parameter : job.function.parameters) {
    std::string name = identifier(parameter.name) + "_";
    while (std::find(names_.begin(), names_.end(), name) != names_.end()) name += '_';
    names_.push_back(name);
  }
}

std::string CLauncher::prototype() const {
  std::string text = format("int launch_{}({}int32_t grid_x, int32_t grid_y, int32_t grid_z",
                            identifier(job_.function.name), job_.target.isGpu() ? "void* stream, " : "");
  for (size_t i = 0; i < names_.size(); ++i) text += format(", {} {}", cType(types_[i]), names_[i]);
  return text + ")";
}

std::string CLauncher::header() const {
  const std::string usage =
      job_.target.isGpu()
          ? format(
                "/* Launches on a stream of the current CUDA context, for an sm_{}. Link with -lcuda.\n"
                "   Gives 0, or -1 if an argument breaks a promise of the signature, or the driver's CUresult. */",
                job_.target.architecture)
          : "/* Runs the grid: on all cores if compiled with -fopenmp. Link with -lm. Gives 0, or -1 if an argument "
            "breaks\n"
            "   a promise of the signature, -2 if an assertion fails, -3 if memory runs out. */";
  return format("{}#pragma once\n\n#include <stdint.h>\n\n{}\n#ifdef __cplusplus\nextern \"C\"\n#endif\n{};\n", kBanner,
                usage, prototype());
}

std::string CLauncher::promiseChecks() const {
  std::string text = "  if (grid_x < 0 || grid_y < 0 || grid_z < 0) return -1;\n";
  for (size_t i = 0; i < names_.size(); ++i) {
    const ir::Facts& facts = job_.function.parameters[i].facts;
    if (facts.divisor > 1) text += format("  if ((uint64_t){} % {} != 0) return -1;\n", names_[i], facts.divisor);
    if (facts.isOne) text += format("  if ({} != 1) return -1;\n", names_[i]);
    if (facts.isNonNegative) text += format("  if ((int64_t){} < 0) return -1;\n", names_[i]);
  }
  return text + "  if (grid_x == 0 || grid_y == 0 || grid_z == 0) return 0;\n";
}

std::string CLauncher::source() const {
  return std::string(kBanner) + (job_.target.isGpu() ? gpuSource() : cpuSource());
}

std::string CLauncher::cpuSource() const {
  static_assert(sizeof(cpu::Frame) == 72, "kCpuTemplate repeats this structure");
  if (job_.options.cooperative) throw Error("unsupported-in-c", "a cooperative launch needs Despina to run on a CPU");
  std::string assembly;
  const auto keepAssembly = [&](std::string_view form, const std::string& text) {
    if (form == "asm") assembly = text;
  };
  const cpu::Manifest manifest = cpu::Package::fromBytes(job_.compileForCpu(keepAssembly)).manifest;
  if (!manifest.prints.empty()) throw Error("unsupported-in-c", "a kernel that prints needs Despina to run on a CPU");

  std::string math;
  for (size_t site = 0; site < manifest.maths.size(); ++site) math += mathCase(site, manifest.maths[site]);
  std::string arguments;
  for (size_t i = 0; i < names_.size(); ++i)
    arguments += format("  memcpy(&despina_arguments[{0}], &{1}, sizeof {1});\n", i, names_[i]);
  return filled(kCpuTemplate,
                {{"assembly", literals(replaced(assembly, ".L", ".Ldespina"), belongsInAssembly)},
                 {"entry", cpu::kEntryName},
                 {"math", math},
                 {"prototype", prototype()},
                 {"checks", promiseChecks()},
                 {"count", std::to_string(names_.size())},
                 {"arguments", arguments},
                 {"arena", std::to_string((manifest.arenaBytes / cpu::kCacheLine + 1) * cpu::kCacheLine)}});
}

std::string CLauncher::spell(const gpu::LaunchExpression& expression) const {
  using Kind = gpu::LaunchExpression::Kind;
  const auto& [kind, value, operands] = expression;
  if (kind == Kind::Parameter) return "(int64_t)" + names_[value];
  if (operands.empty()) return format("INT64_C({})", value);
  if (kind == Kind::Quotient) return format("({1} > 0 ? {0} / {1} : 0)", spell(operands[0]), spell(operands[1]));
  return "(" + join(operands, kind == Kind::Sum ? " + " : " * ", [&](const auto& each) { return spell(each); }) + ")";
}

std::string CLauncher::encodeTensorMaps(const gpu::Program& program) const {
  if (program.tensorMaps.empty()) return {};
  std::string text = format("  _Alignas(128) char despina_maps[{}][128];\n", program.tensorMaps.size());
  for (size_t i = 0; i < program.tensorMaps.size(); ++i) {
    const gpu::TensorMap& map = program.tensorMaps[i];
    text += format(
        "  TRY(cuTensorMapEncodeTiled(despina_maps[{}], {}, {}, despina_kernel.anchor,\n      ((uint64_t[]){{{}}}),\n  "
        "    ((uint64_t[]){{{}0}}),\n"
        "      ((uint32_t[]){{{}}}), ((uint32_t[]){{1, 1, 1, 1, 1}}), 0, {}, {}, 0));\n",
        i, cuda::unsignedTypeOf(map.elementBytes), map.box.size(),
        join(map.extents, ", ", [&](const auto& extent) { return format("EXTENT({})", spell(extent)); }),
        join(map.strides, "", [&](const auto& stride) { return spell(stride) + ", "; }), join(map.box, ", "),
        cuda::swizzleOf(map.swizzleBytes), cuda::kPromoteTo128Bytes);
  }
  return text;
}

std::string CLauncher::gpuSource() const {
  const gpu::Program program = job_.compileForGpu({});
  std::string parameters = join(names_, "", [](const std::string& name) { return format("&{}, ", name); });
  const bool isPersistent = program.scheduler.isPersistent;
  const int groupAxis = program.scheduler.groupAxis;
  const std::string andGroupsAreLarge = groupAxis < 0 ? ""
                                                      : format(" && despina_blocks / grid_{} >= {}", "xyz"[groupAxis],
                                                               gpu::TileScheduler::kLeastGroupSize);
  if (isPersistent) parameters += "&grid_x, &grid_y, &grid_z, ";
  for (size_t i = 0; i < program.tensorMaps.size(); ++i) parameters += format("despina_maps[{}], ", i);
  const std::string findAnchor =
      format("  TRY(cuModuleGetGlobal_v2(&found->anchor, NULL, module, \"{}\"));\n", gpu::kTensorMapAnchor);
  return filled(
      kGpuTemplate,
      {{"anchor", program.tensorMaps.empty() ? "" : findAnchor},
       {"ptx", literals(program.ptx, [](std::string_view line) { return !line.empty(); })},
       {"entry", program.entry},
       {"shared", std::to_string(program.sharedBytes)},
       {"rounds", std::to_string(program.scheduler.rounds)},
       {"threads", std::to_string(program.threads)},
       {"prototype", prototype()},
       {"checks", promiseChecks()},
       {"launch", job_.options.cooperative ? "cuLaunchCooperativeKernel" : "cuLaunchKernel"},
       {"extra", job_.options.cooperative ? "" : ", NULL"},
       {"maps", encodeTensorMaps(program)},
       {"parameters", parameters},
       {"blocks", isPersistent ? filled(kPersistentBlocks, {{"and_groups_are_large", andGroupsAreLarge}}) : ""},
       {"grid", isPersistent ? "(unsigned)despina_blocks, 1, 1" : "grid_x, grid_y, grid_z"}});
}

}  // namespace despina::runtime

#include "cpu/machine/detection.h"

#include <sys/auxv.h>

#include <array>
#include <map>
#include <string_view>

#include "cpu/machine/target.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

/// Where CPUID reports a feature.
struct CpuidFeature {
  std::string_view name;  ///< LLVM's
  uint32_t leaf;
  uint32_t subleaf;
  char word;  ///< 'a' for EAX, and so on
  int bit;
  /// The first of the x86-64 levels that has it, if any does.
  int level = 0;
  /// The bits of XCR0 that say that the system saves its registers.
  uint32_t state = 0;
};

constexpr uint32_t kYmmState = 0x6;
constexpr uint32_t kZmmState = 0xe6;
constexpr uint32_t kExtendedLeaf = 0x80000001;

/// Those whose instructions a code generator may choose by itself, or that the back end asks for.
constexpr auto kCpuidFeatures = std::to_array<CpuidFeature>({
    {"sse3", 1, 0, 'c', 0, 2},
    {"ssse3", 1, 0, 'c', 9, 2},
    {"cx16", 1, 0, 'c', 13, 2},
    {"sse4.1", 1, 0, 'c', 19, 2},
    {"sse4.2", 1, 0, 'c', 20, 2},
    {"popcnt", 1, 0, 'c', 23, 2},
    {"sahf", kExtendedLeaf, 0, 'c', 0, 2},
    {"fma", 1, 0, 'c', 12, 3, kYmmState},
    {"movbe", 1, 0, 'c', 22, 3},
    {"avx", 1, 0, 'c', 28, 3, kYmmState},
    {"f16c", 1, 0, 'c', 29, 3, kYmmState},
    {"bmi", 7, 0, 'b', 3, 3},
    {"avx2", 7, 0, 'b', 5, 3, kYmmState},
    {"bmi2", 7, 0, 'b', 8, 3},
    {"lzcnt", kExtendedLeaf, 0, 'c', 5, 3},
    {"avx512f", 7, 0, 'b', 16, 4, kZmmState},
    {"avx512dq", 7, 0, 'b', 17, 4},
    {"avx512cd", 7, 0, 'b', 28, 4},
    {"avx512bw", 7, 0, 'b', 30, 4},
    {"avx512vl", 7, 0, 'b', 31, 4},
    {"avx512ifma", 7, 0, 'b', 21},
    {"avx512vbmi", 7, 0, 'c', 1},
    {"avx512vbmi2", 7, 0, 'c', 6},
    {"gfni", 7, 0, 'c', 8},
    {"avx512vnni", 7, 0, 'c', 11},
    {"avx512bitalg", 7, 0, 'c', 12},
    {"avx512vpopcntdq", 7, 0, 'c', 14},
    {"avx512fp16", 7, 0, 'd', 23},
    {"avxvnni", 7, 1, 'a', 4},
    {"avx512bf16", 7, 1, 'a', 5},
    {"avxifma", 7, 1, 'a', 23},
    {"avxvnniint8", 7, 1, 'd', 4},
    {"avxneconvert", 7, 1, 'd', 5},
    {"avxvnniint16", 7, 1, 'd', 10},
    {"egpr", 7, 1, 'd', 21},
    {"sse4a", kExtendedLeaf, 0, 'c', 6},
    {"xop", kExtendedLeaf, 0, 'c', 11},
    {"fma4", kExtendedLeaf, 0, 'c', 16},
    {"tbm", kExtendedLeaf, 0, 'c', 21},
});

Detection detectX86(const Target& target) {
  constexpr std::string_view kLevelPrefix = "x86-64-v";
  const int level = target.processor.starts_with(kLevelPrefix) ? target.processor.back() - '0' : 1;
  Detection detection{"defined(__x86_64__)", "#include <cpuid.h>\n"};
  std::map<std::tuple<uint32_t, uint32_t, char>, uint32_t> masks;
  uint32_t state = 0;
  for (const CpuidFeature& feature : kCpuidFeatures) {
    if (!target.has(feature.name) && (feature.level == 0 || feature.level > level)) continue;
    masks[{feature.leaf, feature.subleaf, feature.word}] |= 1U << feature.bit;
    state |= feature.state;
    ++detection.rank;
  }
  if (state != 0) masks[{1, 0, 'c'}] |= 1U << 27;  // XGETBV is enabled
  std::string& test = detection.test;
  if (!masks.empty()) test = "  unsigned a, b, c, d;\n";
  for (const auto& [place, mask] : masks) {
    const auto& [leaf, subleaf, word] = place;
    test += format("  if (!__get_cpuid_count({:#x}, {}, &a, &b, &c, &d) || (~{} & {:#x})) return false;\n", leaf,
                   subleaf, word, mask);
  }
  if (state != 0) {
    test += format(
        "  __asm__ volatile(\"xgetbv\" : \"=a\"(a), \"=d\"(d) : \"c\"(0));\n  if (~a & {:#x}) return false;\n", state);
  }
  if (target.hasMatrixUnit) {
    detection.includes += "#include <sys/syscall.h>\n";
    test += "  if (syscall(SYS_arch_prctl, 0x1023, 18) != 0) return false; /* asks for the tile registers */\n";
    ++detection.rank;
  }
  test += "  return true;\n";
  return detection;
}

/// Where Linux reports a feature of AArch64.
struct Capability {
  std::string_view name;  ///< LLVM's, and GCC's
  unsigned long word;     ///< of the auxiliary vector
  int bit;
};

constexpr std::array kArmCapabilities = {Capability{"lse", AT_HWCAP, 8}, Capability{"dotprod", AT_HWCAP, 20},
                                         Capability{"bf16", AT_HWCAP2, 14}};

Detection detectArm(const Target& target) {
  Detection detection{"defined(__aarch64__)", "#include <sys/auxv.h>\n"};
  std::string extensions;
  for (const auto& [name, word, bit] : kArmCapabilities) {
    if (!target.has(name)) continue;
    detection.test +=
        format("  if (!(getauxval({}) >> {} & 1)) return false;\n", word == AT_HWCAP ? "AT_HWCAP" : "AT_HWCAP2", bit);
    extensions += format("+{}", name);
    ++detection.rank;
  }
  detection.test += "  return true;\n";
  if (!extensions.empty()) detection.targetAttribute = "arch=armv8.2-a" + extensions;
  return detection;
}

}  // namespace

Detection detectionOf(const Options& options) {
  const Target target = Target::of(options);
  return target.instructionSet == InstructionSet::X86 ? detectX86(target) : detectArm(target);
}

std::string featuresOfArmHost() {
  std::string features = "+neon";
  for (const auto& [name, word, bit] : kArmCapabilities) {
    if ((getauxval(word) >> bit & 1) != 0) features += format(",+{}", name);
  }
  return features;
}

}  // namespace despina::cpu

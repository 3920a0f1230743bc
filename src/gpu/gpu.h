#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "despina/grid.h"
#include "gpu/target.h"
#include "ir/function.h"

namespace despina::gpu {

struct Decisions;
struct Program;

/// What the vendor's assembler makes of a kernel.
struct Assembly {
  /// A cubin, or a code object.
  std::string binary;
  /// For each thread.
  int registers = 0;
  int spilledBytes = 0;
  /// Whether it had to make each `wgmma` wait for the one before, as it does when short of registers.
  bool serializesWgmma = false;
};

struct Options {
  TargetInfo target = TargetInfo::of(90);
  /// Tuning hints, which the compiler may overrule while the kernel cannot tell.
  int warps = 4;
  int stages = 3;
  /// The most registers a thread may use, unless 0.
  int maxRegisters = 0;
  /// Whether the launch keeps all programs resident at once, so that they may wait for each other.
  bool cooperative = false;
  /// Whether a launcher that knows no recipe must be able to launch it: with a block for each program, no clusters, and
  /// only the function's own parameters.
  bool standalone = false;
  /// Whether the caller has a version with smaller tiles, so that one which spills counts as out of resources.
  bool refusesSpills = false;
  /// Assembles a candidate, if there is an assembler. Without one, registers are only estimated.
  std::function<std::optional<Assembly>(const Program&)> assemble;
  /// Told what was decided, once the kernel fits.
  std::function<void(const Decisions&)> inspect;
};

/// An integer that each launch works out from its arguments, in 64 bits.
struct LaunchExpression {
  enum class Kind : uint8_t {
    Constant,
    /// The integer parameter number `value`, extended by its signedness.
    Parameter,
    Sum,
    Product,
    /// Of two operands; 0 unless the divisor is positive.
    Quotient,
    /// Of two signed operands.
    Minimum,
    Maximum,
  };

  Kind kind = Kind::Constant;
  int64_t value = 0;
  std::vector<LaunchExpression> operands;

  bool operator==(const LaunchExpression&) const = default;
};

/// How to encode one tensor map with cuTensorMapEncodeTiled. The elements' strides are 1; there is no interleaving, L2
/// promotion is 128 bytes, and the fill is zero.
struct TensorMap {
  /// Numbered as CUtensorMapDataType. Copies move unsigned integers; only sums need the true type.
  enum class Element : uint8_t { U8 = 0, U16 = 1, U32 = 2, U64 = 4, F16 = 6, F32 = 7, BF16 = 9 };

  /// The parameter that is its base address. With -1 that is `kTensorMapAnchor`, whatever the arguments are, and the
  /// kernel puts the address into the coordinates.
  int base = -1;
  Element element = Element::U8;
  int swizzleBytes = 0;  ///< 0, 32, 64 or 128
  std::vector<int> box;  ///< innermost axis first, as in the next two
  /// To be clamped to 1 .. 2^31 - 1.
  std::vector<LaunchExpression> extents;
  /// In bytes, for every axis but the innermost.
  std::vector<LaunchExpression> strides;

  bool operator==(const TensorMap&) const = default;
};

/// A global variable in the PTX of a kernel that has such maps. It holds nothing. But while TMA fills in
/// elements that are out of bounds it touches memory near the map's base, so the base must be real.
inline constexpr const char* kTensorMapAnchor = "despina_anchor";
inline constexpr int kTensorMapAnchorBytes = 128 * 1024;

/// A function of libdevice that the PTX declares and calls. It must be linked in, as an `extern "C" __device__`
/// function named `symbol`.
struct ExternalFunction {
  std::string symbol;
  std::string name;  ///< the `text` of the IR's `math` operation
  DType result{};
  std::vector<DType> operands;
};

/// On a GPU whose driver has no `printf` of its own, a kernel records what it prints, and the host words it.
/// This is one operand of a `print`, or a `print` that has none.
struct PrintSite {
  std::string text;
  bool hasOperand = false;
  DType dtype{};
  ir::Shape shape;
  bool hex = false;
  int operand = -1;  ///< its position, if there are several
};

/// One printed line.
struct PrintRecord {
  uint32_t site;
  std::array<int32_t, 3> program;
  /// Of the element in its tile, in row-major order.
  uint64_t position;
  /// The element is in the low bits; the rest may be anything.
  uint64_t bits;
};

/// Room for `capacity` records follows this. A thread takes the next by adding to `count`, and drops one past the end.
struct alignas(sizeof(PrintRecord)) PrintBuffer {
  uint32_t count = 0;
  uint32_t capacity = 0;
};

/// How the programs of a grid are shared among blocks.
struct TileScheduler {
  /// If set, each block loops over programs. Launch it on a one-dimensional grid of `rounds` times as many blocks as
  /// are resident at once on the device, or of as many as there are programs if that is fewer.
  bool isPersistent = false;
  int rounds = 1;
  /// Unless -1, every block visits every index along this axis, to count that group's live programs. That pays only if
  /// a group has `kLeastGroupSize` programs; if not, launch a block for each program.
  int groupAxis = -1;
  /// For blocks to form clusters, the grid's size along this axis must be even; if it is -1, that along any.
  int clusterAxis = -1;

  static constexpr int kLeastGroupSize = 32;
};

/// A compiled kernel, and how to launch it. The kernel takes, in order: the function's parameters, each in its size in
/// memory; the grid's three sizes as i32, if `programsPerBlock` is not all 1; those sizes divided by it, if it is
/// persistent; the tensor maps, 128 bytes each, by value; and the address of a PrintBuffer, if it has print sites.
struct Program {
  std::string entry;
  /// PTX for NVIDIA, and LLVM IR for AMD.
  std::string text;
  int threads = 0;
  int sharedBytes = 0;  ///< all dynamic
  /// For fused programs. The grid is divided by this, rounding up, before anything else is done with it.
  Grid programsPerBlock;
  TileScheduler scheduler;
  /// If set, and the grid is even, it may be launched in clusters of two blocks, which share loads by TMA multicast.
  bool usesMulticast = false;
  std::vector<TensorMap> tensorMaps;
  std::vector<ExternalFunction> externals;
  std::vector<PrintSite> printSites;
  /// The tensor-core instruction of each `dot` that has one.
  std::map<ir::OpId, std::string> dotInstructions;
  /// If it was assembled while it was being fitted.
  std::optional<Assembly> assembly;

  bool hasAnchor() const { return std::ranges::count(tensorMaps, -1, &TensorMap::base) > 0; }
};

/// Told the text of each intermediate form.
using Observer = std::function<void(std::string_view stage, const std::string& text)>;

/// Compiles an optimised function. Throws Error for what the target cannot do; "out-of-resources" names a kernel that
/// needs too much shared memory.
Program compile(ir::Function fn, const Options& options, const Observer& observe = {});

}  // namespace despina::gpu

#include "runtime/compile/gpu_binary.h"

#include <cstring>
#include <type_traits>

#include "support/check.h"

namespace despina::runtime {
namespace {

struct Writer {
  std::string bytes;

  void copy(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
};

struct Reader {
  std::string_view bytes;

  void copy(void* data, size_t size) {
    DESPINA_CHECK(size <= bytes.size());
    std::memcpy(data, bytes.data(), size);
    bytes.remove_prefix(size);
  }
};

/// Walks a value for either direction. Structures are taken apart by structured bindings, so that a new field fails to
/// compile until it is listed here.
template <typename Stream>
struct Archive : Stream {
  template <typename... Ts>
  void fields(Ts&... values) {
    (field(values), ...);
  }

  template <typename T>
    requires std::is_scalar_v<T>
  void field(T& value) {
    this->copy(&value, sizeof value);
  }

  void field(std::string& text) {
    transferSize(text);
    this->copy(text.data(), text.size());
  }

  template <typename T>
  void field(std::vector<T>& items) {
    transferSize(items);
    for (T& item : items) field(item);
  }

  void field(gpu::LaunchExpression& expression) {
    auto& [kind, value, operands] = expression;
    fields(kind, value, operands);
  }

  void field(gpu::TensorMap& map) {
    auto& [base, element, swizzleBytes, box, extents, strides] = map;
    fields(base, element, swizzleBytes, box, extents, strides);
  }

  void field(gpu::ExternalFunction& function) {
    auto& [symbol, name, result, operands] = function;
    fields(symbol, name, result, operands);
  }

  void field(gpu::PrintSite& site) {
    auto& [text, hasOperand, dtype, shape, hex, operand] = site;
    fields(text, hasOperand, dtype, shape, hex, operand);
  }

  void field(gpu::TileScheduler& scheduler) {
    auto& [isPersistent, rounds, groupAxis, clusterAxis] = scheduler;
    fields(isPersistent, rounds, groupAxis, clusterAxis);
  }

  void field(gpu::Program& program) {
    auto& [entry, text, threads, sharedBytes, programsPerBlock, scheduler, usesMulticast, tensorMaps, externals,
           printSites, dotInstructionsThatAreNotKept, assemblyThatIsNotKept] = program;
    fields(entry, text, threads, sharedBytes, programsPerBlock.x, programsPerBlock.y, programsPerBlock.z, scheduler,
           usesMulticast, tensorMaps, externals, printSites);
  }

  template <typename Container>
  void transferSize(Container& container) {
    size_t size = container.size();
    field(size);
    container.resize(size);
  }
};

}  // namespace

std::string serialize(GpuBinary binary) {
  Archive<Writer> archive;
  archive.fields(binary.program, binary.image, binary.registers, binary.spilledBytes);
  return archive.bytes;
}

GpuBinary deserialize(std::string_view bytes) {
  GpuBinary binary;
  Archive<Reader>{{bytes}}.fields(binary.program, binary.image, binary.registers, binary.spilledBytes);
  return binary;
}

}  // namespace despina::runtime

#pragma once

#include <forward_list>
#include <memory_resource>
#include <optional>

#include "despina/kernel.h"
#include "helpers.h"

namespace despina::python {

/// What the instances of a class are to a launch. The order is that of Category in runtime/_bridge.py.
enum class Category : uint8_t { TorchTensor, NumpyArray, Tensor, Descriptor, Flag, Integer, Real, Constant, Unknown };

Category categoryOf(nb::handle object);

/// Python names a GPU by its index, and the CPU by -1. Unless it is said, the vendor is the one that the process uses.
Device deviceAt(int gpu, bool isHip);
Device deviceAt(int gpu);

/// Lets the tests run one launch on any back end.
struct Redirection {
  std::optional<bool> interprets;
  int architecture = 0;
  /// Presents host tensors as this GPU's memory, after showing their storage to `onStorage(address, size)`.
  std::optional<Device> gpu;
  nb::handle onStorage;
};

extern Redirection redirection;

/// What the whole process has asked for, of kernels that were defined before too. See `emulate` in _native.pyi.
struct Modes {
  bool checks = false;
  int emulates = 0;
  nb::handle vetLaunch;
};

extern Modes modes;

/// Reads the arguments of one launch, and owns what they refer to.
class ArgumentReader {
 public:
  ArgumentReader(const Kernel& kernel, std::pmr::memory_resource& arena)
      : kernel_(kernel), allocator_(&arena), constants_(&arena), streams_(&arena) {}

  Argument read(nb::handle object, const Parameter& parameter);

  /// Has it find each tensor's axes too, which only the checker wants.
  bool readsAxes = false;
  /// Whether it is for `warmup`, where an object may only stand for a tensor.
  bool onlyCompiles = false;

  /// Sets the device and the streams from the tensors that have been read.
  void place(LaunchOptions& options);

  /// A list of the DLPack capsules, whose memory lasts only as long as they do. Null if there are none.
  const nb::object& capsules() const { return capsules_; }

 private:
  Argument readInteger(nb::handle integer, const Parameter& parameter);
  Argument readSequence(nb::handle sequence, const Parameter& parameter);
  Argument readDescriptor(nb::handle descriptor, const Parameter& parameter);
  Argument readConstant(nb::handle object);
  Pointer readTensor(nb::handle tensor, Category category, const Parameter& parameter);
  Pointer askPython(nb::handle tensor, const Parameter& parameter);
  std::span<const Pointer::Axis> readTensorAxes(nb::handle tensor);
  [[noreturn]] void refuse(const Parameter& parameter, const std::string& problem) const;

  const Kernel& kernel_;
  std::pmr::polymorphic_allocator<> allocator_;
  std::pmr::forward_list<Constant> constants_;
  std::optional<Device> device_;
  bool hasTorchTensorOnGpu_ = false;
  /// Those on which other libraries' arrays are in use, each once.
  std::pmr::vector<void*> streams_;
  nb::object capsules_;
};

}  // namespace despina::python

#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "despina/kernel.h"
#include "ir/facts.h"

namespace despina::runtime {

/// What picks one compiled variant of a kernel. Values that do not fit in words are compared as `constants`.
struct Key {
  std::vector<uint64_t> words;
  std::vector<Constant> constants;
};

/// A number stays one, so that it can be a run-time value too. Anything else refers to `constant`.
Argument argumentFrom(const Constant& constant);

/// A pointer among a launch's values.
struct BoundPointer {
  const Pointer* pointer;
  const Parameter* parameter;
  size_t position;
};

inline bool isEmulated(Device device, const CompileOptions& options) {
  return options.emulates != 0 && !device.isGpu();
}

/// Without those that the code that will run has no use for, and that would only make more variants.
ir::Facts usableFacts(ir::Facts facts, Device device, const CompileOptions& options);

/// The arguments of one launch, matched to the parameters and sorted into what the code depends on (the key) and what
/// it is given (the values). This is the hot part of a launch, and allocates nothing for any usual number of arguments.
class Call {
 public:
  Call(std::string_view kernelName, const std::vector<Parameter>& parameters, std::span<const Argument> arguments,
       const LaunchOptions& options);

  Device device() const { return device_; }
  /// The bit patterns of the IR's parameters, and what is known about them.
  std::span<const uint64_t> values() const { return values_; }
  std::span<const ir::Facts> facts() const { return facts_; }
  std::span<const BoundPointer> pointers() const { return pointers_; }
  /// Gives the kernel another pointer in place of `pointers()[index]`. The same facts must hold of it.
  void redirect(size_t index, const Pointer& pointer);

  /// Makes the launch a large one, whose indices are 64-bit. This changes the key.
  void forgetSpans(const CompileOptions& options);

  uint64_t hash() const;
  bool matches(const Key& key) const;
  Key key() const;
  /// A hash of the device, the tensors' types, and the values given for the parameters at these positions.
  uint64_t tuningKey(std::span<const size_t> positions) const;

  /// The arguments as the front end takes them.
  std::vector<Constant> signature() const;

 private:
  void arrange(std::span<const Argument> arguments);
  void bind(const Argument& argument, const Parameter& parameter);
  void bindNumber(const Argument& argument, const Parameter& parameter);
  void bindPointer(const Pointer& pointer, const Parameter& parameter);
  void bindDescriptor(const TensorDescriptor& descriptor, const Parameter& parameter);
  void bindInteger(DType type, int64_t value, const Parameter& parameter);
  void chooseDevice();
  void groupOverlaps();
  void finishKey(const CompileOptions& options);
  Constant describe(const Argument& argument, const Parameter& parameter) const;
  [[noreturn]] void refuse(const char* name, const Parameter& parameter, std::string_view problem) const;

  std::string_view kernelName_;
  const std::vector<Parameter>& parameters_;
  Device device_;
  size_t wordsOfArguments_ = 0;  ///< in the key, before those of the facts and the options

  std::byte storage_[1 << 14];
  std::pmr::monotonic_buffer_resource arena_{storage_, sizeof storage_};
  std::span<const Argument> arguments_;
  std::pmr::vector<Argument> arranged_{&arena_};
  std::pmr::vector<uint64_t> words_{&arena_};
  std::pmr::vector<const Constant*> constants_{&arena_};
  std::pmr::vector<uint64_t> values_{&arena_};
  std::pmr::vector<ir::Facts> facts_{&arena_};
  std::pmr::vector<BoundPointer> pointers_{&arena_};
};

}  // namespace despina::runtime

#pragma once

#include <string_view>
#include <vector>

#include "despina/kernel.h"
#include "ir/facts.h"

namespace despina::runtime {

/// The front end's arguments, and the type of each of the IR's parameters with what is promised of it.
struct Signature {
  std::vector<Constant> arguments;
  std::vector<KernelType> types;
  std::vector<ir::Facts> facts;
  /// The arguments without the defaults, which the front end gives the types that a launch would.
  std::vector<Constant> given;

  /// From text such as "*fp32:16".
  void addItem(std::string_view item);
  /// Adds the parameters of one argument, with what their types imply as well.
  void flatten(const Constant& argument, ir::Facts promise);

  /// The facts, changed to allow for integers near their types' limits.
  std::vector<ir::Facts> withAnyIntegers() const;

 private:
  void addValue(std::string_view item);
  void add(KernelType type, ir::Facts promise);

  /// Pointers that promise nothing share the first.
  uint8_t overlapGroups_ = 1;
};

Signature readSignature(const Kernel& kernel, std::string_view text);

}  // namespace despina::runtime

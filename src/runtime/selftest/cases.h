#pragma once

#include <string>
#include <vector>

#include "despina/kernel.h"

namespace despina::selftest {

/// What a tensor is filled with.
enum class Contents : uint8_t {
  /// From -2 to 2, so that sums of products are exact in any order, and at any precision of the operands.
  WholeNumbers,
  /// Any pairs of 4-bit floats.
  AnyBytes,
  /// Block scales from a half to 2.
  PowersOfTwo,
};

struct Tensor {
  DType dtype;
  int64_t size;
  Contents contents = Contents::WholeNumbers;
};

/// A launch of one of the functions in kernels.py.
struct Case {
  std::string name;
  std::string function;
  Grid grid;
  /// The last is the output.
  std::vector<Tensor> tensors;
  std::vector<Argument> others;
  int warps = 4;
  /// How far a result may be from the evaluator's, for each unit of its size and one more.
  double tolerance = 0;
  /// Of its matrix products. Without any, its rate is in bytes.
  double operations = 0;
};

enum class Size : uint8_t {
  /// With ragged edges, and more programs than a GPU has multiprocessors.
  ForChecking,
  ForTiming,
};

/// Those that the device has the types for, in the same order at either size.
std::vector<Case> casesFor(Device device, Size size);

}  // namespace despina::selftest

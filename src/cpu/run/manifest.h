#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "despina/error.h"
#include "despina/grid.h"
#include "ir/type.h"

namespace despina::cpu {

/// What the host must know to run a kernel's machine code. The code refers to the lists' entries by position.
struct Manifest {
  struct Print {
    std::string text;
    ir::Type type;
    bool hex = false;
    int operand = -1;
  };

  struct Math {
    std::string name;
    DType result{};
    std::vector<DType> operands;
  };

  int64_t parameterCount = 0;
  int64_t arenaBytes = 0;
  /// The code runs so many of the author's programs at once. Unless all are 1, its last parameters are the grid's
  /// sizes.
  Grid programsPerBlock;
  /// Whether a program may wait for another, which must then get a thread as soon as there is one.
  bool mayWait = false;
  std::vector<Diagnostic> assertions;
  std::vector<Print> prints;
  std::vector<Math> maths;
};

/// A compiled kernel as it is stored: a format version, a checksum, the manifest and an object file.
struct Package {
  Manifest manifest;
  std::string object;

  std::string toBytes() const;
  /// Throws the Error "bad-object".
  static Package fromBytes(std::string_view bytes);
};

}  // namespace despina::cpu

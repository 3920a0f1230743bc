#pragma once

#include <string>
#include <vector>

#include "runtime/compile/pipeline.h"

namespace despina::runtime {

/// What code takes for granted about its call, and C must therefore test.
struct Assumption {
  /// A C expression, in which `call` is a `despina_call` and `values` its values.
  std::string holds;
  std::string complaint;
  /// Of two variants that fit, the one whose assumptions weigh more is run.
  int weight = 1;

  bool operator==(const Assumption&) const = default;
};

/// Code that is yet to be compiled, and the calls that it is right for.
struct CVariant {
  Job job;
  std::string target;
  std::vector<Assumption> assumptions;
  /// Whether the kernel is missing something without it. The others are only faster.
  bool isGeneral = false;
};

/// What is asked of a parameter besides the IR's facts.
struct ParameterTerms {
  KernelType type;
  /// What its type implies, as for a tensor descriptor's parts.
  ir::Facts inherent;
  /// Whether a launch would run this very code for an integer near a limit.
  bool mayBeExtreme = false;
};

/// Every fact of the function's parameters as a test. Those about a pointer's memory are left out unless `knowsSizes`.
std::vector<Assumption> assumptionsOf(const ir::Function& function, const std::vector<ParameterTerms>& terms,
                                      bool knowsSizes);

/// The variant's twin in which neighbouring programs are fused, if a launch on this grid would run that.
std::optional<CVariant> forLargeGrids(CVariant variant, Grid grid);

}  // namespace despina::runtime

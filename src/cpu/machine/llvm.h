#pragma once

#include <string>
#include <string_view>

#include "cpu/cpu.h"
#include "cpu/machine/target.h"

// The only door to LLVM. Modules go in as text and LLVM's C interface does the rest, so nothing compiles its C++
// headers.

namespace despina::cpu::llvm {

std::string version();
std::string hostTriple();
std::string hostProcessor();
std::string hostFeatures();

/// Tidies a module of LLVM IR and makes an object file of it.
std::string compile(const std::string& module, const Target& target, const Observer& observe);

/// An object file linked into this process, for as long as this lives.
class LinkedObject {
 public:
  explicit LinkedObject(std::string_view object);
  ~LinkedObject();
  LinkedObject(const LinkedObject&) = delete;
  LinkedObject& operator=(const LinkedObject&) = delete;

  uint64_t address(const char* symbol) const;

 private:
  struct Jit;
  std::unique_ptr<Jit> jit_;
};

}  // namespace despina::cpu::llvm

#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "despina/kernel.h"
#include "runtime/launch/call.h"
#include "runtime/launch/executable.h"
#include "support/fork.h"

namespace despina {

/// A kernel's compiled variants. None is ever removed, so launches use them without holding a lock.
struct Kernel::State {
  /// The code for one key, as long as the globals that went into it keep their values.
  struct Version {
    std::vector<frontend::Read> reads;
    std::unique_ptr<runtime::Executable> executable;
    std::unique_ptr<const Version> older;
  };

  struct Variant {
    runtime::Key key;
    ForkSafeMutex compiling;  ///< threads that miss together compile once
    std::unique_ptr<const Version> versions;
    std::atomic<const Version*> newest = nullptr;

    const runtime::Executable* find() const;
  };

  Variant& variantFor(const runtime::Call& call);
  runtime::Translation translate(const std::vector<Constant>& signature, std::span<const ir::Facts> facts,
                                 const runtime::Target& target, const CompileOptions& options,
                                 std::string_view codeName = {}) const;
  const runtime::Executable& compile(Variant& variant, const runtime::Call& call, Grid grid,
                                     const LaunchOptions& launch) const;

  std::string name;
  std::shared_ptr<const Host> function;
  std::vector<Parameter> parameters;
  ForkSafeMutex mutex;
  std::unordered_multimap<uint64_t, std::unique_ptr<Variant>> variants;
};

}  // namespace despina

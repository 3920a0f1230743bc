#pragma once

#include <string>
#include <string_view>

namespace despina::cpu {

/// What is written to standard error if a thread touches memory that is not there while it runs a kernel. The signal
/// then goes to whoever had it before.
class CrashNote {
 public:
  explicit CrashNote(std::string_view kernel);

  /// The note applies to this thread for as long as this lives.
  class Scope {
   public:
    explicit Scope(const CrashNote& note);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const void* outer_;
  };

 private:
  std::string text_;
};

}  // namespace despina::cpu

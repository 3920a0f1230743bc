#pragma once

#include <memory>

#include "helpers.h"

// Compiled code holds Python objects: its function, the globals that it read, constexpr arguments. The function holds
// the code in turn, so Python's collector frees neither unless it is shown those references.

namespace despina::python {

/// A reference that any thread may drop.
using Shared = std::shared_ptr<PyObject>;

/// It belongs to the References in whose Scope this thread is, if any.
Shared share(nb::handle object);

/// The Shared references that one Python object answers for. The GIL guards it.
class References {
 public:
  /// While this lives, whatever the thread shares must end up held by that object alone, or be dropped.
  class Scope {
   public:
    explicit Scope(References& references);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    References* outer_;
  };

  References() = default;
  ~References();
  References(const References&) = delete;
  References& operator=(const References&) = delete;

  /// For a `tp_traverse`.
  int traverse(visitproc visit, void* arg) const;

 private:
  friend Shared share(nb::handle object);
  struct Entry;

  /// A ring, so that an entry can leave without a search.
  struct Link {
    Link* previous = this;
    Link* next = this;

    void leave();
  };

  Link entries_;
};

}  // namespace despina::python

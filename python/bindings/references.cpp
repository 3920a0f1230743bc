#include "references.h"

#include <utility>

namespace despina::python {
namespace {

thread_local References* currentReferences = nullptr;

}  // namespace

struct References::Entry : Link {
  PyObject* object = nullptr;
};

void References::Link::leave() {
  previous->next = next;
  next->previous = previous;
  previous = next = this;
}

Shared share(nb::handle object) {
  auto* entry = new References::Entry;
  entry->object = object.inc_ref().ptr();
  if (currentReferences != nullptr) {
    References::Link& ring = currentReferences->entries_;
    entry->previous = &ring;
    entry->next = ring.next;
    ring.next = ring.next->previous = entry;
  }
  return {entry->object, [entry](PyObject* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            entry->leave();
            delete entry;
            Py_XDECREF(held);
          }};
}

References::Scope::Scope(References& references) : outer_(std::exchange(currentReferences, &references)) {}

References::Scope::~Scope() { currentReferences = outer_; }

References::~References() { entries_.leave(); }

int References::traverse(visitproc visit, void* arg) const {
  for (const Link* link = entries_.next; link != &entries_; link = link->next) {
    Py_VISIT(static_cast<const Entry*>(link)->object);
  }
  return 0;
}

}  // namespace despina::python

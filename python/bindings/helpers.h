#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string>

namespace despina::python {

namespace nb = nanobind;

/// The Python half of the launch path, for all that is rare. despina/runtime/_bridge.py supplies it and describes each
/// function. Like every Python object that a static variable holds here, these are never released.
struct Helpers {
  nb::handle makeError;
  nb::handle diagnosticOf;
  nb::handle categoryOf;
  nb::handle describeTensor;
  nb::handle axesOf;
  nb::handle defaultDevice;
  nb::handle usesHip;
  nb::handle currentStream;
  nb::handle wrapCompiled;
  nb::handle warn;
  nb::handle makeArray;
  nb::handle pause;
  // The `run` methods as the package defines them. A kernel that still has one of these is launched with no Python
  // frame.
  nb::handle jitRun;
  nb::handle autotunerRun;
  nb::handle heuristicsRun;
};

extern Helpers helpers;

inline nb::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

/// Takes a new reference from the C API, or throws the exception that is set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline nb::object attribute(nb::handle object, nb::handle name) {
  return checked(PyObject_GetAttr(object.ptr(), name.ptr()));
}

/// Of a list or a tuple.
inline std::span<PyObject* const> itemsOf(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

inline nb::tuple tupleOf(std::span<PyObject* const> items) {
  nb::object tuple = checked(PyTuple_New(std::ssize(items)));
  for (size_t i = 0; i < items.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(items[i]));
  return nb::steal<nb::tuple>(tuple.release());
}

inline std::string reprOf(nb::handle object) { return nb::repr(object).c_str(); }

/// Turns the C++ exception being handled into the Python exception that is set.
void raiseCurrentException();

}  // namespace despina::python

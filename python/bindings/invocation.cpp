// The entry points of a launch. They use the C API directly, since nanobind would gather the arguments into a tuple and
// a dictionary.

#include "invocation.h"

#include <algorithm>

#include "despina/error.h"

namespace despina::python {
namespace {

bool isSameName(nb::handle a, nb::handle b) {
  const auto isInterned = [](nb::handle name) {
    return PyUnicode_Check(name.ptr()) && PyUnicode_CHECK_INTERNED(name.ptr()) != 0;
  };
  return a.is(b) || (!(isInterned(a) && isInterned(b)) && a.equal(b));
}

template <typename Body>
PyObject* translating(Body body) {
  try {
    return body().release().ptr();
  } catch (...) {
    raiseCurrentException();
    return nullptr;
  }
}

/// `self` is the pair of a kernel and a grid.
PyObject* launch(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywordNames) {
  return translating([&] {
    Invocation invocation(arguments, count, keywordNames);
    invocation.grid = nb::borrow(PyTuple_GET_ITEM(self, 1));
    return dispatch(PyTuple_GET_ITEM(self, 0), invocation);
  });
}

template <nb::object (*Run)(nb::handle, Invocation&)>
PyObject* runMethod(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keywordNames) {
  static const nb::handle kGrid = interned("grid");
  static const nb::handle kWarmup = interned("warmup");
  return translating([&] {
    if (count == 0) throw nb::type_error("the first argument must be a kernel");
    Invocation invocation(arguments + 1, count - 1, keywordNames);
    if (nb::object grid = invocation.takeKeyword(kGrid)) invocation.grid = std::move(grid);
    if (const nb::object warmup = invocation.takeKeyword(kWarmup))
      invocation.onlyCompiles = PyObject_IsTrue(warmup.ptr()) == 1;
    return Run(arguments[0], invocation);
  });
}

/// A launcher and its function, then the arguments of Triton's `CompiledKernel.run`: three sizes of the grid, the
/// stream, five handles and hooks that the launcher has no need of, and the kernel's own.
PyObject* runCompiled(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keywordNames) {
  constexpr Py_ssize_t kLeading = 2 + 3 + 1 + 5;
  return translating([&] {
    if (count < kLeading) throw Error("bad-argument", "run() takes nine arguments before those of the kernel");
    Invocation invocation(arguments + kLeading, count - kLeading, keywordNames);
    invocation.grid = tupleOf({arguments + 2, 3});
    invocation.stream = arguments[5];
    return runLauncher(arguments[0], arguments[1], invocation);
  });
}

template <auto Function>
PyMethodDef* definitionOf(const char* name) {
  static PyMethodDef definition{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(Function)),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  return &definition;
}

template <nb::object (*Run)(nb::handle, Invocation&)>
void defineRun(nb::module_& module, const char* name) {
  module.attr(name) = checked(PyCFunction_New(definitionOf<runMethod<Run>>(name), nullptr));
}

}  // namespace

Invocation::Invocation(PyObject* const* arguments, size_t positionalCount, PyObject* keywordNames)
    : positional(arguments, positionalCount) {
  const Py_ssize_t count = keywordNames == nullptr ? 0 : PyTuple_GET_SIZE(keywordNames);
  keywords.reserve(count + 16);
  for (Py_ssize_t i = 0; i < count; ++i) {
    keywords.push_back({nb::borrow(PyTuple_GET_ITEM(keywordNames, i)), nb::borrow(arguments[positionalCount + i])});
  }
}

Invocation::Keyword* Invocation::findKeyword(nb::handle name) {
  for (Keyword& keyword : keywords) {
    if (isSameName(keyword.name, name)) return &keyword;
  }
  return nullptr;
}

nb::object Invocation::takeKeyword(nb::handle name) {
  Keyword* keyword = findKeyword(name);
  if (keyword == nullptr) return {};
  nb::object value = std::move(keyword->value);
  keywords.erase(keywords.begin() + (keyword - keywords.data()));
  return value;
}

nb::handle Invocation::findArgument(nb::handle name, nb::handle parameterNames) {
  const nb::object names = checked(PySequence_Fast(parameterNames.ptr(), "arg_names must be a sequence"));
  const size_t count = std::min<size_t>(positional.size(), PySequence_Fast_GET_SIZE(names.ptr()));
  for (size_t i = 0; i < count; ++i) {
    if (isSameName(PySequence_Fast_GET_ITEM(names.ptr(), i), name)) return positional[i];
  }
  const Keyword* keyword = findKeyword(name);
  return keyword == nullptr ? nb::handle() : nb::handle(keyword->value);
}

nb::dict Invocation::keywordDict() const {
  nb::dict dictionary;
  for (const auto& [name, value] : keywords) dictionary[name] = value;
  return dictionary;
}

nb::dict Invocation::named(nb::handle parameterNames) const {
  const nb::object names = checked(PySequence_Fast(parameterNames.ptr(), "arg_names must be a sequence"));
  const size_t count = std::min<size_t>(positional.size(), PySequence_Fast_GET_SIZE(names.ptr()));
  nb::dict dictionary;
  for (size_t i = 0; i < count; ++i)
    dictionary[nb::handle(PySequence_Fast_GET_ITEM(names.ptr(), i))] = nb::handle(positional[i]);
  for (const auto& [name, value] : keywords) dictionary[name] = value;
  return dictionary;
}

nb::object dispatch(nb::handle kernel, Invocation& invocation) {
  static const nb::handle kRun = interned("run");
  const nb::object run = attribute(kernel, kRun);
  if (PyMethod_Check(run.ptr())) {
    const nb::handle function = PyMethod_GET_FUNCTION(run.ptr());
    const nb::handle self = PyMethod_GET_SELF(run.ptr());
    if (function.is(helpers.jitRun)) return runJit(self, invocation);
    if (function.is(helpers.autotunerRun)) return runAutotuner(self, invocation);
    if (function.is(helpers.heuristicsRun)) return runHeuristics(self, invocation);
  }
  nb::dict keywords = invocation.keywordDict();
  keywords["grid"] = invocation.grid;
  keywords["warmup"] = invocation.onlyCompiles;
  return checked(PyObject_Call(run.ptr(), tupleOf(invocation.positional).ptr(), keywords.ptr()));
}

void bindInvocation(nb::module_& module) {
  module.def(
      "bind_grid",
      [](nb::handle kernel, nb::handle grid) {
        return checked(PyCFunction_New(definitionOf<launch>("launch"), nb::make_tuple(kernel, grid).ptr()));
      },
      nb::is_method(), nb::arg("grid").none());
  module.attr("run_compiled") = checked(PyCFunction_New(definitionOf<runCompiled>("run_compiled"), nullptr));
  defineRun<runJit>(module, "run_jit");
  defineRun<runAutotuner>(module, "run_autotuner");
  defineRun<runHeuristics>(module, "run_heuristics");
}

}  // namespace despina::python

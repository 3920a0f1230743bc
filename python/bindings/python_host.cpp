#include "python_host.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>

#include "despina/error.h"
#include "helpers.h"
#include "references.h"

namespace despina::python {
namespace {

nb::str toName(std::string_view name) { return nb::str(name.data(), name.size()); }

/// What a closure's cell or a dictionary holds, borrowed; null if nothing.
PyObject* peek(PyObject* holder, PyObject* key) {
  return PyCell_Check(holder) ? PyCell_GET(holder) : PyDict_GetItem(holder, key);
}

/// A name in a cell or a dictionary, and the object that it had.
struct WatchedName {
  Shared holder;
  Shared key;
  Shared value;

  bool isUntouched() const { return peek(holder.get(), key.get()) == value.get(); }
};

/// Each access to a method makes a new object. Two are equal if they have the very same function and receiver.
bool isSameAttribute(nb::handle now, PyObject* before) {
  if (now.ptr() == before) return true;
  const bool isMethod = now && before != nullptr && (PyMethod_Check(before) || PyCFunction_Check(before));
  return isMethod && Py_TYPE(before) == Py_TYPE(now.ptr()) && now.equal(nb::handle(before));
}

class PythonHost final : public Host {
 public:
  PythonHost(nb::handle object, nb::handle contents) : object_(share(object)) {
    if (!contents.is_none()) {
      const auto bytes = nb::cast<nb::bytes>(contents[0]);
      fingerprint_.assign(bytes.c_str(), bytes.size());
      contents_ = share(contents);
    }
    if (!PyModule_Check(object.ptr())) return;
    const std::string name = nb::cast<std::string>(nb::str(nb::getattr(object, "__name__", nb::none())));
    isFixed_ = name == "despina" || name == "triton" || name.starts_with("despina.language");
  }

  nb::handle object() const { return object_.get(); }
  const void* identity() const override { return object_.get(); }
  std::string_view fingerprint() const override { return hasShownIdentity_ ? std::string_view() : fingerprint_; }
  bool isFixed() const override { return isFixed_; }

  std::string describe() const override { return ask<std::string>("describe"); }
  std::vector<std::string> names() const override { return ask<std::vector<std::string>>("names"); }

  std::optional<std::vector<std::string>> fields() const override {
    return ask<std::optional<std::vector<std::string>>>("fields");
  }

  bool isNamedTupleClass() const override {
    return PyType_Check(object_.get()) &&
           PyType_FastSubclass(reinterpret_cast<PyTypeObject*>(object_.get()), Py_TPFLAGS_TUPLE_SUBCLASS);
  }

  std::optional<Constant> attribute(std::string_view name) const override {
    return inPython([&] { return convertIfValid(findAttribute(toName(name))); });
  }

  std::optional<Constant> lookUp(std::string_view name) const override {
    return inPython([&]() -> std::optional<Constant> {
      const nb::str key = toName(name);
      const nb::object holder = holderOf(key);
      return convertIfValid(holder.is_none() ? nb::object() : nb::borrow(peek(holder.ptr(), key.ptr())));
    });
  }

  bool isPortableGlobal(std::string_view name) const override {
    return inPython(
        [&] { return nb::cast<bool>(languageSupport().attr("is_portable_global")(object(), toName(name))); });
  }

  std::optional<Constant> defaultOf(std::string_view parameter) const override {
    return inPython([&] { return convertIfAny(languageSupport().attr("default_of")(object(), toName(parameter))); });
  }

  std::optional<Answer> call(const std::vector<Constant>& arguments, const Keywords& keywords) const override {
    return inPython([&] {
      nb::dict named;
      for (const auto& [name, value] : keywords) named[toName(name)] = toPython(value);
      return toAnswer(languageSupport().attr("call")(object(), toPython({Sequence{arguments}}), named));
    });
  }

  std::optional<Answer> apply(std::string_view operation, const std::vector<Constant>& operands) const override {
    if (operation == "is") {
      showIdentities(operands[0], operands[1]);
      return std::nullopt;
    }
    return inPython(
        [&] { return toAnswer(languageSupport().attr("apply")(toName(operation), toPython({Sequence{operands}}))); });
  }

  std::optional<FunctionSource> source() const override {
    return inPython([&]() -> std::optional<FunctionSource> {
      const nb::object found = languageSupport().attr("source")(object());
      if (found.is_none()) return std::nullopt;
      return FunctionSource{nb::cast<std::string>(found[0]), nb::cast<std::string>(found[1]), nb::cast<int>(found[2]),
                            nb::cast<bool>(found[3]), static_cast<FunctionSource::Binding>(nb::cast<int>(found[4]))};
    });
  }

  Guard watch(std::string_view name, bool isAttribute) const override {
    return inPython([&]() -> Guard {
      const nb::str key = toName(name);
      const nb::object holder = isAttribute ? nb::borrow(object()) : holderOf(key);
      if (holder.is_none()) return {};
      const nb::object value =
          isAttribute ? nb::getattr(holder, key, nb::handle()) : nb::borrow(peek(holder.ptr(), key.ptr()));
      if (value && nb::cast<bool>(languageSupport().attr("is_copied_mutable")(value))) return {};
      WatchedName wrapped;  // the value of a `tl.constexpr` may be assigned too
      if (value && nb::hasattr(value.type(), "_despina_wraps")) {
        wrapped = {share(value.attr("__dict__")), share(interned("value")), share(value.attr("value"))};
      }
      return [name = WatchedName{share(holder), share(key), share(value)}, wrapped, isAttribute] {
        if (PyGILState_Check() == 0 || (wrapped.holder && !wrapped.isUntouched())) return false;
        if (!isAttribute) return name.isUntouched();
        return isSameAttribute(nb::getattr(name.holder.get(), name.key.get(), nb::handle()), name.value.get());
      };
    });
  }

 private:
  /// A kernel that tells two objects with the same contents apart is compiled for those very objects.
  static void showIdentities(const Constant& left, const Constant& right) {
    if (left != right) return;
    for (const Constant* operand : {&left, &right}) {
      const auto* host = std::get_if<std::shared_ptr<const Host>>(&operand->value);
      if (host != nullptr) static_cast<const PythonHost&>(**host).hasShownIdentity_ = true;
    }
  }

  /// From a despina.language._calls.Answer, or None.
  static std::optional<Answer> toAnswer(const nb::object& answer) {
    if (answer.is_none()) return std::nullopt;
    Constant value = toConstant(answer[0]);
    if (answer[2].is_none()) return Answer{std::move(value)};
    std::vector<WatchedName> names;
    for (const nb::handle name : answer[1]) names.push_back({share(name[0]), share(name[1]), share(name[2])});
    return Answer{std::move(value), [names = std::move(names), repeats = share(answer[2])] {
                    return inPython([&] {
                      const auto isUntouched = std::mem_fn(&WatchedName::isUntouched);
                      if (!names.empty() && std::all_of(names.begin(), names.end(), isUntouched)) return true;
                      return nb::cast<bool>(nb::handle(repeats.get())());
                    });
                  }};
  }

  /// Runs `work` with the GIL, and reports an exception from the author's code as the compiler's own.
  template <typename Work>
  static std::invoke_result_t<Work> inPython(Work work) {
    const nb::gil_scoped_acquire gil;
    try {
      return work();
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) {
        error.restore();
        throw Error("interrupted", "compiling was interrupted");
      }
      const std::string type = nb::cast<std::string>(error.type().attr("__name__"));
      throw Error("raised", "Python raised " + type + ": " + nb::str(error.value()).c_str());
    }
  }

  template <typename Result>
  Result ask(const char* question) const {
    return inPython([&] { return nb::cast<Result>(languageSupport().attr(question)(object())); });
  }

  static std::optional<Constant> convertIfValid(const nb::object& value) {
    return value.is_valid() ? std::optional(toConstant(value)) : std::nullopt;
  }

  /// The support module gives what may be absent as a tuple of one item or none.
  static std::optional<Constant> convertIfAny(const nb::object& values) {
    return nb::len(values) == 0 ? std::nullopt : std::optional(toConstant(values[0]));
  }

  nb::object holderOf(nb::handle name) const { return languageSupport().attr("holder_of")(object(), name); }

  nb::object findAttribute(nb::handle name) const {
    if (isFixed_) return nb::getattr(object(), name, nb::handle());
    const nb::object found = languageSupport().attr("attribute")(object(), name);
    return nb::len(found) == 0 ? nb::object() : nb::object(found[0]);
  }

  Shared object_;
  bool isFixed_ = false;
  std::string fingerprint_;
  Shared contents_;  ///< keeps the objects alive whose addresses are in the fingerprint
  mutable std::atomic<bool> hasShownIdentity_ = false;
};

}  // namespace

std::shared_ptr<const Host> hostOf(nb::handle object, nb::handle contents) {
  return std::make_shared<const PythonHost>(object, contents);
}

nb::handle objectOf(const Host& host) {
  const auto* python = dynamic_cast<const PythonHost*>(&host);
  if (python == nullptr) throw Error("not-constant", host.describe() + " cannot be passed to Python");
  return python->object();
}

}  // namespace despina::python

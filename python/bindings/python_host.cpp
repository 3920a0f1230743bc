#include "python_host.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "despina/error.h"
#include "helpers.h"
#include "references.h"

namespace despina::python {
namespace {

nb::str toName(std::string_view name) { return nb::str(name.data(), name.size()); }

/// Whether a value can change without its name being bound anew.
bool isMutable(const Constant& value, nb::handle object) {
  if (PyTuple_Check(object.ptr()) || nb::hasattr(object, "_despina_wraps")) {
    return !nb::cast<bool>(languageSupport().attr("is_frozen")(object));
  }
  return std::holds_alternative<Sequence>(value.value) || std::holds_alternative<Mapping>(value.value);
}

class PythonHost final : public Host {
 public:
  explicit PythonHost(nb::handle object) : object_(share(object)) {
    if (!PyModule_Check(object.ptr())) return;
    const std::string name = nb::cast<std::string>(nb::str(nb::getattr(object, "__name__", nb::none())));
    isFixed_ = name == "despina" || name == "triton" || name.starts_with("despina.language");
  }

  nb::handle object() const { return object_.get(); }
  const void* identity() const override { return object_.get(); }
  bool isFixed() const override { return isFixed_; }

  std::string describe() const override { return ask<std::string>("describe"); }
  std::vector<std::string> names() const override { return ask<std::vector<std::string>>("names"); }

  std::optional<std::vector<std::string>> fields() const override {
    return ask<std::optional<std::vector<std::string>>>("fields");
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

  std::optional<Constant> defaultOf(std::string_view parameter) const override {
    return inPython([&] { return convertIfAny(languageSupport().attr("default_of")(object(), toName(parameter))); });
  }

  std::optional<Constant> call(const std::vector<Constant>& arguments, const Keywords& keywords) const override {
    return inPython([&] {
      nb::dict named;
      for (const auto& [name, value] : keywords) named[toName(name)] = toPython(value);
      return convertIfAny(languageSupport().attr("call")(object(), toPython({Sequence{arguments}}), named));
    });
  }

  std::optional<FunctionSource> source() const override {
    return inPython([&]() -> std::optional<FunctionSource> {
      const nb::object found = languageSupport().attr("source")(object());
      if (found.is_none()) return std::nullopt;
      return FunctionSource{nb::cast<std::string>(found[0]), nb::cast<std::string>(found[1]), nb::cast<int>(found[2]),
                            nb::cast<bool>(found[3]), static_cast<FunctionSource::Binding>(nb::cast<int>(found[4]))};
    });
  }

  std::function<bool()> watch(std::string_view name, bool isAttribute) const override {
    return inPython([&]() -> std::function<bool()> {
      const nb::str key = toName(name);
      const nb::object holder = isAttribute ? nb::borrow(object()) : holderOf(key);
      if (holder.is_none()) return {};
      const nb::object value =
          isAttribute ? nb::getattr(holder, key, nb::handle()) : nb::borrow(peek(holder.ptr(), key.ptr()));
      if (!value.is_valid() || isMutable(toConstant(value), value)) return {};
      return [holder = share(holder), key = share(key), value = share(value), isAttribute] {
        if (PyGILState_Check() == 0) return false;
        if (!isAttribute) return peek(holder.get(), key.get()) == value.get();
        return nb::getattr(holder.get(), key.get(), nb::handle()).ptr() == value.get();
      };
    });
  }

 private:
  /// Runs `work` with the GIL, and reports an exception from the author's code as the compiler's own.
  template <typename Work>
  std::invoke_result_t<Work> inPython(Work work) const {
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

  /// What a closure's cell or a dictionary holds, borrowed; null if nothing.
  static PyObject* peek(PyObject* holder, PyObject* key) {
    return PyCell_Check(holder) ? PyCell_GET(holder) : PyDict_GetItem(holder, key);
  }

  nb::object holderOf(nb::handle name) const { return languageSupport().attr("holder_of")(object(), name); }

  nb::object findAttribute(nb::handle name) const {
    if (isFixed_) return nb::getattr(object(), name, nb::handle());
    const nb::object found = languageSupport().attr("attribute")(object(), name);
    return nb::len(found) == 0 ? nb::object() : nb::object(found[0]);
  }

  Shared object_;
  bool isFixed_ = false;
};

}  // namespace

std::shared_ptr<const Host> hostOf(nb::handle object) { return std::make_shared<const PythonHost>(object); }

nb::handle objectOf(const Host& host) {
  const auto* python = dynamic_cast<const PythonHost*>(&host);
  if (python == nullptr) throw Error("not-constant", host.describe() + " cannot be passed to Python");
  return python->object();
}

}  // namespace despina::python

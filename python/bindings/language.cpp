// Compile-time values, between Python and the compiler.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "despina/error.h"
#include "helpers.h"
#include "python_host.h"

namespace despina::python {
namespace {

nb::handle support;

Constant convert(nb::handle object, int depth);

std::vector<Constant> convertAll(nb::handle items, int depth) {
  std::vector<Constant> converted;
  for (const nb::handle item : items) converted.push_back(convert(item, depth + 1));
  return converted;
}

Constant convertInteger(nb::handle integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return {value};
  return {LargeInteger{nb::cast<std::string>(checked(PyNumber_ToBase(integer.ptr(), 10)))}};
}

Constant convertType(nb::handle signature, nb::handle shape) {
  const auto text = nb::cast<std::string>(signature);
  std::optional<KernelType> type = parseKernelType(text);
  if (!type) throw Error("unsupported", "the type " + text + " is not supported on this architecture");
  type->shape = nb::cast<std::vector<int64_t>>(shape);
  return {std::move(*type)};
}

/// An object that is none of Python's plain values. `classify` in _host.py says what it stands for.
Constant convertOther(nb::handle object, int depth) {
  const nb::object answer = support.attr("classify")(object);
  const auto kind = nb::cast<std::string>(answer[0]);
  if (kind == "builtin") return {Builtin{nb::cast<std::string>(answer[1])}};
  if (kind == "type") return convertType(answer[1], answer[2]);
  if (kind == "value") return convert(answer[1], depth + 1);
  if (kind == "derived") return {convert(answer[1], depth + 1).value, hostOf(object, answer[2])};
  if (kind == "record") return {Sequence{convertAll(answer[1], depth), hostOf(object.type())}};
  return {hostOf(object, answer[1])};
}

Constant convert(nb::handle object, int depth) {
  constexpr int kMostNested = 100;
  if (depth > kMostNested) throw Error("size-limit", "a compile-time value nests too deeply, or contains itself");
  PyObject* raw = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return {raw == Py_True};
  if (PyLong_CheckExact(raw)) return convertInteger(object);
  if (PyFloat_CheckExact(raw)) return {PyFloat_AS_DOUBLE(raw)};
  if (PyUnicode_CheckExact(raw)) return {nb::cast<std::string>(object)};
  if (PyTuple_CheckExact(raw)) return {Sequence{convertAll(object, depth)}};
  if (PyList_CheckExact(raw)) return {Sequence{convertAll(object, depth), {}, Sequence::Kind::List}};
  if (PyDict_CheckExact(raw) || PyODict_CheckExact(raw)) {
    return {Mapping{convertAll(object, depth), convertAll(object.attr("values")(), depth)}};
  }
  if (PyModule_Check(raw)) return {hostOf(object)};
  static const nb::handle kJitMark = interned("__despina_jit__");
  return nb::hasattr(object.type(), kJitMark) ? Constant{hostOf(object)} : convertOther(object, depth);
}

nb::tuple toTuple(const std::vector<Constant>& items) {
  nb::list converted;
  for (const Constant& item : items) converted.append(toPython(item));
  return nb::tuple(converted);
}

struct Export {
  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(const LargeInteger& value) const {
    return checked(PyLong_FromString(value.digits.c_str(), nullptr, 10));
  }
  nb::object operator()(const KernelType& type) const {
    return support.attr("make_type")(toString(KernelType{type.scalar, type.indirection, type.readOnly}), type.shape);
  }
  nb::object operator()(const Builtin& builtin) const { return support.attr("find_builtin")(builtin.name); }
  nb::object operator()(const Sequence& sequence) const {
    if (sequence.kind == Sequence::Kind::List) return nb::list(toTuple(sequence.items));
    if (sequence.kind == Sequence::Kind::Set) return checked(PySet_New(toTuple(sequence.items).ptr()));
    if (!sequence.type) return toTuple(sequence.items);
    return support.attr("make_record")(objectOf(*sequence.type), toTuple(sequence.items));
  }
  nb::object operator()(const Mapping& mapping) const {
    nb::dict entries;
    for (size_t i = 0; i < mapping.keys.size(); ++i) entries[toPython(mapping.keys[i])] = toPython(mapping.values[i]);
    return entries;
  }
  nb::object operator()(const std::shared_ptr<const Host>& host) const { return nb::borrow(objectOf(*host)); }
  nb::object operator()(const Placeholder& placeholder) const { return nb::cast(toString(Constant{placeholder})); }
  nb::object operator()(const DescriptorPlaceholder& placeholder) const {
    return nb::cast(toString(Constant{placeholder}));
  }
  template <typename T>
  nb::object operator()(const T& value) const {
    return nb::cast(value);
  }
};

nb::list listDeclarations() {
  nb::list all;
  for (const Declaration& one : declarations()) {
    all.append(nb::make_tuple(one.space, one.name, one.group, one.parameters, one.documentation, one.isFunction));
  }
  return all;
}

}  // namespace

Constant toConstant(nb::handle object) { return convert(object, 0); }

nb::object toPython(const Constant& constant) {
  return constant.origin ? nb::borrow(objectOf(*constant.origin)) : std::visit(Export{}, constant.value);
}

nb::handle languageSupport() { return support; }

void bindLanguage(nb::module_& module) {
  module.def("declarations", listDeclarations);
  module.def("annotated_type", [](const std::string& words) {
    const std::optional<KernelType> type = parseAnnotation(words);
    return type ? toString(*type) : std::string();
  });
  module.def("connect_language", [](nb::handle host) { support = host.inc_ref(); });
}

}  // namespace despina::python

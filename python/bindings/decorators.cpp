// What `autotune` and `heuristics` do at each launch. Their state is in their Python attributes, which libraries read
// and change.

#include "arguments.h"
#include "exporting.h"
#include "invocation.h"
#include "torch.h"
#include "tuning.h"

namespace despina::python {
namespace {

struct Names {
  nb::handle argNames = interned("arg_names");
  nb::handle bestConfig = interned("best_config");
  nb::handle cache = interned("cache");
  nb::handle configs = interned("configs");
  nb::handle cpu = interned("cpu");
  nb::handle dtype = interned("dtype");
  nb::handle fn = interned("fn");
  nb::handle isCuda = interned("is_cuda");
  nb::handle keys = interned("keys");
  nb::handle kwargs = interned("kwargs");
  nb::handle preHook = interned("pre_hook");
  nb::handle values = interned("values");
  std::array<nb::handle, 4> options{interned("num_warps"), interned("num_stages"), interned("num_ctas"),
                                    interned("maxnreg")};
};

const Names& names() {
  static const Names kNames;
  return kNames;
}

/// `str(tensor.dtype)`, which is slow for NumPy.
nb::handle dtypeName(nb::handle tensor) {
  static const nb::handle kKnown = nb::dict().release();
  const nb::object dtype = nb::getattr(tensor, names().dtype, nb::none());
  if (PyObject* name = PyDict_GetItem(kKnown.ptr(), dtype.ptr())) return name;
  const nb::str name(dtype);
  kKnown[dtype] = name;
  return name;
}

/// What a tensor adds to a tuner's key.
struct TensorKind {
  nb::handle dtype;
  bool isOnGpu;
};

TensorKind kindOf(nb::handle tensor, Category category) {
  static std::array<nb::handle, static_cast<size_t>(DType::Pointer)> torchNames;
  if (const auto pointer = category == Category::TorchTensor ? readTorchTensor(tensor) : std::nullopt) {
    nb::handle& name = torchNames[static_cast<size_t>(pointer->dtype)];
    if (!name) name = dtypeName(tensor);
    return {name, pointer->device != Device::cpu()};
  }
  return {dtypeName(tensor),
          category != Category::NumpyArray && nb::getattr(tensor, names().isCuda, Py_True).is(Py_True)};
}

/// The values of the arguments that the tuner names, each tensor's dtype, and "cpu" if they are all there.
nb::tuple tuningKey(nb::handle tuner, Invocation& invocation) {
  std::pmr::vector<PyObject*> key(&invocation.arena);
  key.reserve(2 * (invocation.positional.size() + invocation.keywords.size()));
  const nb::object parameterNames = attribute(tuner, names().argNames);
  const nb::object keyNames = checked(PySequence_Fast(attribute(tuner, names().keys).ptr(), "`key` must list names"));
  for (PyObject* name : itemsOf(keyNames)) {
    if (const nb::handle value = invocation.findArgument(name, parameterNames)) key.push_back(value.ptr());
  }
  const size_t valueCount = key.size();
  bool isOnGpu = false;
  const auto add = [&](nb::handle argument) {
    if (PyLong_CheckExact(argument.ptr())) return;
    const Category category = categoryOf(argument);
    if (category > Category::Tensor) return;
    const TensorKind kind = kindOf(argument, category);
    key.push_back(kind.dtype.ptr());
    isOnGpu = isOnGpu || kind.isOnGpu;
  };
  for (const nb::handle argument : invocation.positional) add(argument);
  for (const Invocation::Keyword& keyword : invocation.keywords) add(keyword.value);
  if (key.size() > valueCount && !isOnGpu) key.push_back(names().cpu.ptr());
  return tupleOf(key);
}

nb::dict keywordsWithGrid(const Invocation& invocation) {
  nb::dict keywords = invocation.keywordDict();
  keywords["grid"] = invocation.grid;
  keywords["warmup"] = invocation.onlyCompiles;
  return keywords;
}

/// `failed` is a winner that has just been ruled out, or None.
nb::object chooseConfig(nb::handle tuner, nb::handle key, const Invocation& invocation, nb::handle failed) {
  return tuner.attr("_choose")(key, tupleOf(invocation.positional), keywordsWithGrid(invocation), failed);
}

nb::object runConfig(nb::handle tuner, nb::handle config, Invocation& invocation) {
  nb::setattr(tuner, names().bestConfig, config);
  for (const auto [name, value] : nb::cast<nb::dict>(attribute(config, names().kwargs))) {
    invocation.keywords.push_back({nb::borrow(name), nb::borrow(value)});
  }
  for (const nb::handle name : names().options) {
    nb::object value = attribute(config, name);
    if (!value.is_none() && invocation.findKeyword(name) == nullptr)
      invocation.keywords.push_back({nb::borrow(name), std::move(value)});
  }
  if (const nb::object hook = attribute(config, names().preHook); !hook.is_none()) {
    hook(invocation.named(attribute(tuner, names().argNames)));
  }
  const DecoratorScope scope(tuner, config);
  return dispatch(attribute(tuner, names().fn), invocation);
}

}  // namespace

nb::object runAutotuner(nb::handle tuner, Invocation& invocation) {
  const nb::object configs = attribute(tuner, names().configs);
  if (nb::len(configs) == 1 && !invocation.onlyCompiles) return runConfig(tuner, nb::object(configs[0]), invocation);
  const nb::tuple key = tuningKey(tuner, invocation);
  const nb::object cache = attribute(tuner, names().cache);
  PyObject* known = PyDict_Check(cache.ptr()) ? PyDict_GetItem(cache.ptr(), key.ptr()) : nullptr;
  if (invocation.onlyCompiles) {
    return tuner.attr("_warm_up")(tupleOf(invocation.positional), keywordsWithGrid(invocation),
                                  nb::handle(known != nullptr ? known : Py_None));
  }
  const nb::object winner = known != nullptr ? nb::borrow(known) : chooseConfig(tuner, key, invocation, nb::none());

  const std::pmr::vector<Invocation::Keyword> given(invocation.keywords, &invocation.arena);
  try {
    return runConfig(tuner, winner, invocation);
  } catch (const std::exception&) {
    if (!isRuledOut()) throw;  // by an argument that is not in the key
  }
  invocation.keywords = given;
  return runConfig(tuner, chooseConfig(tuner, key, invocation, winner), invocation);
}

nb::object runHeuristics(nb::handle heuristics, Invocation& invocation) {
  nb::dict arguments = invocation.named(attribute(heuristics, names().argNames));
  for (const auto [name, heuristic] : nb::cast<nb::dict>(attribute(heuristics, names().values))) {
    nb::object value = heuristic(arguments);
    arguments[name] = value;
    invocation.takeKeyword(name);
    invocation.keywords.push_back({nb::borrow(name), std::move(value)});
  }
  const DecoratorScope scope(heuristics, nb::none());
  return dispatch(attribute(heuristics, names().fn), invocation);
}

}  // namespace despina::python

// What `autotune` and `heuristics` do at each launch. Their state is in their Python attributes, which libraries read
// and change.

#include <unordered_map>

#include "arguments.h"
#include "invocation.h"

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

/// The values of the arguments that the tuner names, each tensor's dtype, and "cpu" unless one is on a GPU.
nb::tuple tuningKey(nb::handle tuner, Invocation& invocation) {
  nb::list key;
  const nb::object parameterNames = attribute(tuner, names().argNames);
  for (const nb::handle name : attribute(tuner, names().keys)) {
    if (const nb::handle value = invocation.findArgument(name, parameterNames)) key.append(value);
  }
  bool isOnCpu = false;
  bool isOnGpu = false;
  const auto addTensor = [&](nb::handle argument) {
    const Category category = categoryOf(argument);
    if (category > Category::Tensor) return;
    key.append(dtypeName(argument));
    if (isOnGpu) return;
    isOnGpu = category != Category::NumpyArray && nb::getattr(argument, names().isCuda, Py_True).is(Py_True);
    isOnCpu = !isOnGpu;
  };
  for (const nb::handle argument : invocation.positional) addTensor(argument);
  for (const Invocation::Keyword& keyword : invocation.keywords) addTensor(keyword.value);
  if (isOnCpu) key.append(names().cpu);
  return nb::tuple(key);
}

nb::object chooseConfig(nb::handle tuner, Invocation& invocation) {
  const nb::object configs = attribute(tuner, names().configs);
  if (nb::len(configs) == 1) return configs[0];
  const nb::tuple key = tuningKey(tuner, invocation);
  const nb::object cache = attribute(tuner, names().cache);
  if (PyObject* known = PyDict_Check(cache.ptr()) ? PyDict_GetItem(cache.ptr(), key.ptr()) : nullptr)
    return nb::borrow(known);
  nb::dict keywords = invocation.keywordDict();
  keywords["grid"] = invocation.grid;
  keywords["warmup"] = invocation.onlyCompiles;
  return tuner.attr("_choose")(key, invocation.positionalTuple(), keywords);
}

}  // namespace

nb::object runAutotuner(nb::handle tuner, Invocation& invocation) {
  const nb::object config = chooseConfig(tuner, invocation);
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
  return dispatch(attribute(tuner, names().fn), invocation);
}

nb::object runHeuristics(nb::handle heuristics, Invocation& invocation) {
  nb::dict arguments = invocation.named(attribute(heuristics, names().argNames));
  for (const auto [name, heuristic] : nb::cast<nb::dict>(attribute(heuristics, names().values))) {
    nb::object value = heuristic(arguments);
    arguments[name] = value;
    invocation.takeKeyword(name);
    invocation.keywords.push_back({nb::borrow(name), std::move(value)});
  }
  return dispatch(attribute(heuristics, names().fn), invocation);
}

}  // namespace despina::python

// A JITFunction's launch: from Python's arguments to despina::Kernel.

#include "despina/kernel.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <unordered_map>
#include <utility>

#include "arguments.h"
#include "despina/error.h"
#include "despina/report.h"
#include "dlpack.h"
#include "interpreter.h"
#include "invocation.h"
#include "python_host.h"
#include "references.h"
#include "tuning.h"

namespace despina::python {
namespace {

/// Each report is kept for as long as the process lives, since a launch on another thread may be using it.
Report* currentReport = nullptr;

enum class Option : uint8_t { None, Warps, Stages, Registers, Debug, Contraction, Cooperative, Ignored };

constexpr std::pair<const char*, Option> kOptions[] = {
    {"num_warps", Option::Warps},
    {"num_stages", Option::Stages},
    {"maxnreg", Option::Registers},
    {"debug", Option::Debug},
    {"enable_fp_fusion", Option::Contraction},
    {"launch_cooperative_grid", Option::Cooperative},
    // These tune Triton's own back ends, and leave a kernel's meaning alone.
    {"num_ctas", Option::Ignored},
    {"num_cpu_threads", Option::Ignored},
    {"enable_reflect_ftz", Option::Ignored},
    {"extern_libs", Option::Ignored},
    {"kpack", Option::Ignored},
    {"launch_pdl", Option::Ignored},
    {"matrix_instr_nonkdim", Option::Ignored},
    {"max_num_imprecise_acc_default", Option::Ignored},
    {"ptx_options", Option::Ignored},
    {"ptx_version", Option::Ignored},
    {"sanitize_overflow", Option::Ignored},
    {"waves_per_eu", Option::Ignored},
};

/// From a despina.runtime.jit.KernelParam.
Parameter toParameter(nb::handle declared) {
  const auto flag = [&](const char* name) { return nb::cast<bool>(declared.attr(name)); };
  return {.name = nb::cast<std::string>(declared.attr("name")),
          .isConstexpr = flag("is_constexpr"),
          .annotation = parseKernelType(nb::cast<std::string>(declared.attr("annotation_type"))),
          .readOnly = flag("is_const"),
          .specialisesOnValue = !flag("do_not_specialize"),
          .specialisesOnAlignment = !flag("do_not_specialize_on_alignment"),
          .promotesBool = nb::cast<std::string>(declared.attr("annotation")) == "int"};
}

Kernel toKernel(nb::handle function, References& references) {
  const References::Scope scope(references);
  std::vector<Parameter> parameters;
  for (const nb::handle declared : function.attr("params")) parameters.push_back(toParameter(declared));
  return {nb::cast<std::string>(function.attr("__name__")), hostOf(function), std::move(parameters)};
}

class Launcher {
 public:
  Launcher(nb::handle function, const CompileOptions& settings)
      : kernel_(toKernel(function, references_)), options_(settings) {
    options_.debug = options_.debug || nb::bool_(function.attr("debug"));
    for (const nb::handle declared : function.attr("params")) {
      names_.emplace_back(declared.attr("name"));
      defaults_.push_back(nb::cast<bool>(declared.attr("has_default")) ? nb::object(declared.attr("default"))
                                                                       : nb::object());
      keywordIndex_[names_.back()] = meanings_.size();
      meanings_.push_back({meanings_.size()});
    }
    for (const auto& [name, option] : kOptions) {
      if (!keywordIndex_.contains(name)) {
        keywordIndex_[interned(name)] = meanings_.size();
        meanings_.emplace_back();
      }
      meanings_[nb::cast<size_t>(keywordIndex_[name])].option = option;
    }
  }

  nb::object launch(nb::handle function, Invocation& invocation) {
    LaunchOptions options{.compile = options_, .caller = &interpreter(), .report = currentReport};
    std::pmr::vector<nb::handle> objects(names_.size(), &invocation.arena);
    match(invocation, objects, options.compile);
    const Grid grid = invocation.onlyCompiles ? Grid{0} : readGrid(invocation, objects);

    releaseFinishedCapsules();
    const References::Scope scope(references_);
    ArgumentReader reader(kernel_, invocation.arena);
    std::pmr::vector<Argument> arguments(&invocation.arena);
    arguments.reserve(objects.size());
    for (size_t i = 0; i < objects.size(); ++i) arguments.push_back(reader.read(objects[i], kernel_.parameters()[i]));
    reader.place(options);
    options.compile.interprets = redirection.interprets.value_or(options.compile.interprets);
    if (redirection.architecture != 0) options.compile.architecture = redirection.architecture;
    if (KernelTrials* trials = invocation.onlyCompiles ? nullptr : KernelTrials::current(function)) {
      trials->enrol(options, nb::make_tuple(byName(objects), reader.capsules() ? reader.capsules() : nb::none()));
      options.report = nullptr;
    }
    const CompiledKernel& compiled = kernel_.launch(grid, arguments, options);
    if (reader.capsules() && options.device.isCuda() && !invocation.onlyCompiles)
      keepUntilDone(reader.capsules(), options);
    return wrap(compiled, function, objects, options.compile);
  }

  /// Every cycle through a launcher passes through a Python dictionary too, where the collector can break it.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    const Launcher& launcher = *nb::inst_ptr<Launcher>(self);
    for (const nb::object& value : launcher.defaults_) Py_VISIT(value.ptr());
    for (const auto& [compiled, wrapper] : launcher.wrappers_) Py_VISIT(wrapper.ptr());
    return launcher.references_.traverse(visit, arg);
  }

 private:
  /// A keyword may be both: a kernel can have a parameter named `num_warps`.
  struct Meaning {
    std::optional<size_t> parameter;
    Option option = Option::None;
  };

  [[noreturn]] void refuse(const char* name, const std::string& problem) const {
    throw Error(name, kernel_.name() + "() " + problem);
  }

  void match(const Invocation& invocation, std::span<nb::handle> objects, CompileOptions& options) const {
    if (invocation.positional.size() > objects.size()) {
      refuse("bad-argument", "takes " + std::to_string(objects.size()) + " arguments, but got " +
                                 std::to_string(invocation.positional.size()));
    }
    std::copy(invocation.positional.begin(), invocation.positional.end(), objects.begin());
    for (const auto& [name, value] : invocation.keywords) {
      PyObject* index = PyDict_GetItem(keywordIndex_.ptr(), name.ptr());
      if (index == nullptr) refuse("bad-argument", "has no parameter or option " + reprOf(name));
      const auto& [parameter, option] = meanings_[PyLong_AsSize_t(index)];
      if (option != Option::None && !value.is_none()) setOption(option, name, value, options);
      if (!parameter) continue;
      if (objects[*parameter]) refuse("bad-argument", "got two values for argument " + reprOf(name));
      objects[*parameter] = value;
    }
    for (size_t i = 0; i < objects.size(); ++i) {
      if (!objects[i]) objects[i] = defaults_[i];
      if (!objects[i]) refuse("bad-argument", "is missing its argument " + reprOf(names_[i]));
    }
  }

  void setOption(Option option, nb::handle name, nb::handle value, CompileOptions& options) const {
    const auto integer = [&] {
      int number = 0;
      if (!nb::try_cast(value, number))
        refuse("bad-argument", "needs an integer for " + reprOf(name) + ", not " + reprOf(value));
      return number;
    };
    if (option == Option::Warps) options.numWarps = integer();
    if (option == Option::Stages) options.numStages = integer();
    if (option == Option::Registers) options.maxRegisters = integer();
    if (option == Option::Debug) options.debug = options.debug || nb::bool_(value);
    if (option == Option::Contraction) options.allowsContraction = static_cast<bool>(nb::bool_(value));
    if (option == Option::Cooperative) options.cooperative = static_cast<bool>(nb::bool_(value));
  }

  nb::dict byName(std::span<const nb::handle> objects) const {
    nb::dict named;
    for (size_t i = 0; i < objects.size(); ++i) named[names_[i]] = objects[i];
    return named;
  }

  Grid readGrid(const Invocation& invocation, std::span<const nb::handle> objects) const {
    const nb::object sizes =
        PyCallable_Check(invocation.grid.ptr()) != 0 ? invocation.grid(byName(objects)) : invocation.grid;
    const auto refuseGrid = [&] {
      PyErr_Clear();
      refuse("bad-launch",
             "needs a grid of one to three integers from 0 to 2^31 - 1, such as (n,), not " + reprOf(sizes));
    };
    const bool isSequence = PyTuple_Check(sizes.ptr()) || PyList_Check(sizes.ptr());
    const Py_ssize_t rank = isSequence ? PySequence_Fast_GET_SIZE(sizes.ptr()) : 0;
    if (rank < 1 || rank > 3) refuseGrid();
    std::array<int32_t, 3> grid{1, 1, 1};
    for (Py_ssize_t axis = 0; axis < rank; ++axis) {
      const Py_ssize_t size = PyNumber_AsSsize_t(PySequence_Fast_GET_ITEM(sizes.ptr(), axis), nullptr);
      if (size < 0 || size > INT32_MAX) refuseGrid();
      grid[axis] = static_cast<int32_t>(size);
    }
    return {grid[0], grid[1], grid[2]};
  }

  nb::object wrap(const CompiledKernel& compiled, nb::handle function, std::span<const nb::handle> objects,
                  const CompileOptions& options) {
    if (const auto found = wrappers_.find(&compiled); found != wrappers_.end()) return found->second;
    const nb::object native = nb::cast(&compiled, nb::rv_policy::reference);
    nb::dict given;
    given["num_warps"] = options.numWarps;
    given["num_stages"] = options.numStages;
    given["maxnreg"] = options.maxRegisters == 0 ? nb::none() : nb::cast(options.maxRegisters);
    given["debug"] = options.debug;
    given["enable_fp_fusion"] = options.allowsContraction;
    given["launch_cooperative_grid"] = options.cooperative;
    nb::object wrapper = helpers.wrapCompiled(function, nb::find(this), native, byName(objects), given);
    return wrappers_.emplace(&compiled, std::move(wrapper)).first->second;
  }

  References references_;
  Kernel kernel_;
  CompileOptions options_;
  std::vector<nb::object> names_;
  std::vector<nb::object> defaults_;
  std::vector<Meaning> meanings_;
  nb::dict keywordIndex_;  ///< positions in `meanings_`
  std::unordered_map<const CompiledKernel*, nb::object> wrappers_;
};

nb::dict formsOf(const CompiledKernel& compiled) {
  nb::dict forms;
  for (const auto& [name, contents] : compiled.forms()) {
    forms[name.c_str()] = name == "cubin" ? nb::bytes(contents.data(), contents.size()) : nb::cast(contents);
  }
  return forms;
}

}  // namespace

nb::object runJit(nb::handle function, Invocation& invocation) {
  static const nb::handle kHooks = interned("pre_run_hooks");
  static const nb::handle kLauncher = interned("_launcher");
  if (const nb::object hooks = attribute(function, kHooks); PyObject_IsTrue(hooks.ptr()) == 1) {
    for (const nb::handle hook : hooks) hook(*tupleOf(invocation.positional), **invocation.keywordDict());
  }
  const nb::object launcher = attribute(function, kLauncher);
  return nb::cast<Launcher&>(launcher).launch(function, invocation);
}

void bindKernel(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Settings")
      .def_prop_ro("interprets", [](const CompileOptions& options) { return options.interprets || options.checks; })
      .def_ro("architecture", &CompileOptions::architecture);
  module.def("read_settings", CompileOptions::fromEnvironment);
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Launcher::traverse)}, {0, nullptr}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(kSlots)).def(nb::init<nb::handle, const CompileOptions&>());

  const auto encoded = [](const std::string& text) { return nb::bytes(text.data(), text.size()); };
  nb::class_<Report>(module, "Report")
      .def("text", [encoded](const Report& report) { return encoded(report.text()); })
      .def("html", [encoded](const Report& report) { return encoded(report.html()); });
  module.def("new_report", [] { return new Report; }, nb::rv_policy::reference);
  module.def(
      "swap_report", [](Report* report) { return std::exchange(currentReport, report); }, nb::arg().none(),
      nb::rv_policy::reference);

  nb::class_<CompiledKernel>(module, "CompiledKernel")
      .def("hash", &CompiledKernel::hash)
      .def("forms", formsOf)
      .def("gpu",
           [](const CompiledKernel& compiled) { return compiled.device().isCuda() ? compiled.device().index : -1; })
      .def("resources", [](const CompiledKernel& compiled) {
        const auto [threads, sharedBytes, registers, spilledBytes] = compiled.resources();
        return nb::make_tuple(threads, sharedBytes, registers, spilledBytes);
      });
}

}  // namespace despina::python

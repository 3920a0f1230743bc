// A JITFunction's launch: from Python's arguments to despina::Kernel.

#include "despina/kernel.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <unordered_map>
#include <utility>

#include "arguments.h"
#include "despina/c_source.h"
#include "despina/error.h"
#include "despina/report.h"
#include "despina/specialization.h"
#include "dlpack.h"
#include "exporting.h"
#include "interpreter.h"
#include "invocation.h"
#include "python_host.h"
#include "references.h"
#include "tuning.h"

namespace despina::python {
namespace {

/// Each report is kept for as long as the process lives, since a launch on another thread may be using it.
Report* currentReport = nullptr;

/// Null unless a hook is set. See `observe_launches` in _native.pyi.
nb::handle launchObserver;

enum class Option : uint8_t {
  None,
  Warps,
  Stages,
  Registers,
  Debug,
  Contraction,
  Cooperative,
  Precision,
  Stream,
  Override,
  Ignored
};

constexpr std::pair<const char*, Option> kOptions[] = {
    {"num_warps", Option::Warps},
    {"num_stages", Option::Stages},
    {"maxnreg", Option::Registers},
    {"debug", Option::Debug},
    {"enable_fp_fusion", Option::Contraction},
    {"launch_cooperative_grid", Option::Cooperative},
    {"default_dot_input_precision", Option::Precision},
    {"stream", Option::Stream},
    {"ir_override", Option::Override},
    // These tune Triton's own back ends, and leave a kernel's meaning alone.
    {"num_ctas", Option::Ignored},
    {"num_cpu_threads", Option::Ignored},
    {"allowed_dot_input_precisions", Option::Ignored},
    {"arch", Option::Ignored},
    {"backend_name", Option::Ignored},
    {"deprecated_fp8_dot_operand_dtypes", Option::Ignored},
    {"instrumentation_mode", Option::Ignored},
    {"supported_fp8_dtypes", Option::Ignored},
    {"warp_size", Option::Ignored},
    {"enable_reflect_ftz", Option::Ignored},
    {"extern_libs", Option::Ignored},
    {"allow_flush_denorm", Option::Ignored},
    {"schedule_hint", Option::Ignored},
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

Kernel toKernel(nb::handle function, nb::handle declarations, References& references) {
  const References::Scope scope(references);
  std::vector<Parameter> parameters;
  for (const nb::handle declared : declarations) parameters.push_back(toParameter(declared));
  return {nb::cast<std::string>(function.attr("__name__")), hostOf(function), std::move(parameters)};
}

class Launcher {
 public:
  Launcher(nb::handle function, const CompileOptions& settings, nb::handle parameters, const nb::dict& fixedArguments,
           const nb::dict& options)
      : kernel_(toKernel(function, parameters, references_)), options_(settings), hasOwnOptions_(!options.empty()) {
    options_.followPrecisionSettings();
    options_.debug = options_.debug || nb::bool_(function.attr("debug"));
    for (const nb::handle declared : parameters) {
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
      } else if (option >= Option::Precision) {
        continue;  // the kernel's own parameter has nothing to do with the option
      }
      meanings_[nb::cast<size_t>(keywordIndex_[name])].option = option;
    }
    for (const auto [position, value] : fixedArguments)
      fixed_.emplace_back(nb::cast<size_t>(position), nb::borrow(value));
    for (const auto [name, value] : options) {
      if (!value.is_none()) setOption(meaningOf(name).option, name, value, options_);
    }
  }

  void fixCode(std::string name, bool standalone) {
    codeName_ = std::move(name);
    options_.standalone = standalone;
    options_.fusesLargeGrids = false;  // whoever compiles ahead expects no compiling at the launch
  }

  Specialization specialize(const nb::tuple& objects, const std::string& target) {
    return make<Specialization>(objects, target, options_, codeName_);
  }

  Variants variants(const nb::tuple& objects, std::array<int32_t, 3> grid, const std::string& target,
                    const CompileOptions& options, bool hasItsOwn) {
    return make<Variants>(objects, Grid{grid[0], grid[1], grid[2]}, target, options,
                          hasItsOwn ? Variants::Scope::All : Variants::Scope::AllButItsOwn);
  }

  nb::list parameters() const {
    nb::list all;
    for (const Parameter& each : kernel_.parameters())
      all.append(nb::make_tuple(each.name, each.isConstexpr, each.annotation.has_value()));
    return all;
  }

  /// Constructs something from the kernel and its arguments, with no device.
  template <typename Result, typename... Rest>
  Result make(const nb::tuple& objects, const Rest&... rest) {
    const References::Scope scope(references_);
    std::pmr::monotonic_buffer_resource arena;
    ArgumentReader reader(kernel_, arena);
    std::vector<Argument> arguments;
    for (size_t i = 0; i < objects.size(); ++i)
      arguments.push_back(reader.read(objects[i], kernel_.parameters().at(i)));
    std::optional<Result> result;
    interpreter().block([&] { result.emplace(kernel_, arguments, rest...); });
    return result.value();  // NOLINT(bugprone-unchecked-optional-access)
  }

  nb::object launch(nb::handle function, Invocation& invocation) {
    LaunchOptions options{.compile = options_, .caller = &interpreter(), .report = currentReport};
    std::pmr::vector<nb::handle> objects(names_.size(), &invocation.arena);
    // Programs set these after importing their kernels, since Triton reads them when it compiles.
    if (!hasOwnOptions_) options.compile.followPrecisionSettings();
    match(invocation, objects, options.compile);
    const Grid grid = invocation.onlyCompiles ? Grid{0} : readGrid(invocation, objects);

    releaseFinishedCapsules();
    const References::Scope scope(references_);
    options.compile.checks |= modes.checks;
    ArgumentReader reader(kernel_, invocation.arena);
    reader.readsAxes = options.compile.checks;
    reader.onlyCompiles = invocation.onlyCompiles;
    std::pmr::vector<Argument> arguments(&invocation.arena);
    arguments.reserve(objects.size());
    for (size_t i = 0; i < objects.size(); ++i) arguments.push_back(reader.read(objects[i], kernel_.parameters()[i]));
    reader.place(options);
    if (invocation.stream && !invocation.stream.is_none() && options.device.isGpu())
      options.stream = readStream(invocation.stream);
    options.compile.emulates = modes.emulates;
    if (modes.vetLaunch) modes.vetLaunch(function, byName(objects));
    options.compile.interprets = redirection.interprets.value_or(options.compile.interprets);
    if (redirection.architecture != 0) options.compile.architecture = redirection.architecture;
    if (KernelTrials* trials = invocation.onlyCompiles ? nullptr : KernelTrials::current(function)) {
      trials->enrol(options, nb::make_tuple(byName(objects), reader.capsules() ? reader.capsules() : nb::none()));
      options.report = nullptr;
    }
    const auto codeName = [&] {
      const nb::gil_scoped_acquire acquire;
      return codeName_.empty() ? nb::cast<std::string>(function.attr("_name_for")(byName(objects))) : codeName_;
    };
    options.codeName = std::cref(codeName);
    const auto expectedGrid = [&] {
      if (!invocation.onlyCompiles) return grid;
      const nb::gil_scoped_acquire acquire;
      try {
        return readGrid(invocation, objects);
      } catch (const std::exception&) {
        return grid;  // Triton never looks at a warm-up's grid, so it may be anything
      }
    };
    options.expectedGrid = std::cref(expectedGrid);
    nb::object afterLaunch;
    if (launchObserver) {
      const nb::object observer = nb::borrow(launchObserver);  // compiling lets other threads remove it
      const nb::object compiled = wrap(kernel_.launch(Grid{0}, arguments, options), function, objects, options.compile);
      const nb::object sizes =
          invocation.onlyCompiles ? nb::none() : nb::object(nb::make_tuple(grid.x, grid.y, grid.z));
      afterLaunch = observer(compiled, sizes, reinterpret_cast<uintptr_t>(options.stream), byName(objects));
    }
    nb::object afterRecording;
    if (launchRecorder && !invocation.onlyCompiles && options.trials == nullptr) {
      const nb::object compiled = wrap(kernel_.launch(Grid{0}, arguments, options), function, objects, options.compile);
      afterRecording = recordLaunch(compiled, byName(objects), invocation, grid, options);
    }
    const CompiledKernel& compiled = kernel_.launch(grid, arguments, options);
    if (afterRecording && !afterRecording.is_none()) afterRecording();
    if (reader.capsules() && options.device.isGpu() && !invocation.onlyCompiles)
      keepUntilDone(reader.capsules(), options);
    if (afterLaunch && !afterLaunch.is_none()) afterLaunch();
    return wrap(compiled, function, objects, options.compile);
  }

  /// Every cycle through a launcher passes through a Python dictionary too, where the collector can break it.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    const Launcher& launcher = *nb::inst_ptr<Launcher>(self);
    for (const nb::object& value : launcher.defaults_) Py_VISIT(value.ptr());
    for (const auto& [position, value] : launcher.fixed_) Py_VISIT(value.ptr());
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

  const Meaning& meaningOf(nb::handle keyword) const {
    PyObject* index = PyDict_GetItem(keywordIndex_.ptr(), keyword.ptr());
    if (index == nullptr) refuse("bad-argument", "has no parameter or option " + reprOf(keyword));
    return meanings_[PyLong_AsSize_t(index)];
  }

  void* readStream(nb::handle stream) const {
    uintptr_t handle = 0;
    if (!nb::try_cast(PyLong_Check(stream.ptr()) ? nb::borrow(stream) : nb::getattr(stream, "cuda_stream", stream),
                      handle))
      refuse("bad-argument", "needs a CUDA stream or its handle for 'stream', not " + reprOf(stream));
    return reinterpret_cast<void*>(handle);
  }

  void match(Invocation& invocation, std::span<nb::handle> objects, CompileOptions& options) const {
    if (invocation.positional.size() > objects.size()) {
      refuse("bad-argument", "takes " + std::to_string(objects.size()) + " arguments, but got " +
                                 std::to_string(invocation.positional.size()));
    }
    std::copy(invocation.positional.begin(), invocation.positional.end(), objects.begin());
    for (const auto& [name, value] : invocation.keywords) {
      const auto& [parameter, option] = meaningOf(name);
      if (option == Option::Stream) invocation.stream = value;
      if (option != Option::None && !value.is_none()) setOption(option, name, value, options);
      if (!parameter) continue;
      if (objects[*parameter]) refuse("bad-argument", "got two values for argument " + reprOf(name));
      objects[*parameter] = value;
    }
    for (const auto& [position, value] : fixed_) objects[position] = value;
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
    if (option == Option::Precision && options.dotPrecision == DotPrecision::Default)
      options.dotPrecision = readPrecision(value);
    if (option == Option::Override) refuse("bad-launch", "is given 'ir_override', but Despina cannot read Triton's IR");
  }

  DotPrecision readPrecision(nb::handle value) const {
    const std::string name = nb::str(value).c_str();
    if (name == "ieee" || name == "bf16x6") return DotPrecision::Ieee;
    if (name == "tf32x3" || name == "bf16x3") return DotPrecision::Tf32x3;
    if (name != "tf32") refuse("bad-launch", "has no dot precision " + reprOf(value));
    return DotPrecision::Tf32;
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
    if (rank < 1) refuseGrid();
    std::array<int32_t, 3> grid{1, 1, 1};
    for (Py_ssize_t axis = 0; axis < rank; ++axis) {
      const Py_ssize_t size = PyNumber_AsSsize_t(PySequence_Fast_GET_ITEM(sizes.ptr(), axis), nullptr);
      if (size < 0 || size > INT32_MAX || (axis >= 3 && size != 1)) refuseGrid();
      if (axis < 3) grid[axis] = static_cast<int32_t>(size);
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
    if (options.dotPrecision != DotPrecision::Default) {
      given["default_dot_input_precision"] =
          std::array{"", "ieee", "tf32", "tf32x3"}[static_cast<size_t>(options.dotPrecision)];
    }
    nb::object wrapper = helpers.wrapCompiled(function, nb::find(this), native, byName(objects), given);
    return wrappers_.emplace(&compiled, std::move(wrapper)).first->second;
  }

  References references_;
  Kernel kernel_;
  CompileOptions options_;
  bool hasOwnOptions_;
  std::string codeName_;  ///< if empty, the function names each variant
  std::vector<nb::object> names_;
  std::vector<nb::object> defaults_;
  std::vector<std::pair<size_t, nb::object>> fixed_;  ///< arguments that replace whatever a launch gives
  std::vector<Meaning> meanings_;
  nb::dict keywordIndex_;  ///< positions in `meanings_`
  std::unordered_map<const CompiledKernel*, nb::object> wrappers_;
};

}  // namespace

nb::object runLauncher(nb::handle launcher, nb::handle function, Invocation& invocation) {
  return nb::cast<Launcher&>(launcher).launch(function, invocation);
}

nb::object runJit(nb::handle function, Invocation& invocation) {
  static const nb::handle kHooks = interned("pre_run_hooks");
  static const nb::handle kLauncher = interned("_launcher");
  if (const nb::object hooks = attribute(function, kHooks); PyObject_IsTrue(hooks.ptr()) == 1) {
    for (const nb::handle hook : hooks) hook(*tupleOf(invocation.positional), **invocation.keywordDict());
  }
  return runLauncher(attribute(function, kLauncher), function, invocation);
}

void bindKernel(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Settings")
      .def_prop_ro("interprets",
                   [](const CompileOptions& options) { return options.interprets || options.checks || modes.checks; })
      .def_ro("emulates", &CompileOptions::emulates)
      .def_ro("strict", &CompileOptions::strict)
      .def_ro("architecture", &CompileOptions::architecture);
  module.def("read_settings", [](bool followsTriton37) {
    CompileOptions options = CompileOptions::fromEnvironment();
    options.followsTriton37 = followsTriton37;
    return options;
  });
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Launcher::traverse)}, {0, nullptr}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(kSlots))
      .def(nb::init<nb::handle, const CompileOptions&, nb::handle, const nb::dict&, const nb::dict&>())
      .def("fix_code", &Launcher::fixCode)
      .def("parameters", &Launcher::parameters)
      .def("variants", &Launcher::variants)
      .def("specialize", &Launcher::specialize);
  module.def(
      "observe_launches",
      [](nb::handle observer) {
        std::exchange(launchObserver, observer.is_none() ? nb::handle() : observer.inc_ref()).dec_ref();
      },
      nb::arg().none());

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
      .def("forms", [](const CompiledKernel& compiled) { return formsToPython(compiled.forms()); })
      .def("gpu",
           [](const CompiledKernel& compiled) { return compiled.device().isGpu() ? compiled.device().index : -1; })
      .def("is_hip", [](const CompiledKernel& compiled) { return compiled.device().isHip(); })
      .def("resources", [](const CompiledKernel& compiled) {
        const auto [threads, sharedBytes, registers, spilledBytes] = compiled.resources();
        return nb::make_tuple(threads, sharedBytes, registers, spilledBytes);
      });
}

}  // namespace despina::python

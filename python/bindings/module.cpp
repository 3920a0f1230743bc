// despina._native. Its interface is described in despina/_native.pyi.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "arguments.h"
#include "despina/cache.h"
#include "despina/emulation.h"
#include "despina/error.h"
#include "despina/tools.h"
#include "dlpack.h"
#include "exporting.h"
#include "interpreter.h"
#include "invocation.h"
#include "python_host.h"
#include "tuning.h"

namespace despina::python {
namespace {

nb::object decoded(const std::string& text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void raise(const Error& error) {
  const Diagnostic& diagnostic = error.diagnostic();
  if (diagnostic.name == "interrupted" && PyErr_Occurred() != nullptr) return;
  if (!helpers.makeError) nb::module_::import_("despina.runtime");  // which connects the helpers
  const nb::object exception = helpers.makeError(diagnostic.name, decoded(diagnostic.message), decoded(error.what()),
                                                 diagnostic.where.line != 0);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void translateError(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  }
}

void connect(nb::handle bridge) {
  const auto keep = [&](const char* name) { return nb::object(bridge.attr(name)).release(); };
  helpers = {keep("make_error"),    keep("diagnostic_of"),  keep("category_of"),   keep("describe_tensor"),
             keep("axes_of"),       keep("default_device"), keep("uses_hip"),      keep("current_stream"),
             keep("wrap_compiled"), keep("warn"),           keep("make_array"),    keep("pause"),
             keep("jit_run"),       keep("autotuner_run"),  keep("heuristics_run")};
}

nb::dict propertiesToPython(const DeviceProperties& device) {
  nb::dict properties;
  properties["name"] = device.name;
  properties["architecture"] = device.architecture;
  properties["multiprocessor_count"] = device.multiprocessors;
  properties["max_shared_mem"] = device.sharedBytesPerBlock;
  properties["max_num_regs"] = device.registersPerBlock;
  properties["sm_clock_rate"] = device.clockKilohertz;
  properties["mem_clock_rate"] = device.memoryClockKilohertz;
  properties["mem_bus_width"] = device.memoryBusBits;
  properties["warpSize"] = device.warpSize;
  if (device.architectureName.empty()) return properties;
  properties["arch"] = device.architectureName;
  properties["max_threads_per_sm"] = device.threadsPerMultiprocessor;
  return properties;
}

nb::dict deviceProperties(int gpu, bool isHip) { return propertiesToPython(propertiesOf(deviceAt(gpu, isHip))); }

nb::dict describeGpuModel(const std::string& name) {
  const GpuModel model = gpuModel(name);
  nb::dict properties = propertiesToPython(model.properties);
  properties["total_memory"] = model.memoryBytes;
  properties["l2_cache_size"] = model.cacheBytes;
  return properties;
}

void emulate(int architecture, nb::handle vetLaunch) {
  modes.emulates = architecture;
  std::exchange(modes.vetLaunch, vetLaunch.inc_ref()).dec_ref();
}

void redirect(std::optional<bool> interprets, int architecture, std::optional<int> gpu, nb::handle onStorage,
              bool isHip) {
  redirection.onStorage.dec_ref();
  redirection = {interprets, architecture, gpu ? std::optional(deviceAt(*gpu, isHip)) : std::nullopt,
                 onStorage.inc_ref()};
}

}  // namespace

Helpers helpers;

void raiseCurrentException() {
  try {
    try {
      throw;
    } catch (const Error& error) {
      raise(error);
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace despina::python

NB_MODULE(_native, module) {
  using namespace despina::python;
  using namespace nb::literals;

  // Python does not free everything as it exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translateError);

  watchInterpreter();

  bindLanguage(module);
  bindInvocation(module);
  bindKernel(module);
  bindSpecialization(module);
  bindDLPack(module);
  bindTuning(module);
  bindExporting(module);
  module.def("connect", connect);
  module.def("cuda_device_count", despina::cudaDeviceCount);
  module.def("hip_device_count", despina::hipDeviceCount);
  module.def("gpu_of", [](uintptr_t address) {
    const std::optional<despina::Device> gpu = despina::gpuOf(reinterpret_cast<const void*>(address));
    return gpu ? std::optional(std::pair(gpu->index, gpu->isHip())) : std::nullopt;
  });
  module.def("device_properties", deviceProperties, "gpu"_a, "is_hip"_a = false);
  module.def("gpu_model", describeGpuModel);
  module.def("emulate", emulate);
  module.def("swap_checks", [](bool checks) { return std::exchange(modes.checks, checks); });
  module.def("find_tool", [](const std::string& name) { return despina::findTool(name); });
  module.def("cache_directory", despina::cache::directory);
  module.def("build_key", despina::cache::buildKey);
  module.def("cache_load", [](const std::string& key) { return despina::cache::load(key); });
  module.def("cache_store",
             [](const std::string& key, const std::string& value) { despina::cache::store(key, value); });
  module.def("redirect", redirect, "interprets"_a = nb::none(), "architecture"_a = 0, "gpu"_a = nb::none(),
             "on_storage"_a = nb::none(), "is_hip"_a = false);
}

"""Triton's view of the devices. The active driver decides only what has no tensors to go by."""

from typing import Any, ClassVar

from .. import _devices, _native, testing
from .._devices import CPU, GPUTarget


class Utilities:
    def get_device_properties(self, device: int | None) -> dict[str, Any]:
        """On a CPU, `multiprocessor_count` counts threads, and shared memory and registers have no real limit."""
        if device is None or _devices.default_device() == CPU:
            return _devices.properties_of(CPU) | {"max_shared_mem": 1 << 30, "max_num_regs": 1 << 16}
        return dict(_devices.properties_of(device))


class Driver:
    utils: ClassVar = Utilities()

    @staticmethod
    def is_active() -> bool:
        """Whether this machine has the driver's kind of device."""
        return True

    def _device(self) -> int:
        return _devices.default_device()

    def get_current_device(self) -> int:
        return max(self._device(), 0)

    def set_current_device(self, device: int) -> None:
        self.get_device_interface().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return _devices.current_stream(self._device() if device is None else device)

    def get_current_target(self) -> GPUTarget:
        return _devices.target_of(self._device())

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        major, minor = divmod(self.utils.get_device_properties(device or self.get_current_device())["architecture"], 10)
        return major, minor

    def get_active_torch_device(self) -> Any:
        import torch

        gpu = self._device()
        return torch.device("cpu") if gpu == CPU else torch.device("cuda", gpu)

    def get_device_interface(self) -> Any:
        import torch

        return torch.cpu if self._device() == CPU else torch.cuda

    def get_benchmarker(self) -> Any:
        return testing.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor that is larger than the device's caches, for `clear_cache`."""
        import torch

        return torch.empty(256 << 20, dtype=torch.int8, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


class CpuDriver(Driver):
    def _device(self) -> int:
        return CPU


class CudaDriver(Driver):
    @staticmethod
    def is_active() -> bool:
        return _devices.has_gpu() and not _devices.uses_hip()


class HIPDriver(Driver):
    @staticmethod
    def is_active() -> bool:
        return _devices.has_gpu() and _devices.uses_hip()


class DriverChoice:
    def __init__(self) -> None:
        self._cpu, self._cuda, self._hip = CpuDriver(), CudaDriver(), HIPDriver()
        self._chosen: Driver | None = None

    @property
    def default(self) -> Driver:
        if _devices.cpu_is_chosen() or not _devices.has_gpu():
            return self._cpu
        return self._hip if _devices.uses_hip() else self._cuda

    @property
    def active(self) -> Driver:
        return self._chosen or self.default

    def set_active(self, driver: Driver) -> None:
        self._chosen = driver
        _devices.prefer_cpu(isinstance(driver, CpuDriver))

    def reset_active(self) -> None:
        self._chosen = None
        _devices.prefer_cpu(False)

    def get_active_gpus(self) -> list[str]:
        counts = {"nvidia": _devices.emulated or _native.cuda_device_count(), "amd": _native.hip_device_count()}
        return [vendor for vendor, count in counts.items() if count]

    def set_active_to_cpu(self) -> None:
        self.set_active(self._cpu)

    def set_active_to_gpu(self) -> None:
        self.reset_active()


driver = DriverChoice()

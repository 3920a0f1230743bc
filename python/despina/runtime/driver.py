"""Which device a program means when it does not say. A launch itself goes where its tensors are."""

import os
import sys
from functools import cache
from typing import Any

from .. import _native, knobs
from .._tensors import CPU
from ..backends.compiler import GPUTarget

_prefers_cpu = False


def default_device() -> int:
    """The index of the current GPU, or CPU if there is none that PyTorch, when it is loaded, can use."""
    if _prefers_cpu or os.environ.get("TRITON_CPU_BACKEND") == "1":
        return CPU
    if torch := sys.modules.get("torch"):
        return int(torch.cuda.current_device()) if torch.cuda.is_available() else CPU
    if _native.cuda_device_count() == 0:
        return CPU
    return int(cupy.cuda.get_device_id()) if (cupy := sys.modules.get("cupy")) else 0


def current_stream(gpu: int) -> int:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_stream(gpu).cuda_stream) if torch and gpu != CPU and torch.cuda.is_available() else 0


@cache
def properties_of(gpu: int) -> dict[str, Any]:
    return _native.device_properties(gpu)


def target_of(gpu: int) -> GPUTarget:
    if gpu == CPU:
        return GPUTarget("cpu", os.uname().machine, 1)
    chosen = "".join(filter(str.isdigit, knobs.runtime.override_arch or ""))
    return GPUTarget("cuda", int(chosen or properties_of(gpu)["architecture"]), 32)


class Utilities:
    def get_device_properties(self, device: int | None) -> dict[str, Any]:
        """On a CPU, `multiprocessor_count` counts threads, and shared memory and registers have no real limit."""
        if device is None or default_device() == CPU:
            return properties_of(CPU) | {"max_shared_mem": 1 << 30, "max_num_regs": 1 << 16}
        return dict(properties_of(device))


class Driver:
    utils = Utilities()

    def is_active(self) -> bool:
        return True

    def get_current_device(self) -> int:
        return max(default_device(), 0)

    def set_current_device(self, device: int) -> None:
        self.get_device_interface().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return current_stream(default_device() if device is None else device)

    def get_current_target(self) -> GPUTarget:
        return target_of(default_device())

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        major, minor = divmod(self.utils.get_device_properties(device or self.get_current_device())["architecture"], 10)
        return major, minor

    def get_active_torch_device(self) -> Any:
        import torch

        gpu = default_device()
        return torch.device("cpu") if gpu == CPU else torch.device("cuda", gpu)

    def get_device_interface(self) -> Any:
        import torch

        return torch.cpu if default_device() == CPU else torch.cuda

    def get_benchmarker(self) -> Any:
        from ..testing import do_bench

        return do_bench


class DriverChoice:
    active = default = Driver()

    def get_active_gpus(self) -> list[str]:
        return ["nvidia"] if _native.cuda_device_count() > 0 else []

    def set_active_to_cpu(self) -> None:
        global _prefers_cpu
        _prefers_cpu = True

    def set_active_to_gpu(self) -> None:
        global _prefers_cpu
        _prefers_cpu = False


driver = DriverChoice()

"""Which device a program means when it does not say. A launch itself goes where its tensors are."""

import os
import sys
from functools import cache
from typing import Any, NamedTuple

from . import _native, knobs

CPU = -1
"""Stands for the CPU wherever a GPU is named by its index."""

emulated: dict[str, Any] | None = None
"""The properties of the GPU that the CPU stands in for, if any. It has the index 0, though launches go to the CPU."""

_prefers_cpu = False


class GPUTarget(NamedTuple):
    """What a kernel is compiled for."""

    backend: str  # "cuda", "hip" or "cpu"
    arch: int | str  # a compute capability such as 90, a name such as "gfx942", or a processor
    warp_size: int


def prefer_cpu(prefers: bool) -> None:
    global _prefers_cpu
    _prefers_cpu = prefers


def has_gpu() -> bool:
    """Whether there is one that PyTorch, when it is loaded, can use. This makes no context."""
    torch = sys.modules.get("torch")
    return bool(torch.cuda.is_available()) if torch else bool(emulated) or _native.cuda_device_count() > 0 or _has_hip()


@cache
def _has_hip() -> bool:
    return _native.hip_device_count() > 0


def uses_hip() -> bool:
    """Whether a bare index names one of AMD's GPUs. PyTorch calls them "cuda" too, and is built for one vendor."""
    if emulated:
        return False
    if (torch := sys.modules.get("torch")) and (torch.version.cuda or torch.version.hip):
        return torch.version.hip is not None
    return _native.cuda_device_count() == 0 and _has_hip()


def is_hip(gpu: int | None) -> bool:
    return gpu is not None and gpu != CPU and uses_hip()


def current_gpu() -> int:
    """Its index, or CPU if there is none."""
    if not has_gpu():
        return CPU
    if torch := sys.modules.get("torch"):
        return int(torch.cuda.current_device())
    return int(cupy.cuda.get_device_id()) if (cupy := sys.modules.get("cupy")) else 0


def cpu_is_chosen() -> bool:
    return _prefers_cpu or os.environ.get("TRITON_CPU_BACKEND") == "1"


def default_device() -> int:
    return CPU if cpu_is_chosen() else current_gpu()


def current_stream(gpu: int, is_hip: bool | None = None) -> int:
    """PyTorch's, unless the GPU is not of its vendor."""
    torch = sys.modules.get("torch")
    if not torch or gpu == CPU or not torch.cuda.is_available() or is_hip not in (None, uses_hip()):
        return 0
    return int(torch.cuda.current_stream(gpu).cuda_stream)


_real_properties_of = cache(_native.device_properties)


def properties_of(gpu: int) -> dict[str, Any]:
    return emulated if emulated and gpu != CPU else _real_properties_of(gpu, is_hip(gpu))


def target_of(gpu: int, is_hip: bool | None = None) -> GPUTarget:
    """Unless it is said, the vendor is the one that the process uses."""
    if gpu == CPU and not emulated:
        return GPUTarget("cpu", os.uname().machine, 1)
    if uses_hip() if is_hip is None else is_hip:
        properties = _real_properties_of(gpu, True)
        return GPUTarget("hip", properties["arch"].partition(":")[0], properties["warpSize"])
    chosen = "".join(filter(str.isdigit, knobs.runtime.override_arch or ""))
    return GPUTarget("cuda", int(chosen or (emulated or _real_properties_of(gpu, False))["architecture"]), 32)

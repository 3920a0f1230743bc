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

    backend: str  # "cuda" or "cpu"
    arch: int | str  # a compute capability such as 90, or a processor
    warp_size: int


def prefer_cpu(prefers: bool) -> None:
    global _prefers_cpu
    _prefers_cpu = prefers


def has_gpu() -> bool:
    """Whether there is one that PyTorch, when it is loaded, can use. This makes no context."""
    torch = sys.modules.get("torch")
    return bool(torch.cuda.is_available()) if torch else bool(emulated) or _native.cuda_device_count() > 0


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


def current_stream(gpu: int) -> int:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_stream(gpu).cuda_stream) if torch and gpu != CPU and torch.cuda.is_available() else 0


_real_properties_of = cache(_native.device_properties)


def properties_of(gpu: int) -> dict[str, Any]:
    return emulated if emulated and gpu != CPU else _real_properties_of(gpu)


def target_of(gpu: int) -> GPUTarget:
    if gpu == CPU and not emulated:
        return GPUTarget("cpu", os.uname().machine, 1)
    chosen = "".join(filter(str.isdigit, knobs.runtime.override_arch or ""))
    return GPUTarget("cuda", int(chosen or properties_of(max(gpu, 0))["architecture"]), 32)

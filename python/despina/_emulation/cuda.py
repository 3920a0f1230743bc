"""Stand-ins for the functions of `torch.cuda` and `torch.accelerator`, by name. PyTorch builds the rest on these."""

import contextlib
import uuid
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from .. import _devices
from . import streams
from .memory import GPU, Allocation, capacity, means_gpu


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


nothing = _constant(None)


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"{what} needs a real GPU: Despina cannot emulate it")

    return refuse


def _select(device: Any = None) -> None:
    """As in PyTorch, a negative number and whatever names no device, such as None, leave the current one."""
    names_one = device >= 0 if isinstance(device, int) else isinstance(device, (str, torch.device))
    if names_one and not means_gpu(device):
        raise ValueError(f"Expected a cuda device, but got: {device}")


class Device(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()
        _select(device)
        self.idx = 0


def get_device_properties(device: Any = None) -> SimpleNamespace:
    _select(device)
    gpu = _devices.properties_of(0)
    major, minor = divmod(gpu["architecture"], 10)
    return SimpleNamespace(
        name=gpu["name"],
        gcnArchName=gpu["name"],
        major=major,
        minor=minor,
        uuid=uuid.UUID(int=0),
        total_memory=gpu["total_memory"],
        L2_cache_size=gpu["l2_cache_size"],
        multi_processor_count=gpu["multiprocessor_count"],
        max_threads_per_multi_processor=gpu["max_threads_per_sm"],
        max_threads_per_block=1024,
        regs_per_multiprocessor=gpu["max_num_regs"],
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=gpu["max_shared_mem"],
        shared_memory_per_multiprocessor=gpu["max_shared_mem"] + 1024,
        warp_size=gpu["warpSize"],
        clock_rate=gpu["sm_clock_rate"],
        memory_clock_rate=gpu["mem_clock_rate"],
        memory_bus_width=gpu["mem_bus_width"],
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def memory_stats(device: Any = None) -> dict[str, int]:
    """Nothing is cached, so what is reserved is what is allocated."""
    counts = {"current": Allocation.total, "peak": Allocation.peak}
    kinds = ("allocated", "reserved", "active", "requested")
    return defaultdict(int, {f"{kind}_bytes.all.{when}": size for kind in kinds for when, size in counts.items()})


def reset_peak_memory_stats(device: Any = None) -> None:
    Allocation.peak = Allocation.total


def mem_get_info(device: Any = None) -> tuple[int, int]:
    return capacity() - Allocation.total, capacity()


_HostGenerator = torch.Generator


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _HostGenerator)


class _GpuGenerator(torch.Generator):  # type: ignore[misc]
    device = GPU


class Generator(metaclass=_AnyGenerator):
    """Stands for `torch.Generator`. The GPU's are the CPU's kind, and its default one is the CPU's own."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return _GpuGenerator() if means_gpu(device) else _HostGenerator(device)


class _TensorType(type):
    """Of `torch.cuda.FloatTensor` and its like."""

    def __call__(cls, *args: Any) -> Any:
        return getattr(torch, cls.__name__)(*args).cuda()

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Tensor) and instance.type() == f"torch.cuda.{cls.__name__}"


_TENSOR_TYPES = {
    name: _TensorType(name, (), {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype, "is_cuda": True})
    for name in vars(torch.cuda)
    if name.endswith("Tensor") and hasattr(getattr(torch, name, None), "is_cuda") and name != "Tensor"
}

_RANDOM = {
    "default_generators": (torch.default_generator,),
    "manual_seed": lambda seed: torch.default_generator.manual_seed(int(seed)) and None,
    "manual_seed_all": lambda seed: torch.default_generator.manual_seed(int(seed)) and None,
    "seed": lambda: torch.default_generator.seed() and None,
    "seed_all": lambda: torch.default_generator.seed() and None,
    "initial_seed": torch.initial_seed,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
}

_SHARED = streams.STAND_INS | {
    "is_available": _constant(True),
    "device_count": _constant(1),
    "synchronize": _select,
    "empty_cache": nothing,
    "memory_stats": memory_stats,
    "reset_peak_memory_stats": reset_peak_memory_stats,
    "reset_accumulated_memory_stats": nothing,
}

CUDA = {
    **_SHARED,
    **_RANDOM,
    **_TENSOR_TYPES,
    "init": nothing,
    "is_initialized": _constant(True),
    "current_device": _constant(0),
    "set_device": _select,
    "device": Device,
    "device_of": lambda tensor: Device(None),
    "get_device_properties": get_device_properties,
    "get_arch_list": lambda: [f"sm_{_devices.properties_of(0)['architecture']}"],
    "is_bf16_supported": _constant(True),
    "is_current_stream_capturing": _constant(False),
    "mem_get_info": mem_get_info,
    "memory_summary": lambda device=None, abbreviated=False: f"{Allocation.total} bytes, and {Allocation.peak} at most",
    "ipc_collect": nothing,
    "set_per_process_memory_fraction": nothing,
    "set_sync_debug_mode": nothing,
    "graph_pool_handle": _refusal("A CUDA graph"),
    "make_graphed_callables": _refusal("A CUDA graph"),
    "CUDAGraph": type("CUDAGraph", (), {"__init__": _refusal("A CUDA graph")}),
    # Whatever else would reach the driver passes through here first.
    "_lazy_init": _refusal("This use of CUDA"),
}

ACCELERATOR = {
    **_SHARED,
    "current_accelerator": _constant(torch.device("cuda")),
    "current_device_index": _constant(0),
    "current_device_idx": _constant(0),
    "set_device_index": _select,
    "set_device_idx": _select,
    "device_index": Device,
    "get_memory_info": mem_get_info,
}

PRIVATE = {
    "_get_accelerator": _constant(torch.device("cuda")),
    "_cuda_getCurrentRawStream": lambda device: streams.current_stream().cuda_stream,
    "_scatter": lambda tensor, *_: (tensor.cuda(),),
}
"""Those in `torch._C` that libraries and `DataParallel` call."""

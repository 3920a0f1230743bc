"""Every change that emulation makes to PyTorch."""

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils import checkpoint

from .._timing import warn_of_emulation
from . import autograd, cuda, memory, streams, sums, tensors


def apply() -> None:
    _replace("torch.cuda", cuda.CUDA)
    _replace("torch.accelerator", cuda.ACCELERATOR)
    _replace(
        "torch.cuda.nvtx", dict.fromkeys(("range_push", "range_pop", "range_start", "range_end", "mark"), cuda.nothing)
    )
    vars(torch).update(Generator=cuda.Generator, Event=streams.Event, Stream=streams.Stream)
    vars(torch._C).update(cuda.PRIVATE)
    torch.Tensor.record_stream = cuda.nothing
    torch.backends.cudnn.is_acceptable = lambda tensor: False
    torch.version.cuda = torch.version.cuda or "13.0"
    # Compiled code would work on the tensors' real device, and out of the modes' sight. It runs as written instead.
    torch.jit._state.disable()
    os.environ.update(PYTORCH_JIT="0", TORCHDYNAMO_DISABLE="1")

    sums.register()
    torch.serialization.register_package(0, _location_to_save, _restore_location)
    variable: Any = torch.autograd.Variable
    variable._execution_engine = autograd.Engine(variable._execution_engine)
    tensors.Placement().__enter__()
    _track_in_new_threads()
    _untrack_checkpoint_metadata()
    _profile_the_cpu()


def _replace(package: str, stand_ins: Mapping[str, Any]) -> None:
    """In the package's modules too, since their functions call each other by their own names."""
    modules = [module for name, module in list(sys.modules.items()) if f"{name}.".startswith(f"{package}.")]
    originals = dict(vars(sys.modules[package]))
    for name in stand_ins.keys() & originals.keys():
        original, stand_in = originals[name], stand_ins[name]
        if inspect.isfunction(stand_in):
            stand_in = _disguised(stand_in, original)
        for module in modules:
            if vars(module).get(name) is original:
                setattr(module, name, stand_in)


def _disguised(function: Callable[..., Any], original: Any) -> Callable[..., Any]:
    """Dynamo tells PyTorch's functions apart by their identity, and finds them by their names."""
    return functools.wraps(original, updated=())(lambda *args, **kwargs: function(*args, **kwargs))


def _location_to_save(storage: Any) -> str | None:
    return str(memory.GPU) if memory.is_marked(storage) else None


def _restore_location(storage: Any, location: str) -> Any:
    if not location.startswith("cuda") or not memory.means_gpu(location):
        return None
    memory.mark(storage)
    return storage


def _track_in_new_threads() -> None:
    """Each thread has its own stack of modes."""
    thread: Any = threading.Thread
    bootstrap = thread._bootstrap_inner

    def bootstrap_with_tracking(self: threading.Thread) -> None:
        with tensors.Placement():
            bootstrap(self)

    thread._bootstrap_inner = bootstrap_with_tracking


def _untrack_checkpoint_metadata() -> None:
    """A checkpoint notes a tensor's device within an operator, where it is the CPU, and compares it outside."""
    extractors = checkpoint._allowed_determinism_checks_to_fns
    extract = extractors["default"]

    def extract_untracked(tensor: torch.Tensor) -> Any:
        with torch._C.DisableTorchFunction():
            return extract(tensor)

    extractors["default"] = extract_untracked


def _profile_the_cpu() -> None:
    profile = torch.autograd.profiler.profile
    initialize = profile.__init__

    def initialize_for_the_cpu(self: Any, *args: Any, **options: Any) -> None:
        if options.pop("use_cuda", False) | (options.pop("use_device", None) == "cuda"):
            warn_of_emulation()
        initialize(self, *args, **options | {"use_cpu": True})

    profile.__init__ = initialize_for_the_cpu

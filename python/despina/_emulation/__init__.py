"""Makes this machine pass for one with a GPU.

Kernels are the runtime's business: see `CompileOptions::emulates`. This package is the PyTorch half, and imports
PyTorch only if the program does. A tensor "on the GPU" is a plain CPU tensor whose storage bears a mark:

    memory     the marks, and the count of bytes
    tensors    a function mode that reads and sets them, for each call that Python makes
    autograd   a dispatch mode that does so for gradients, which C++ makes
    operators  another, which gives custom operators their kernels for CUDA
    launches   refuses a kernel tensors from both sides
    autocast   CUDA's rules for mixed precision
    sums       PyTorch's own sums, which a GPU rounds less
    cuda       stand-ins for the functions of `torch.cuda`; `streams` has its streams and events
    patches    puts all that in place
"""

import importlib
import os
import sys
from typing import Any

from .. import _devices, _native
from .._stand_in import install
from .imports import when_imported


def emulate(target: str) -> None:
    """From now on this process, and those that it starts, seem to have a GPU such as "sm_90". Calls `install`."""
    gpu = _native.gpu_model(target)
    is_first = _devices.emulated is None
    _devices.emulated = gpu
    _native.emulate(gpu["architecture"], _vet_launch)
    os.environ["DESPINA_EMULATE"] = target
    if is_first:
        install()
        when_imported("torch", lambda: importlib.import_module(".patches", __name__).apply())


def _vet_launch(function: Any, arguments: dict[str, Any]) -> None:
    if "torch" in sys.modules:
        importlib.import_module(".launches", __name__).vet(function.__name__, arguments, function._settings.strict)

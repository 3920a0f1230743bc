"""A kernel cannot take tensors from both sides, although here they all lie in the same memory."""

import sys
from collections.abc import Iterator
from typing import Any

import torch

from .._tensors import TensorWrapper
from ..runtime._search import is_descriptor
from .memory import is_on_gpu, is_pinned
from .tensors import is_tracking


def _sides(argument: Any) -> Iterator[bool]:
    """For each tensor in the argument, whether it is on the GPU. One that either side can reach is left out."""
    if isinstance(argument, torch.Tensor):
        if not is_pinned(argument) and argument.numel() > 0:
            yield is_on_gpu(argument)
    elif isinstance(argument, (tuple, list)):
        for item in argument:
            yield from _sides(item)
    elif isinstance(argument, TensorWrapper) or is_descriptor(argument):
        yield from _sides(argument.base)
    elif (numpy := sys.modules.get("numpy")) and isinstance(argument, numpy.ndarray):
        yield False


def vet(kernel: str, arguments: dict[str, Any], strict: bool) -> None:
    first: dict[bool, str] = {}
    for name, argument in arguments.items():
        for side in _sides(argument):
            first.setdefault(side, name)
    if False in first and (True in first or strict) and is_tracking():
        reason = f"'{first[True]}' is on cuda:0" if True in first else "Triton runs kernels only on a GPU"
        error: Any = ValueError(f"argument '{first[False]}' of {kernel}() is on cpu, but {reason}")
        error.diagnostic = "bad-launch"
        raise error

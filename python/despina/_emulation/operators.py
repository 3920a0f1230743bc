"""Custom operators, whose kernels for CUDA the dispatcher would pass over, since it sees the real device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

_PYTORCH_NAMESPACES = ("aten", "prim", "prims", "profiler", "c10d", "_c10d_functional")


class EagerDispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # it is off, and hiding from it would import it


def is_custom(func: Any) -> bool:
    if isinstance(func, torch._ops.OpOverloadPacket):
        return func._qualified_op_name.partition("::")[0] not in _PYTORCH_NAMESPACES
    return isinstance(func, torch._ops.OpOverload) and func.namespace not in _PYTORCH_NAMESPACES


class CudaKernels(EagerDispatchMode):
    """Once autograd has seen a custom operator, runs its kernel for CUDA inside `context`."""

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        super().__init__()
        self.context = context

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not is_custom(func):
            return func(*args, **kwargs or {})
        with self.context():
            return func._handle.redispatch_boxed(DispatchKeySet(DispatchKey.CUDA), *args, **kwargs or {})

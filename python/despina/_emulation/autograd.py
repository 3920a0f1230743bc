"""Gradients are made in C++, which a function mode does not see."""

from typing import Any

import torch

from .memory import is_on_gpu, latest_gradient, mark, storage_of
from .nested import tensors_in
from .operators import EagerDispatchMode
from .tensors import is_tracking, tracking


class GradientPlacement(EagerDispatchMode):
    """A result lies on the GPU if an operand does."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs or {})
        # Otherwise this is part of a call from Python, whose result the function mode is about to place.
        if is_tracking():
            if operands := tensors_in(args):
                latest_gradient.is_on_gpu = any(map(is_on_gpu, operands))
            if latest_gradient.is_on_gpu:
                for tensor in tensors_in((result,)):
                    mark(storage_of(tensor))
        return result


class Engine:
    """Wraps autograd's engine, which calls the program's hooks and functions back."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, tensors: Any, grad_tensors: Any, *args: Any, **kwargs: Any) -> Any:
        for tensor, gradient in zip(tensors, grad_tensors, strict=False):
            if isinstance(tensor, torch.Tensor) and gradient is not None and is_on_gpu(tensor):
                mark(storage_of(gradient))
        latest_gradient.is_on_gpu = any(map(is_on_gpu, tensors_in(tensors)))
        with tracking(), GradientPlacement():
            return self._engine.run_backward(tensors, grad_tensors, *args, **kwargs)

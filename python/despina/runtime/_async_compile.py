"""Warming kernels up on other threads. Compiling releases the GIL, so they work in parallel."""

import contextlib
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .. import _devices

active_mode: ContextVar["AsyncCompileMode | None"] = ContextVar("active_mode", default=None)


class FutureKernel:
    """What `warmup` gives under an AsyncCompileMode. Its other attributes wait for the CompiledKernel's."""

    def __init__(self, future: Any) -> None:
        self.future = future

    def result(self, ignore_errors: bool = False) -> Any:
        return None if ignore_errors and self.future.exception() else self.future.result()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)


class AsyncCompileMode:
    """Within its `with`, `warmup` runs on an executor of threads. Leaving waits for every kernel."""

    def __init__(self, executor: Any, *, ignore_errors: bool = False) -> None:
        self.executor = executor
        self.ignore_errors = ignore_errors
        self._kernels: list[FutureKernel] = []

    def submit(self, warm_up: Callable[[], Any]) -> FutureKernel:
        gpu, torch = _devices.default_device(), sys.modules.get("torch")

        def on_this_device() -> Any:
            with torch.cuda.device(gpu) if torch and gpu != _devices.CPU else contextlib.nullcontext():
                return warm_up()

        self._kernels.append(FutureKernel(self.executor.submit(on_this_device)))
        return self._kernels[-1]

    def __enter__(self) -> "AsyncCompileMode":
        self._token = active_mode.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        active_mode.reset(self._token)
        kernels, self._kernels = self._kernels, []
        for kernel in kernels:
            kernel.result(self.ignore_errors)

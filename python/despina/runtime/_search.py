"""The machinery of autotuning: compiling in parallel, timing, progress, and winners on disk."""

import copy
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from .. import _native, _tensors, _timing
from .driver import default_device, properties_of
from .jit import JITFunction

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .autotuner import Config

QUANTILES = (0.5, 0.2, 0.8)


def in_parallel(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator["Future[Any]"]:
    """The jobs, in order. The compiler does not hold the GIL, so threads use all the cores."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)), "despina-compile")
    try:
        jobs = [pool.submit(work, item) for item in items]
        for job in jobs:
            job.exception()
            yield job
    finally:
        pool.shutdown(cancel_futures=True)


def _is_descriptor(argument: Any) -> bool:
    return hasattr(argument, "block_shape") and hasattr(argument, "base")


def private_copies(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with copies of the tensor descriptors, which a configuration's hook may change."""

    def own(argument: Any) -> Any:
        return copy.copy(argument) if _is_descriptor(argument) else argument

    return [own(argument) for argument in args], {name: own(argument) for name, argument in kwargs.items()}


def device_of(arguments: Iterable[Any]) -> int:
    """Where a launch with these arguments runs."""
    found = [_tensors.describe(argument.base if _is_descriptor(argument) else argument) for argument in arguments]
    gpus = [tensor.gpu for tensor in found if not isinstance(tensor, str) and tensor.gpu is not None]
    return max(gpus) if gpus else default_device()


def distinct_on_cpu(configs: list["Config"]) -> list["Config"]:
    """The first of each group that differs only in options for the GPU."""
    choices = [(config.kwargs, config.pre_hook) for config in configs]
    return [config for index, config in enumerate(configs) if choices.index(choices[index]) == index]


class Timer:
    """Times configurations one after another, and spends little on those that are far behind the best so far."""

    FIRST_LOOK = 3  # launches
    HOPELESS = 1.25  # times the best
    MOST_LAUNCHES = 100

    def __init__(self, gpu: int, budget_ms: float | None = None, uses_graph: bool = False, once: bool = False) -> None:
        self.clock = _timing.Clock(gpu)
        self.budget_ms = budget_ms or 20
        self.uses_graph = uses_graph and gpu != _tensors.CPU
        self.once = once
        self.best = math.inf

    def time(self, launch: Callable[[], None]) -> list[float]:
        if self.uses_graph:
            return _timing.quantiles(_timing.time_graph(launch, self.budget_ms), QUANTILES)
        times = self.clock.measure(launch, 1)
        if not self.once and times[0] < self.budget_ms + 2 * self.best:
            times = self.clock.measure(launch, self.FIRST_LOOK if times[0] < self.budget_ms else 1)
        if not self.once and min(times) < self.HOPELESS * self.best:
            times += self.clock.measure(launch, min(int(self.budget_ms / max(*times, 1e-3)), self.MOST_LAUNCHES))
        summary = _timing.quantiles(times, QUANTILES)
        self.best = min(self.best, summary[0])
        return summary


class Progress:
    """One line on a terminal, once tuning has taken long enough to wonder about."""

    PATIENCE_S = 0.5

    def __init__(self, kernel: str, total: int, stream: TextIO | None) -> None:
        self.kernel = kernel
        self.total = total
        self.stream = stream if stream is not None and stream.isatty() else None
        self.start = time.monotonic()
        self.is_shown = False

    def show(self, step: str, done: int) -> None:
        if self.stream and time.monotonic() - self.start > self.PATIENCE_S:
            print(
                f"\r\x1b[KAutotuning {self.kernel}: {step} {done + 1} of {self.total}",
                end="",
                file=self.stream,
                flush=True,
            )
            self.is_shown = True

    def erase(self) -> None:
        if self.is_shown:
            print("\r\x1b[K", end="", file=self.stream, flush=True)


class Record:
    """The winner for one kernel, key, list of configurations and device, in the disk cache."""

    def __init__(self, kernel: JITFunction[Any], key: tuple[Any, ...], configs: list["Config"], gpu: int) -> None:
        device = properties_of(gpu)
        self.configs = configs
        parts = (
            "winner",
            kernel.cache_key,
            key,
            configs,
            device["name"],
            device["multiprocessor_count"],
            kernel._settings.architecture,
        )
        self.key = repr(parts)

    def load(self) -> "Config | None":
        stored = _native.cache_load(self.key)
        return None if stored is None else self.configs[int(stored)]

    def store(self, winner: "Config") -> None:
        _native.cache_store(self.key, str(self.configs.index(winner)))

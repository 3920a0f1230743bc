"""Clocks for the CPU and for GPUs. All times are in milliseconds."""

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from . import _devices
from ._devices import CPU

Work = Callable[[], Any]

_FLUSH_BYTES = 256 << 20


def warn_of_emulation() -> None:
    warnings.warn("the GPU is emulated, so these times are the CPU's", RuntimeWarning, stacklevel=1)


class Clock:
    """Times calls one by one. On a GPU, the L2 cache is emptied before each."""

    def __init__(self, gpu: int) -> None:
        self.gpu = gpu
        self._flush: Any = None

    def measure(self, work: Work, count: int, prepare: Work = lambda: None) -> list[float]:
        if _devices.emulated:
            warn_of_emulation()
        if self.gpu == CPU or _devices.emulated:
            return self._on_host(work, count, prepare)
        if cupy := sys.modules.get("cupy") if "torch" not in sys.modules else None:
            return self._on_host(lambda: (work(), cupy.cuda.Device(self.gpu).synchronize()), count, prepare)
        return self._with_events(work, count, prepare)

    def _on_host(self, work: Work, count: int, prepare: Work) -> list[float]:
        times = []
        for _ in range(count):
            prepare()
            start = time.perf_counter()
            work()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    def _with_events(self, work: Work, count: int, prepare: Work) -> list[float]:
        import torch

        cuda: Any = torch.cuda
        with cuda.device(self.gpu):
            if self._flush is None:
                self._flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
            pairs = [(cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)) for _ in range(count)]
            for start, end in pairs:
                prepare()
                self._flush.zero_()
                start.record()
                work()
                end.record()
            cuda.synchronize()
        return [start.elapsed_time(end) for start, end in pairs]


def time_graph(work: Work, budget_ms: float) -> list[float]:
    """Times of one call, from replays of a CUDA graph that holds `budget_ms` of them."""
    import torch

    cuda: Any = torch.cuda

    def elapsed(action: Work) -> float:
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        start.record()
        action()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    cuda.synchronize()
    with cuda.stream(cuda.Stream()):
        work()
        count = max(1, int(budget_ms / max(elapsed(work), 0.01)))
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            for _ in range(count):
                work()
        cuda.synchronize()
        return [elapsed(graph.replay) / count for _ in range(10)]


def quantiles(times: Sequence[float], fractions: Sequence[float]) -> list[float]:
    """Interpolates linearly between neighbours."""
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"quantiles must be from 0 to 1, not {fractions}")
    ordered = sorted(times)
    places = (divmod(fraction * (len(ordered) - 1), 1) for fraction in fractions)
    return [ordered[int(i)] * (1 - rest) + ordered[min(int(i) + 1, len(ordered) - 1)] * rest for i, rest in places]

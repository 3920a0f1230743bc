"""Timing, comparing and reporting, as in `triton.testing`."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _devices, _timing, runtime
from ._devices import CPU, default_device, properties_of
from ._tensors import type_name

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
    "runtime",
]

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": lambda times: sum(times) / len(times),
    "median": lambda times: _timing.quantiles(times, [0.5])[0],
    "all": list,
}


def _summariser(quantiles: Sequence[float] | None, return_mode: str) -> Callable[[list[float]], Any]:
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(_SUMMARIES)}, not {return_mode!r}")
    if quantiles is None:
        return _SUMMARIES[return_mode]
    if len(quantiles) == 1:
        return lambda times: _timing.quantiles(times, quantiles)[0]
    return lambda times: _timing.quantiles(times, quantiles)


def _summarize_statistics(times: list[float], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    """Helion imports this from Triton."""
    return _summariser(quantiles, return_mode)(times)


def _drop_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Milliseconds for one call of `fn`, which runs for about `warmup` ms and is then timed for about `rep` ms.

    With a GPU, calls are timed on its current stream, with the L2 cache emptied before each. The result is the given
    `quantiles`, or else the "min", "max", "mean", "median" or "all" of the times.
    """
    summarise = _summariser(quantiles, return_mode)
    clock = _timing.Clock(default_device())
    clock.measure(fn, 1)
    start = time.perf_counter()
    clock.measure(fn, 5)
    estimate = (time.perf_counter() - start) * 1e3 / 5
    clock.measure(fn, int(warmup / estimate))
    return summarise(clock.measure(fn, max(1, int(rep / estimate)), lambda: _drop_gradients(grad_to_none)))


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but from replays of a CUDA graph, so without the cost of launching. On a CPU it is `do_bench`."""
    if default_device() == CPU or _devices.emulated:
        return do_bench(fn, rep=rep, grad_to_none=grad_to_none, quantiles=quantiles, return_mode=return_mode)
    summarise = _summariser(quantiles, return_mode)

    def work() -> None:
        _drop_gradients(grad_to_none)
        fn()

    return summarise(_timing.time_graph(work, rep))


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Raises AssertionError unless |x - y| <= atol + rtol |y| everywhere, with NaNs equal.

    The tolerances are 0.01 and 0 by default, and each may be a function of x's dtype.
    """
    import numpy

    def as_array(value: Any) -> Any:
        return value.detach().cpu().double().numpy() if hasattr(value, "detach") else numpy.asarray(value)

    def resolve(tolerance: Any, default: float) -> float:
        return float(tolerance(x.dtype) if callable(tolerance) else default if tolerance is None else tolerance)

    numpy.testing.assert_allclose(as_array(x), as_array(y), resolve(rtol, 0), resolve(atol, 1e-2), err_msg=err_msg)


def get_dram_gbps(device: int | None = None) -> float:
    """A GPU's nominal memory bandwidth."""
    gpu = properties_of(max(default_device(), 0) if device is None else device)
    return float(2 * gpu["mem_clock_rate"] * gpu["mem_bus_width"] / 8e6)


def _peak_tflops(operations: dict[str, int], dtype: Any, clock_rate: float, device: int | None) -> float:
    """`operations` are those of one multiprocessor in one cycle, for each type."""
    if (name := type_name(dtype)) not in operations:
        raise RuntimeError(f"there is no nominal rate for {dtype}")
    gpu = properties_of(max(default_device(), 0) if device is None else device)
    return float(operations[name] * gpu["multiprocessor_count"] * clock_rate / 1e9)


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """The nominal peak at a clock rate in kHz. As in Triton, every GPU is taken to have an A100's tensor cores."""
    rates = {1024: ("fp32", "i32"), 2048: ("fp16", "bf16", "i16"), 4096: ("i8", "fp8e4nv", "fp8e5")}
    return _peak_tflops({name: rate for rate, names in rates.items() for name in names}, dtype, clock_rate, device)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """The same without tensor cores."""
    return _peak_tflops({"fp32": 128, "fp16": 256, "bf16": 256}, dtype, clock_rate, device)


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """What `nvidia-smi` says of the first GPU, for queries such as "clocks.max.sm"."""
    command = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(field) for field in subprocess.check_output(command, text=True).split(",")]


@dataclass
class Benchmark:
    """One plot: the arguments in `x_names` take each of `x_vals`, and `line_arg` each of `line_vals`."""

    x_names: list[str]
    x_vals: list[Any]
    line_arg: str
    line_vals: list[Any]
    line_names: list[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: list[tuple[str, str]] | None = None


class Mark:
    """A function, with the benchmarks to run it on."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        *,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """`save_path` gets a CSV file and a PNG for each benchmark. Plots need matplotlib, and `return_df` pandas."""
        from . import _report

        frames = []
        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        for benchmark in benchmarks:
            results = _report.Results(benchmark, self.fn, kwargs, diff_col)
            if print_data:
                print(f"{benchmark.plot_name}:\n{results.as_text()}")
            stem = os.path.join(save_path, benchmark.plot_name) if save_path else None
            if stem:
                os.makedirs(save_path, exist_ok=True)
                results.write_csv(f"{stem}.csv", save_precision)
            if benchmark.plot_name and (show_plots or stem):
                results.plot(stem and f"{stem}.png", show_plots)
            frames.append(results.as_frame() if return_df else None)
        return frames if return_df and benchmarks is self.benchmarks else next(iter(frames), None)


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Marks a function that gives one measurement, or three: a middle, a low and a high. Start it with `.run()`."""
    return lambda fn: Mark(fn, benchmarks)

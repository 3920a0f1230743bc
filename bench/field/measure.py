"""Runs real libraries' kernels, unchanged, and compares results and GPU time, kernel by kernel, with Triton's.

    python bench/field/suite.py [--only REGEX] [--json FILE]  # Despina on an H100, against baseline.json
    python bench/field/suite.py --record                      # Triton on an H100 writes baseline.json; slow
    python bench/field/suite.py --only compiled --standalone  # Inductor gets the code that AOTInductor would
    python bench/field/suite.py --device cpu                  # small sizes: does everything compile and run?
    python bench/field/suite.py --small                       # the same in one process, for compute-sanitizer

Each job runs in a process of its own, twice. The first runs go side by side and only fill the compiler's cache. The
second ones take the GPU in turns, autotune, and are timed by PyTorch's profiler. Ratios above 1 mean that Despina
is ahead.
"""

import argparse
import collections
import fcntl
import functools
import json
import multiprocessing
import os
import re
import statistics
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fixtures
import torch

BASELINE = Path(__file__).with_name("baseline.json")
MOST_CONFIGS = 8  # of each autotuned kernel, evenly spread, the same for both compilers
REPEATS = 7
TOLERANCE = 2e-2
SKETCH = 64


@dataclass
class Run:
    job: Callable[[], Any]
    compiler: str
    device: str
    folder: Path
    standalone: bool = False
    timed: bool = False
    share: slice | None = None  # of the configurations: Triton compiles them one at a time, so processes divide them

    @property
    def out(self) -> Path:
        return self.folder / f"{self.job.__name__}-{self.timed}-{self.share.start if self.share else ''}"


def thin_out(configs: list[Any]) -> list[Any]:
    count = min(len(configs), MOST_CONFIGS)
    return [configs[(len(configs) - 1) * i // max(count - 1, 1)] for i in range(count)]


def choose_compiler(run: Run) -> None:
    if run.compiler == "despina":
        import despina
        from despina._internals import inductor

        despina.install()
        if run.standalone:
            inductor.launches_through_run = lambda fn: False
    import triton
    import triton.testing

    if run.compiler == "triton":
        brief = functools.partial(triton.testing.do_bench, warmup=1, rep=5)
        triton.testing.do_bench = brief if run.timed else lambda call, **_: (call(), [1.0] * 3)[1]
    prune = triton.runtime.Autotuner.prune_configs

    def thinned(self: Any, kwargs: Any) -> Any:
        configs = thin_out(list(prune(self, kwargs)))
        return configs[run.share or slice(None)] or configs[:1]

    triton.runtime.Autotuner.prune_configs = thinned


def sketch(value: Any) -> list[list[float]]:
    """A few randomly signed sums of each output. Two sketches differ by about as much as the whole outputs do."""
    if isinstance(value, (list, tuple)):
        return [part for item in value for part in sketch(item)]
    if not isinstance(value, torch.Tensor) or value.numel() == 0:
        return []
    flat = torch.nn.functional.pad(value.detach().reshape(-1).float(), (0, -value.numel() % SKETCH))
    signs = torch.empty_like(flat).bernoulli_(generator=torch.Generator(flat.device).manual_seed(1)).mul_(2).sub_(1)
    return [[float(f"{x:.5g}") for x in (flat * signs).view(-1, SKETCH).sum(0).tolist()]]


def difference(found: list[list[float]], expected: list[list[float]]) -> float:
    """The largest relative error of any output, from two sketches."""
    ours, theirs = (torch.tensor(each, dtype=torch.float64) for each in (found, expected))
    return float(((ours - theirs).norm(dim=1) / theirs.norm(dim=1).clamp_min(1e-30)).max())


def profiled(call: Callable[[], Any]) -> list[Any]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    return sorted(
        (event for event in profile.events() if event.device_type.name == "CUDA"),
        key=lambda event: event.time_range.start,
    )


def kernel_times(call: Callable[[], Any]) -> dict[str, float]:
    """Microseconds that each jit kernel takes in one call, as a median, with the L2 cache flushed before the call."""
    flush = torch.empty(1 << 27, dtype=torch.int8, device="cuda")
    launches = collections.defaultdict(list)
    for event in profiled(lambda: [(flush.zero_(), call(), None)[2] for _ in range(REPEATS)]):
        if event.name.isidentifier() and not re.match(r"nvjet|sm\d\d_|cudnn|cutlass|_ZN", event.name):
            launches[event.name].append(event.device_time)
    times = {}
    for name, found in launches.items():
        each = max(len(found) // REPEATS, 1)
        times[name] = round(
            statistics.median(sum(found[i : i + each]) for i in range(0, len(found) - each + 1, each)), 1
        )
    return times


def work(run: Run) -> None:
    os.environ.update({f"{tool}_CACHE_DIR": f"{run.folder}/{tool}" for tool in ("TRITON", "DESPINA", "TORCHINDUCTOR")})
    os.environ.update(TRITON_CACHE_AUTOTUNING="0", FLA_CACHE_RESULTS="0")
    log = os.open(run.out.with_suffix(".log"), os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1), os.dup2(log, 2)
    result: dict[str, Any] = {}
    try:
        choose_compiler(run)
        with fixtures.on(run.device, full_size=run.device == "cuda"), open(run.folder / "turn", "w") as turn:
            call = run.job()
            if run.timed:
                profiled(lambda: None)  # the profiler's own start takes seconds
                fcntl.flock(turn, fcntl.LOCK_EX)
            outputs = call()
            if run.timed:
                result = {"sketch": sketch(outputs), "kernels": kernel_times(call)}
    except BaseException as error:
        traceback.print_exc()
        result = {"error": f"{type(error).__name__}: {error}"[:1500]}
    run.out.write_text(json.dumps(result))
    os._exit(0)


def run_small(jobs: list[Callable[[], Any]], device: str) -> None:
    """In this process, since compute-sanitizer crashes on one that forks."""
    choose_compiler(Run(jobs[0], "despina", device, Path()))
    for job in jobs:
        with fixtures.on(device, full_size=False):
            sketch(job()())
        print(job.__name__, "ran", flush=True)


def attempt(run: Run, seconds: float) -> dict[str, Any]:
    process = multiprocessing.get_context("fork").Process(target=work, args=(run,))
    process.start()
    process.join(seconds)
    if run.out.exists():
        return json.loads(run.out.read_text())
    ending = f"no result in {seconds:.0f} s" if process.is_alive() else f"exit code {process.exitcode}"
    process.kill()
    return {"error": f"{ending}: {run.out.with_suffix('.log').read_text()[-300:]}"}


def compare(name: str, found: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    row = {"name": name} | {key: value for key, value in found.items() if key != "sketch"}
    if "kernels" in found and "kernels" in baseline:
        row["difference"] = difference(found["sketch"], baseline["sketch"])
        row["triton"] = baseline["kernels"]
        row["ratio"] = sum(baseline["kernels"].values()) / sum(found["kernels"].values())
        if not row["difference"] <= TOLERANCE:
            row["error"] = f"differs from Triton by {row['difference']:.2g}"
    return row


def describe(row: dict[str, Any]) -> str:
    lines = [
        f"{row['name']:52}" + (f" {row['ratio']:.2f}x  differs by {row['difference']:.1e}" if "ratio" in row else "")
    ]
    lines += [f"    {row['error'][:400]}"] if "error" in row else []
    for kernel, theirs in row.get("triton", {}).items():
        ours = row["kernels"].get(kernel, float("nan"))
        lines.append(f"    {kernel[-48:]:48} {theirs / ours:.2f}x {ours:9.1f} µs, Triton {theirs:9.1f}")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--standalone", action="store_true")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--only", default="")
    parser.add_argument("--seconds", type=float, default=200, help="for each run of a job")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)

    jobs = [job for job in fixtures.JOBS if re.search(options.only, job.__name__)]
    if options.small:
        run_small(jobs, options.device)
        return 0
    baseline = json.loads(BASELINE.read_text())

    rows = []
    with tempfile.TemporaryDirectory() as folder:

        def start(pool: ThreadPoolExecutor, job: Any, **how: Any) -> Any:
            compiler = "triton" if options.record else "despina"
            run = Run(job, compiler, options.device, Path(folder), options.standalone, **how)
            return pool.submit(attempt, run, options.seconds)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = {}
            for job in sorted(jobs, key=lambda job: job not in fixtures.AUTOTUNED):
                for share in (
                    [slice(i, None, 4) for i in range(4)] if options.record and job in fixtures.AUTOTUNED else [None]
                ):
                    runs[job] = start(pool, job, share=share)
        with ThreadPoolExecutor(8) as pool:
            if options.device == "cuda":
                runs |= {
                    job: start(pool, job, timed=True)
                    for job in jobs
                    if options.record or "error" not in runs[job].result()
                }
            for job in jobs:
                found = runs[job].result()
                rows.append(compare(job.__name__, found, {} if options.record else baseline.get(job.__name__, {})))
                print(describe(rows[-1]), flush=True)
                if options.record:
                    baseline[job.__name__] = found
                    BASELINE.write_text(json.dumps(baseline, separators=(",", ":")))
                if options.json:
                    options.json.write_text(json.dumps(rows, indent=1))

    failed = [row for row in rows if "error" in row]
    ratios = [row["ratio"] for row in rows if "ratio" in row]
    speed = (
        f"; geometric mean {statistics.geometric_mean(ratios):.2f}x Triton, lowest {min(ratios):.2f}x" if ratios else ""
    )
    print(f"{len(rows) - len(failed)} of {len(rows)} jobs pass{speed}")
    return int(bool(failed))

"""Compiles every kernel of the yardstick and the field for any chip, with no GPU, and tabulates what came out.

    python bench/compare_code.py record OUT [--compiler triton] [--target 86 ...] [--build DIR] [--only REGEX]
    python bench/compare_code.py show OUT [OTHER ...] [--changed]
    python bench/compare_code.py judge OUT OTHER

`record` runs each job's host code on the CPU at its full size, and compiles each launch instead of running it. OUT gets
the PTX of every configuration, and Despina's IR. The libraries choose their configurations as for an H100, whatever the
target. `show` sets records side by side: Triton's, or another build's. Only kernels whose PTX changed need timing
again. `judge` lists where OUT is worse than OTHER: a kernel is missing, spills more, or has an older matrix
instruction. None of that can hold of a kernel that spills nothing and has the chip's best, so
`record OTHER --rival OUT` leaves those out. Kernels that take a type which the chip lacks are always left out.
"""

import argparse
import collections
import ctypes
import functools
import json
import multiprocessing.connection
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

BENCH = Path(__file__).parent
sys.path.append(str(BENCH / "field"))

import fixtures  # noqa: E402
import machine_code  # noqa: E402
import measure  # noqa: E402
from run import YARDSTICK  # noqa: E402
from workloads import Workload  # noqa: E402
from yardstick import suite as yardstick  # noqa: E402

LARGE = 1 << 22
FIRST_CHIPS = {torch.bfloat16: 80, torch.float8_e4m3fn: 89, torch.float8_e5m2: 89}


class OnHost(torch.overrides.TorchFunctionMode):
    """Makes a GPU's tensors on the CPU. Large random ones are left unfilled, since no kernel reads them."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "device"}
        if function in (torch.rand, torch.randn) and (unfilled := torch.empty(*args, **kwargs)).numel() > LARGE:
            return unfilled
        if function is torch.empty and not (made := function(*args, **kwargs)).is_floating_point():
            return made.fill_(1)  # host code may branch on a count that a kernel would have written
        return function(*args, **kwargs)


def use_despina(build: Path, targets: list[int]) -> Callable[[int], None]:
    """Like `use_triton`, it gives the function that turns to one of the targets."""
    os.environ["SIMULATOR_CHIPS"] = " ".join(map(str, targets))
    sys.path.insert(0, str(build / "python"))
    os.environ["DESPINA_CUDA_DRIVER"] = str(build / "libdespina_simulator.so")
    ctypes.CDLL(os.environ["DESPINA_CUDA_DRIVER"]).simulatorClaimMultiprocessors(132)
    import despina
    from despina import _native

    despina.install()

    def select(target: int) -> None:
        # A kernel is fitted to what its assembler makes of it, so that must be the one that judges it.
        os.environ["TRITON_PTXAS_PATH"] = str(machine_code.assembler(target))
        _native.redirect(False, 0, targets.index(target), lambda address, size: None)

    return select


def use_triton() -> Callable[[int], None]:
    import triton

    h100 = {"max_shared_mem": machine_code.CHIPS[90].shared, "multiprocessor_count": 132}
    driver = SimpleNamespace(
        get_current_stream=lambda device: 0,
        get_active_torch_device=lambda: torch.device("cpu"),
        get_benchmarker=lambda: None,
        utils=SimpleNamespace(get_device_properties=lambda device: h100),
    )
    triton.runtime.driver.set_active(driver)
    return lambda target: setattr(driver, "get_current_device", lambda: target)  # Triton keeps its kernels by device


def chosen(configs: list[Any], options: argparse.Namespace) -> list[Any]:
    kept = measure.thin_out(configs)
    return [kept[len(kept) // 2]] if options.one_config else kept


def cannot_be_beaten(ptx: Path) -> bool:
    profile = machine_code.Profile.if_it_fits(ptx)
    if not profile or profile.spilled:
        return False
    has_dot = " = dot " in ptx.with_suffix(".ir").read_text()
    return not has_dot or profile.generation == machine_code.CHIPS[profile.target].generation


def compile_instead_of_launching(job: str, options: argparse.Namespace, turn_to: Callable[[int], None]) -> None:
    import triton

    launch = triton.JITFunction.run

    def record(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        for target in options.target:
            turn_to(target)
            compiled = record_for(target, kernel, args, kwargs)
        turn_to(options.target[0])
        return compiled

    def record_for(target: int, kernel: Any, args: Any, kwargs: Any) -> Any:
        folder = options.out / (job if len(options.target) == 1 else f"sm_{target}_{job}")
        lacked = {dtype for dtype, first in FIRST_CHIPS.items() if target < first}
        tiles = [f"{name}={value}" for name, value in kwargs.items() if re.fullmatch(r"B[A-Z]|BLOCK\w*|num_\w+s", name)]
        label = ",".join(tiles).replace("BLOCK_", "").replace("SIZE_", "").replace("num_", "").replace("ctas=1,", "")
        path = folder / f"{kernel.__name__}:{label}.ptx"
        types = {getattr(argument, "dtype", None) for argument in (*args, *kwargs.values())}
        if not re.search(options.kernels, path.stem) or types & lacked:
            return None
        if options.rival and cannot_be_beaten(options.rival / folder.name / path.name):
            return None
        try:
            compiled = launch(kernel, *args, **kwargs | {"warmup": True})
        except (triton.runtime.errors.OutOfResources, triton.CompilationError, RuntimeError) as error:
            print(f"{folder.name}/{kernel.__name__}:{label} is refused: {str(error).strip()[-150:]!r}", flush=True)
            return None
        if path.exists() and path.read_text() == compiled.asm["ptx"]:
            return compiled  # and what the assembler made of it stands
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(compiled.asm["ptx"])
        path.with_suffix(".ir").write_text(compiled.asm.get("optimized") or compiled.asm["ttgir"])
        hints = {"warps": kwargs.get("num_warps", 4), "stages": kwargs.get("num_stages", 3)}
        path.with_suffix(".json").write_text(json.dumps(hints | {"shared": compiled.metadata.shared, "target": target}))
        if options.assemble:
            machine_code.Profile.of(path)
        return compiled

    def each_config(tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        for config in chosen(list(tuner.prune_configs(kwargs)), options):
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    def with_heuristics(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        for name, heuristic in wrapper.values.items():
            kwargs[name] = heuristic(dict(zip(wrapper.arg_names, args, strict=False)) | kwargs)
        return wrapper.fn.run(*args, **kwargs)

    def bind_grid(kernel: Any, grid: Any) -> Callable[..., Any]:
        return functools.partial(kernel.run, grid=grid, warmup=False)

    triton.JITFunction.run, triton.runtime.Autotuner.run = record, each_config
    triton.runtime.Heuristics.run, triton.runtime.KernelInterface.__getitem__ = with_heuristics, bind_grid


def yardstick_jobs(options: argparse.Namespace) -> dict[str, Callable[[], Any]]:
    def job_of(workload: Workload) -> Callable[[], Any]:
        def launch_all() -> None:
            kernels = fixtures.load(YARDSTICK)
            for config in chosen(workload.configs, options):
                workload.launch(kernels, config)

        return lambda: launch_all

    h100 = SimpleNamespace(multi_processor_count=132)
    with mock.patch("torch.cuda.get_device_properties", return_value=h100), OnHost():
        return {f"yardstick_{workload.name}": job_of(workload) for workload in yardstick.on_gpu()}


def record_job(name: str, job: Callable[[], Any], options: argparse.Namespace) -> None:
    select = use_despina(options.build.resolve(), options.target) if options.compiler == "despina" else use_triton()
    import triton

    def turn_to(target: int) -> None:
        select(target)
        triton.runtime.driver.active.get_current_target = lambda: triton.backends.compiler.GPUTarget("cuda", target, 32)

    turn_to(options.target[0])
    compile_instead_of_launching(name, options, turn_to)
    with fixtures.on("cpu", full_size=True), OnHost():
        job()()


def record(options: argparse.Namespace) -> int:
    fixtures.load(BENCH / "field/suite.py")
    mock.patch(
        "torch.cuda.device_count", return_value=1
    ).start()  # else libraries choose the tiles of their smallest chip
    jobs = {job.__name__: job for job in fixtures.JOBS if not job.__name__.startswith("compiled_")}
    processes: list[Any] = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, DESPINA_CACHE_DIR=cache)
        for name, job in (yardstick_jobs(options) | jobs).items():
            if re.search(options.only, name):
                # A process each, since the libraries patch and cache what they import.
                processes += [multiprocessing.get_context("fork").Process(target=record_job, args=(name, job, options))]
                processes[-1].start()
                while len(running := [each.sentinel for each in processes if each.is_alive()]) >= options.jobs:
                    multiprocessing.connection.wait(running)
        for process in processes:
            process.join()
    return int(any(process.exitcode != 0 for process in processes))


def show(options: argparse.Namespace) -> int:
    print(
        "Each cell: threads, registers, spilled bytes, shared KB, resident blocks, instructions, those in the hot loop"
    )
    for path in sorted(options.records[0].glob("*/*.ptx")):
        name = path.relative_to(options.records[0])
        versions = [folder / name for folder in options.records]
        if not re.search(options.only, str(name)):
            continue
        if options.changed and len({machine_code.essence(each) for each in versions if each.exists()}) == 1:
            continue
        cells = [str(machine_code.Profile.of(each)) if each.exists() else "-" for each in versions]
        print(" | ".join(f"{cell:36}" for cell in cells), name.with_suffix(""), flush=True)
    return 0


def judge(options: argparse.Namespace) -> int:
    counts: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for name in sorted({path.relative_to(each) for each in options.records for path in each.glob("*/*.json")}):
        ours, theirs = (machine_code.Profile.if_it_fits(each / name.with_suffix(".ptx")) for each in options.records)
        if not (either := ours or theirs):
            continue
        faults = {"is missing": not ours}
        count = counts[either.target]
        if ours:
            count.update({"kernels": 1, "that spill": ours.spilled > 0, f"of generation {ours.generation}": 1})
        if ours and theirs:
            count["compared"] += 1
            faults["spills more"] = ours.spilled > theirs.spilled
            faults["has an older matrix instruction"] = ours.generation < theirs.generation
        for fault in filter(faults.get, faults):
            count[fault] += 1
            print(f"{ours} | {theirs} {name.with_suffix('')} {fault}", flush=True)
    for target in sorted(counts):
        print(f"sm_{target}:", json.dumps(counts[target], sort_keys=True))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    recording, showing = commands.add_parser("record"), commands.add_parser("show")
    recording.set_defaults(run=record)
    recording.add_argument("out", type=Path)
    recording.add_argument("--compiler", choices=["despina", "triton"], default="despina")
    recording.add_argument("--build", type=Path, default=BENCH.parent / "build/dev")
    recording.add_argument("--kernels", default="", help="a pattern for the kernels and their configurations")
    recording.add_argument("--one-config", action="store_true", help="of each autotuned kernel, the middle one")
    recording.add_argument("--rival", type=Path, help="only the kernels in which that record could be beaten")
    recording.add_argument("--target", type=int, nargs="+", choices=machine_code.CHIPS, default=[90])
    recording.add_argument("--jobs", type=int, default=1)
    recording.add_argument("--assemble", action="store_true", help="now, in parallel, and not when it is shown")
    judging = commands.add_parser("judge")
    judging.set_defaults(run=judge)
    judging.add_argument("records", type=Path, nargs=2)
    showing.set_defaults(run=show)
    showing.add_argument("records", type=Path, nargs="+")
    showing.add_argument("--changed", action="store_true", help="only kernels whose PTX differs among the records")
    for command in (recording, showing):
        command.add_argument("--only", default="", help="a pattern for the names")
    options = parser.parse_args()
    torch.set_num_threads(1)
    return int(options.run(options))


if __name__ == "__main__":
    sys.exit(main())

"""Runs the field's jobs, at small sizes, on the simulator of AMD's gfx942, and compares their results with the CPU's.

    python bench/field/simulate.py [--build DIR] [--only REGEX] [--configs N]

The libraries choose their tiles as for an H100, so a configuration that does not fit in LDS is passed over.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import fixtures
import measure
import torch

FIELD = Path(__file__).parent


def results_of(
    job: Callable[[], Any], is_simulated: bool, options: argparse.Namespace
) -> tuple[list[list[float]], int]:
    """A sketch of the outputs, and how many launches the simulator saw."""
    torch.set_num_threads(1)
    simulator = ctypes.CDLL(os.environ["DESPINA_HIP_RUNTIME"])
    simulator.simulatorTakeLog.restype = ctypes.c_char_p
    measure.MOST_CONFIGS = options.configs if is_simulated else 1
    measure.choose_compiler(measure.Run(job, "despina", "cpu", Path()))
    from despina import _native

    def register(address: int, size: int) -> None:
        simulator.simulatorRegisterMemory(ctypes.c_void_p(address), ctypes.c_size_t(size))

    with fixtures.on("cpu", full_size=False):
        call = job()
        if is_simulated:
            _native.redirect(False, 0, 0, register, is_hip=True)
        return measure.sketch(call()), simulator.simulatorTakeLog().count(b"launch ")


def in_own_process(*arguments: Any) -> Any:
    """The libraries patch and cache what they import."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(results_of, *arguments).result()


def check(job: Callable[[], Any], options: argparse.Namespace) -> bool:
    try:
        (found, launches), (expected, _) = (in_own_process(job, each, options) for each in (True, False))
    except Exception as error:
        print(f"{job.__name__:28} {type(error).__name__}: {str(error)[:600]}", flush=True)
        return False
    difference = measure.difference(found, expected)
    print(f"{job.__name__:28} {launches:4} launches, differs by {difference:.1e}", flush=True)
    return launches > 0 and difference <= measure.TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=FIELD.parents[1] / "build/dev")
    parser.add_argument(
        "--only", default="^(?!compiled_flex)", help="FlexAttention has no backward pass on CPU tensors"
    )
    parser.add_argument("--configs", type=int, default=2, help="of each autotuned kernel, evenly spread")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build.resolve() / "python"))
    os.environ["DESPINA_HIP_RUNTIME"] = str(options.build.resolve() / "libdespina_amd_simulator.so")
    fixtures.load(FIELD / "suite.py")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            DESPINA_CACHE_DIR=cache, TORCHINDUCTOR_CACHE_DIR=cache, DESPINA_UNPROVEN_INSTRUCTIONS="always"
        )
        outcomes = [check(job, options) for job in fixtures.JOBS if re.search(options.only, job.__name__)]
    print(f"{sum(outcomes)} of {len(outcomes)} jobs agree")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())

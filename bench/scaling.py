"""How a CPU kernel's compile time follows its tile, and how its run time and scratch memory follow its input."""

import os
import resource
import tempfile
from types import ModuleType

import torch
from run import YARDSTICK, Clock, load_kernels
from workloads import Workload
from yardstick import suite


def compile_ms(job: Workload, kernels: ModuleType, clock: Clock, **config: int) -> float:
    cold, warm = (clock.wall(lambda: job.launch(kernels, config)) for _ in range(2))
    return (cold - warm) * 1e3


def run_and_grow(job: Workload, kernels: ModuleType, clock: Clock) -> tuple[float, int]:
    """Milliseconds a launch, and the pages that launching touches for the first time."""
    job.out.zero_()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    seconds = clock.burst(lambda: job.launch(kernels, job.configs[0]), 7)
    return seconds * 1e3, resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def main() -> None:
    kernels, clock, f32 = load_kernels("despina", YARDSTICK), Clock("cpu"), torch.float32
    softmax = suite.rowwise("softmax", 8, 200, f32, "cpu")
    matmul = suite.matmul("", 500, 500, 500, f32, "cpu")
    compile_ms(softmax, kernels, clock, BLOCK=512)  # pays for setting LLVM up
    for block in (256, 4096, 65536):
        print(f"softmax, tile of {block}: compiles in {compile_ms(softmax, kernels, clock, BLOCK=block):.0f} ms")
    for side in (64, 128, 512):
        took = compile_ms(matmul, kernels, clock, BM=side, BN=side, BK=32)
        print(f"matmul, tile of {side} x {side}: compiles in {took:.0f} ms")

    for name, make in {
        "softmax": lambda times: suite.rowwise("softmax", 4096 * times, 4096, f32, "cpu"),
        "matmul": lambda times: suite.matmul("", 2048 * times, 1024, 1024, f32, "cpu"),
    }.items():
        small = make(1)
        run_and_grow(small, kernels, clock)
        (once, _), (tenfold, pages) = (run_and_grow(job, kernels, clock) for job in (small, make(10)))
        print(f"{name}: ten times the rows take {tenfold / once:.1f} times as long, and {pages} new pages")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DESPINA_CACHE_DIR"] = cache
        main()

"""Times the checker against Triton's interpreter, on the benchmark's kernels at sizes that an interpreter can bear.

    python checker.py

Both run on one core, so this counts processor time. Each result is checked against PyTorch's. Triton 3.6 can
interpret a loop only with NumPy before 2.4.
"""

import os
import statistics
import time
from collections.abc import Iterator
from types import ModuleType

os.environ.update(TRITON_INTERPRET="1", DESPINA_CHECK="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import torch
from run import YARDSTICK, check, load_kernels
from workloads import Workload
from yardstick import suite


def small_workloads() -> Iterator[Workload]:
    """Triton's interpreter is wrong on bfloat16, so there is none here."""
    f32, f16, cpu = torch.float32, torch.float16, "cpu"
    yield suite.elementwise("add", 1 << 18, f32, cpu)
    yield suite.elementwise("add_gelu", (1 << 17) + 5, f32, cpu)
    yield suite.total(1 << 20, cpu)
    yield suite.rowwise("softmax", 128, 4096, f32, cpu)
    yield suite.rowwise("softmax", 128, 1000, f16, cpu)
    yield suite.rowwise("layer_norm", 64, 5120, f32, cpu)
    yield suite.rowwise("running_sum", 128, 4096, f32, cpu)
    yield suite.transpose(256, 264, cpu)
    yield suite.matmul("matmul_fp16", 256, 256, 512, f16, cpu)
    yield suite.matmul("matmul_fp32_ragged", 500, 515, 507, f32, cpu)
    yield suite.matmul_segments([251, 30, 172], 256, 512, f32, cpu)
    yield suite.attention(1, 512, 64, True, f16, cpu)
    yield suite.attention(2, 512, 128, False, f32, cpu)


def seconds(job: Workload, kernels: ModuleType) -> float:
    """The best of three launches of the first configuration."""
    times = []
    for _ in range(3):
        job.out.fill_(float("nan"))
        start = time.process_time()
        job.launch(kernels, job.configs[0])
        times.append(time.process_time() - start)
    check(job, job.finish(job.library()).double(), kernels.__name__)
    return min(times)


def main() -> None:
    compilers = [load_kernels(name, YARDSTICK) for name in ("triton", "despina")]
    ratios = []
    for job in small_workloads():
        theirs, ours = (seconds(job, kernels) for kernels in compilers)
        ratios.append(theirs / ours)
        print(f"{job.name:24} triton {theirs * 1e3:7.1f} ms | despina {ours * 1e3:6.1f} ms | {ratios[-1]:5.1f}x")
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()

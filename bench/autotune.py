"""Times the first call of a matmul that is autotuned over 16 configurations: in a cold process, then in a second one.

python autotune.py --device cuda [--compilers despina triton]
"""

import argparse
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time

import torch
from run import YARDSTICK, Clock, load_kernels


def first_call(compiler: str, device: str) -> float:
    package = importlib.import_module(compiler)
    kernels = load_kernels(compiler, YARDSTICK)
    size, dtype = (4096, torch.float16) if device == "cuda" else (512, torch.float32)
    a, b, out = (torch.randn(size, size, dtype=dtype, device=device) for _ in range(3))
    configs = [
        package.Config({"BM": m, "BN": n, "BK": k}, num_warps=8 if m * n > 128 * 128 else 4, num_stages=stages)
        for (m, n), k, stages in itertools.product([(128, 256), (256, 128), (128, 128), (64, 128)], [32, 64], [3, 4])
    ]
    matmul = package.autotune(configs, key=["M", "N", "K"])(kernels.matmul)
    launch = matmul[lambda meta: (size // meta["BM"] * size // meta["BN"],)]

    # What any first kernel pays for, such as the launcher that Triton builds with gcc, is left out.
    clock = Clock(device)
    clock.burst(lambda: kernels.add[(1,)](a, a, out, 64, BLOCK=64), 1)
    start = time.perf_counter()
    launch(a, b, out, size, size, size, *a.stride(), *b.stride(), *out.stride(), WRAP=False, RELU=False)
    clock.wait()
    seconds = time.perf_counter() - start
    assert (out - a @ b).double().norm() < 2e-3 * out.double().norm()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--compilers", nargs="*", help="default: despina, and on a GPU triton too")
    parser.add_argument("--in-this-process", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_this_process:
        print(first_call(options.in_this_process, options.device))
        return

    for compiler in options.compilers or (["triton", "despina"] if options.device == "cuda" else ["despina"]):
        with tempfile.TemporaryDirectory() as cache:
            settings = os.environ | {"TRITON_CACHE_DIR": cache, "DESPINA_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            command = [sys.executable, __file__, "--device", options.device, "--in-this-process", compiler]
            cold, second = (float(subprocess.check_output(command, env=settings)) for _ in range(2))
        print(f"{compiler:8} cold {cold:7.3f} s | second process {second:7.3f} s", flush=True)


if __name__ == "__main__":
    main()

"""Tabulates the yardstick's code for gfx942, beside Triton's, with no GPU.

    python bench/amd_code.py [--build DIR] [--only REGEX] [--listings FOLDER]

Each launch is compiled at its full size, with two stages, as is usual on AMD's GPUs. The simulator then runs the one
block in the middle of the grid, and counts. The hot loop is the instructions that run at least a quarter as often as
the most frequent one; in a kernel with no loop, that is all that most warps run.
"""

import argparse
import ctypes
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import run
import torch
from compare_code import BENCH, OnHost
from workloads import Config, Workload
from yardstick import suite

LDS_BYTES = 64 << 10
COMPUTE_UNITS = 304


@dataclass
class Profile:
    warps: int
    registers: int
    spilled: int
    lds: int
    counts: list[tuple[int, str]]

    @staticmethod
    def of(compiled: Any, log: str) -> "Profile":
        def field(name: str) -> int:
            return int(re.findall(rf"\.{name}: +(\d+)", compiled.asm["amdgcn"])[0])

        counts = [(int(count), text) for count, text in re.findall(r"^(\d+) (.*)", log, re.MULTILINE)]
        warps = field("max_flat_workgroup_size") // 64
        return Profile(
            warps, field("vgpr_count"), field("private_segment_fixed_size"), compiled.metadata.shared, counts
        )

    @property
    def in_hot_loop(self) -> float:
        """For one warp, in one iteration."""
        most = max(count for count, _ in self.counts)
        return sum(count for count, _ in self.counts if 4 * count >= most) / most

    @property
    def has_mfma(self) -> bool:
        return any(text.startswith("v_mfma") for _, text in self.counts)

    def __str__(self) -> str:
        sizes = f"{self.warps:2} {self.registers:3} {self.spilled:4} {self.lds / 1024:3.0f}"
        return f"{sizes} {self.in_hot_loop:5.0f} {'MFMA' if self.has_mfma else '':4}"


def simulate_despina(build: Path, simulator: ctypes.CDLL) -> None:
    os.environ["DESPINA_HIP_RUNTIME"] = str(build / "libdespina_amd_simulator.so")
    os.environ["DESPINA_UNPROVEN_INSTRUCTIONS"] = "always"
    sys.path.insert(0, str(build / "python"))
    from despina import _native

    def register(address: int, size: int) -> None:
        simulator.simulatorRegisterMemory(ctypes.c_void_p(address), ctypes.c_size_t(size))

    _native.redirect(False, 0, 0, register, is_hip=True)


def simulate_triton() -> None:
    """Triton compiles a launch as it would for an MI300, and the simulator's own harness runs it."""
    import amd_harness
    import triton

    driver = SimpleNamespace(
        get_current_stream=lambda device: 0,
        get_current_device=lambda: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("hip", "gfx942", 64),
    )
    triton.runtime.driver.set_active(driver)
    compile_launch = triton.JITFunction.run

    def launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        compiled = compile_launch(kernel, *args, grid=grid, warmup=True, **kwargs)
        if compiled.metadata.shared > LDS_BYTES:
            raise triton.OutOfResources(compiled.metadata.shared, LDS_BYTES, "shared memory")
        types = compiled.src.signature.values()
        values = [value for value, kind in zip(args, types, strict=False) if kind != "constexpr"]
        sizes = {"grid": grid, "threads": 64 * compiled.metadata.num_warps, "lds": compiled.metadata.shared}
        amd_harness.run_code_object(compiled.asm["hsaco"], compiled.name, [*values, 0, 0], **sizes)
        return compiled

    triton.JITFunction.run = launch


def launches(only: str) -> Iterator[tuple[Workload, Config]]:
    mi300 = SimpleNamespace(multi_processor_count=COMPUTE_UNITS)
    with mock.patch("torch.cuda.get_device_properties", return_value=mi300), OnHost():
        workloads = [each for each in suite.on_gpu() if re.search(only, each.name)]
    for workload in workloads:
        configs = [config | {"num_stages": 2} if "num_stages" in config else config for config in workload.configs]
        yield from ((workload, config) for index, config in enumerate(configs) if config not in configs[:index])


def profile(workload: Workload, config: Config, kernels: ModuleType, simulator: ctypes.CDLL) -> Profile | None:
    try:
        compiled = workload.launch(kernels, config)
    except Exception as error:
        if type(error).__name__ == "OutOfResources":
            return None
        raise
    return Profile.of(compiled, simulator.simulatorTakeLog().decode())


def compare(options: argparse.Namespace, simulator: ctypes.CDLL) -> int:
    kernels = {name: run.load_kernels(name, run.YARDSTICK) for name in ("despina", "triton")}
    print("Despina | Triton. Each: warps, registers, spilled bytes, LDS in KB, instructions in the hot loop")
    ratios: dict[str, list[float]] = {}
    faults = 0
    for workload, config in launches(options.only):
        ours, theirs = (profile(workload, config, each, simulator) for each in kernels.values())
        name = f"{workload.name}:{','.join(map(str, config.values()))}"
        remarks = ["has no MFMA"] if ours and workload.group != "memory" and not ours.has_mfma else []
        remarks += ["does not fit"] if theirs and not ours else []
        ratio = ""
        if ours and theirs:
            ratios.setdefault(workload.name, []).append(
                ours.in_hot_loop * ours.warps / (theirs.in_hot_loop * theirs.warps)
            )
            ratio = f"{ratios[workload.name][-1]:.2f}"
            remarks += ["spills"] if ours.spilled > 0 and theirs.spilled == 0 else []
        faults += len(remarks)
        print(f"{ours or '-'!s:26} | {theirs or '-'!s:26} | {ratio:4} {name}", *remarks, flush=True)
        for compiler, found in zip(kernels, (ours, theirs), strict=True):
            if found and options.listings:
                listing = "".join(f"{count:6} {text}\n" for count, text in found.counts)
                (options.listings / f"{name}.{compiler}").write_text(listing)
    mean = statistics.geometric_mean(statistics.geometric_mean(row) for row in ratios.values())
    print(f"The hot loops have {mean:.2f} times Triton's instructions, as a geometric mean over {len(ratios)} rows")
    return int(faults > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build/dev")
    parser.add_argument("--only", default="", help="a pattern for the rows")
    parser.add_argument("--listings", type=Path, help="gets each kernel's instructions, with how often each ran")
    options = parser.parse_args()
    torch.set_num_threads(1)
    os.environ["DESPINA_BUILD_DIR"] = str(options.build.resolve())
    sys.path.append(str(BENCH.parent / "tests/amd_simulator"))
    import amd_harness

    simulator = amd_harness.hip()
    simulator.simulatorTakeLog.restype = ctypes.c_char_p
    simulator.simulatorStartProfiling()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DESPINA_CACHE_DIR"] = cache
        simulate_despina(options.build.resolve(), simulator)
        simulate_triton()
        return compare(options, simulator)


if __name__ == "__main__":
    sys.exit(main())

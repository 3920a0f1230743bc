"""Exported code beside the JIT's: `python -m despina bench/export/suite.py --device cuda [--only PART] [--model NAME]`.

    yardstick  each kernel, in its first configuration, through its C function and from Python
    launch     the host's time for a launch through a C function, and for the driver's own call (GPU only)
    gpt2       examples/cpp/gpt2 and examples/gpt2: tokens a second, and that the tokens are the same

Without --model, GPT-2 has seeded random weights in the shape and the format of distilgpt2.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "bench"), str(ROOT / "examples/gpt2")]

import checkpoint  # noqa: E402
from model import GPT2  # noqa: E402
from run import YARDSTICK, Clock, load_kernels  # noqa: E402
from yardstick import suite as yardstick  # noqa: E402

from despina._export import run_and_export  # noqa: E402

DTYPES = {torch.int64: 5, torch.float16: 12, torch.bfloat16: 13, torch.float32: 14}
NUMBERS = {"bool": ctypes.c_bool, "int64_t": ctypes.c_int64, "double": ctypes.c_double}


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t), ("dtype", ctypes.c_int))


class Device(ctypes.Structure):
    _fields_ = (("is_gpu", ctypes.c_bool), ("index", ctypes.c_int), ("stream", ctypes.c_void_p))


def export(folder: Path, launch: Callable[[], object], targets: str | None = None) -> None:
    """As `--export` does, but in this process, so that both sides run on the same tensors."""

    def run() -> int:
        launch()
        return 0

    if run_and_export(run, str(folder), targets) != 0:
        sys.exit("the export failed")


def command(*words: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return done


class ThroughC:
    """Stands for the module of kernels in one workload, whose launch it repeats through the C function."""

    def __init__(self, kernels: Any, folder: Path, device: str) -> None:
        self.kernels, self.device = kernels, Device(device == "cuda", 0, None)
        self.library = ctypes.CDLL(folder / "built/libyardstick_kernels.so")
        self.functions = {
            each["kernel"]: each for each in json.loads((folder / "manifest.json").read_text())["functions"]
        }
        self.name, self.grid = "", ()
        self.call: Callable[[], int] | None = None

    def __getattr__(self, name: str) -> "ThroughC":
        self.name = name
        return self

    def __getitem__(self, grid: Any) -> "ThroughC":
        self.grid = grid
        return self

    def __call__(self, *positional: Any, **keywords: Any) -> None:
        self.call = self.call or self.bind(
            dict(zip(getattr(self.kernels, self.name).arg_names, positional, strict=False)) | keywords
        )
        if status := self.call():
            raise RuntimeError(f"{self.name} gave {status}")

    def bind(self, given: dict[str, Any]) -> Callable[[], int]:
        function = self.functions[self.name]
        arguments: list[Any] = [] if function["grid"] == "formula" else [*map(ctypes.c_int64, (*self.grid, 1, 1)[:3])]
        for name, declaration in function["parameters"].items():
            x, kind = given[name], declaration.split()[0]
            arguments.append(NUMBERS[kind](x) if kind in NUMBERS else Tensor(x.data_ptr(), x.nbytes, DTYPES[x.dtype]))
        return partial(self.library[function["name"]], self.device, *arguments)


def time_yardstick(work: Path, options: argparse.Namespace) -> None:
    kernels, folder, clock = load_kernels("despina", YARDSTICK), work / "yardstick", Clock(options.device)
    jobs = list(yardstick.on_gpu() if options.device == "cuda" else yardstick.on_cpu())
    export(folder, lambda: [job.launch(kernels, job.configs[0]) for job in jobs])
    command("cmake", "-S", folder, "-B", folder / "built", "-DBUILD_SHARED_LIBS=ON")
    command("cmake", "--build", folder / "built", "--target", "yardstick_kernels")
    for job in jobs:
        sides = {"jit": kernels, "c": ThroughC(kernels, folder, options.device)}
        calls = {name: partial(job.launch, side, job.configs[0]) for name, side in sides.items()}
        expected = job.out.clone()
        job.out.fill_(float("nan"))
        calls["c"]()
        torch.testing.assert_close(job.out, expected, atol=0, rtol=job.tolerance if job.name == "sum" else 0)
        times = clock.race(calls, options.rounds)
        jit, c = times["jit"] * 1e6, times["c"] * 1e6
        print(f"{job.name:26} JIT {jit:9.1f} us   exported {c:9.1f} us   {c / jit:.3f} times as long", flush=True)


def time_launches(work: Path, options: argparse.Namespace) -> None:
    kernels, folder = load_kernels("despina", YARDSTICK), work / "small"

    def launch() -> None:
        kernels.add[(1,)](*(torch.zeros(1024) for _ in range(3)), 1024, BLOCK=1024)
        a, b, c = (torch.zeros(128, 128, dtype=torch.float16) for _ in range(3))
        kernels.matmul[(1,)](
            a, b, c, 128, 128, 128, 128, 1, 128, 1, 128, 1, BM=128, BN=128, BK=64, WRAP=False, RELU=False
        )

    export(folder, launch, "sm_{}{}".format(*torch.cuda.get_device_capability()))
    program = folder / "launch_cost"
    command("cc", "-O2", f"-I{folder}", Path(__file__).with_name("launch_cost.c"), "-lm", "-ldl", "-o", program)
    print(command(program).stdout, end="", flush=True)


def made_up_checkpoint(folder: Path) -> Path:
    from safetensors.torch import save_file

    weights = checkpoint.make_up()
    folder.mkdir()
    save_file({f"transformer.{name}": x for name, x in weights.tensors.items()}, folder / "model.safetensors")
    config = {"n_layer": weights.layers, "n_head": weights.heads, "layer_norm_epsilon": weights.epsilon}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def time_gpt2(work: Path, options: argparse.Namespace) -> None:
    model = options.model
    folder = Path(checkpoint.find_file(model, "config.json")).parent if model else made_up_checkpoint(work / "weights")
    python = GPT2(checkpoint.load(str(folder)), options.device, temperature=0.7, seed=1)
    prompt = [token * 997 % python.vocabulary for token in range(20)]
    export(work / "gpt2", lambda: list(python.generate(prompt, 2)))
    command("cmake", "-S", ROOT / "examples/cpp/gpt2", "-B", work / "generate", f"-DKERNELS={work / 'gpt2'}")
    command("cmake", "--build", work / "generate", "--parallel", torch.get_num_threads())
    program = [work / "generate/generate", folder, *prompt, "--ids", "--seed", 1, "--tokens", options.tokens]
    for manner in ("--cuda", "--graphs") if options.device == "cuda" else ("",):
        if manner == "--graphs":
            python.record_graph()
        speeds: dict[str, list[float]] = {"Python": [], "C++": []}
        for _ in range(3):  # they take turns, so that whatever else the machine is doing slows them alike
            list(python.generate(prompt, 2))
            start = time.perf_counter()
            tokens = list(python.generate(prompt, options.tokens))
            speeds["Python"].append(options.tokens / (time.perf_counter() - start))
            done = command(*program, *manner.split())
            speeds["C++"].append(float(done.stderr.split()[3]))
            assert [int(word) for word in done.stdout.split()] == tokens, "the tokens differ"
        figures = (f"{name} {statistics.median(x):.1f} ({min(x):.1f} to {max(x):.1f})" for name, x in speeds.items())
        print(
            f"GPT-2 {manner}: the same {len(tokens)} tokens, {len(set(tokens))} distinct. A second:",
            *figures,
            flush=True,
        )


def main() -> None:
    parts = {"launch": time_launches, "gpt2": time_gpt2, "yardstick": time_yardstick}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--model", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--tokens", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for name, part in parts.items():
            if options.only in (None, name) and (name != "launch" or options.device == "cuda"):
                part(Path(work), options)


if __name__ == "__main__":
    main()

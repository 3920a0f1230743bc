"""Times `torch.compile` with empty caches: a Llama's training step, and its inference under `max-autotune`.

python torch_compile.py --device cuda [--compilers triton despina] [--only training]

Each figure comes from a process of its own, with PyTorch's default settings. "Kernels" adds up the time that every
process spends compiling and loading them, and their first launches, in which Despina may compile again.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Sizes(NamedTuple):
    width: int
    hidden: int
    heads: int
    key_heads: int
    words: int
    tokens: int
    batch: int


SIZES = {"cuda": Sizes(2048, 8192, 32, 8, 32000, 2048, 4), "cpu": Sizes(64, 128, 4, 2, 256, 32, 2)}


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    first, second = x.float().chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Layer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.head = sizes.width // sizes.heads
        self.before_attention, self.before_mlp = nn.RMSNorm(sizes.width), nn.RMSNorm(sizes.width)
        self.query, self.out = (nn.Linear(sizes.width, sizes.width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(sizes.width, sizes.key_heads * self.head, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(sizes.width, sizes.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(sizes.hidden, sizes.width, bias=False)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        h = self.before_attention(x)
        q, k, v = (
            part(h).unflatten(-1, (-1, self.head)).transpose(1, 2) for part in (self.query, self.key, self.value)
        )
        h = F.scaled_dot_product_attention(rotate(q, angles), rotate(k, angles), v, is_causal=True, enable_gqa=True)
        x = x + self.out(h.transpose(1, 2).flatten(2))
        h = self.before_mlp(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self, sizes: Sizes, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.words, sizes.width)
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(layers))
        self.norm, self.head = nn.RMSNorm(sizes.width), nn.Linear(sizes.width, sizes.words, bias=False)
        frequencies = 10000 ** -torch.linspace(0, 1, sizes.width // sizes.heads // 2)
        self.angles = torch.outer(torch.arange(sizes.tokens), frequencies)

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss in predicting each next token."""
        x = self.embedding(tokens[:, :-1])
        for layer in self.layers:
            x = layer(x, self.angles)
        return F.cross_entropy(self.head(self.norm(x)).float().flatten(0, 1), tokens[:, 1:].flatten())


class KernelClock:
    """Counts the time that Inductor's kernels take before they first run."""

    def __init__(self) -> None:
        from torch._inductor import async_compile
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        self.here = 0.0
        self.tasks: list[Any] = []
        self.kernels = 0
        precompile, make_future = self.timed(CachingAutotuner.precompile), async_compile.LambdaFuture

        def watched_precompile(kernel: Any, *args: Any, **kwargs: Any) -> None:
            precompile(kernel, *args, **kwargs)
            self.kernels += len(kernel.launchers)
            for launcher in kernel.launchers:
                self.time_first_launch(launcher.__globals__)

        def watched_future(result: Any, future: Any) -> Any:
            self.tasks.append(future)
            return make_future(result, future)

        setattr(CachingAutotuner, "precompile", watched_precompile)  # noqa: B010
        setattr(async_compile, "LambdaFuture", watched_future)  # noqa: B010

    def timed(self, function: Callable[..., Any]) -> Callable[..., None]:
        def call(*args: Any, **kwargs: Any) -> None:
            start = time.perf_counter()
            function(*args, **kwargs)
            self.here += time.perf_counter() - start

        return call

    def time_first_launch(self, scope: dict[str, Any]) -> None:
        runner = scope["runner"]

        def first(*args: Any) -> None:
            scope["runner"] = runner
            self.timed(runner)(*args)

        scope["runner"] = first

    def in_workers(self) -> float:
        return float(sum(task.result()[1] for task in self.tasks if not task.exception())) / 1e6


def measure(case: str, device: str) -> dict[str, float]:
    from torch._inductor import config

    config.cpu_backend = "triton"
    torch.manual_seed(0)
    sizes, trains = SIZES[device], case == "training"
    with torch.device(device):
        model = Llama(sizes, layers=2 if trains else 1).to(torch.bfloat16).requires_grad_(trains)
        tokens = torch.randint(sizes.words, (sizes.batch, sizes.tokens + 1))

    def step(forward: Callable[[Tensor], Tensor]) -> tuple[float, float]:
        """Seconds, and a number that depends on all that was computed."""
        model.zero_grad()
        start = time.perf_counter()
        loss = forward(tokens)
        if trains:
            loss.backward()  # type: ignore[no-untyped-call]
        if device == "cuda":
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        gradient = model.embedding.weight.grad
        return seconds, float(loss if gradient is None else gradient.float().norm())

    _, expected = step(model)
    clock = KernelClock()
    compiled = torch.compile(model, mode=None if trains else "max-autotune-no-cudagraphs")
    print("ready", flush=True)
    input()
    first, found = step(compiled)
    assert abs(found - expected) < 0.02 * expected, (found, expected)
    later = statistics.median(step(compiled)[0] for _ in range(30))
    return {"first": first, "here": clock.here, "workers": clock.in_workers(), "count": clock.kernels, "step": later}


def start(case: str, compiler: str, device: str, caches: str) -> subprocess.Popen[str]:
    python = [sys.executable, "-m", "despina"] if compiler == "despina" else [sys.executable]
    command = [*python, __file__, "--device", device, "--only", case, "--in-this-process"]
    settings = {
        f"{name}_CACHE_DIR": f"{caches}/{case}-{compiler}/{name}" for name in ("TORCHINDUCTOR", "TRITON", "DESPINA")
    }
    settings = os.environ | settings | {"CUDA_CACHE_DISABLE": "1"}
    return subprocess.Popen(command, env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--compilers", nargs="*", help="default: despina, and on a GPU triton too")
    parser.add_argument("--only", choices=["training", "max-autotune"])
    parser.add_argument("--in-this-process", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_this_process:
        print(json.dumps(measure(options.only, options.device)))
        return

    cases = [options.only] if options.only else ["training", "max-autotune"]
    compilers = options.compilers or (["triton", "despina"] if options.device == "cuda" else ["despina"])
    with tempfile.TemporaryDirectory() as caches:
        # All start up together, which is not timed, and then take turns.
        processes = {run: start(*run, options.device, caches) for run in itertools.product(cases, compilers)}
        for process in processes.values():
            assert process.stdout and process.stdout.readline() == "ready\n"
        for (case, compiler), process in processes.items():
            times = json.loads(process.communicate("go\n")[0].splitlines()[-1])
            print(
                f"{case:12} {compiler:8} first result {times['first']:6.2f} s | {times['count']:3} kernels "
                f"{times['here'] + times['workers']:6.2f} s, {times['workers']:6.2f} s of it in workers | "
                f"step {1000 * times['step']:7.3f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Times each function of libdevice that PyTorch has too, on float32 and one thread of the CPU.

python bench/libdevice.py
"""

import os
import timeit
from collections.abc import Callable

os.environ["OMP_NUM_THREADS"] = "1"

import torch

import despina
import despina.language as tl
from despina.language.extra import libdevice

COUNT = 1 << 17
SAME_NAME = """
    acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor fmod hypot lgamma
    log log10 log1p log2 nextafter pow rsqrt sin sinh sqrt tan tanh trunc
"""
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {name: getattr(torch, name) for name in SAME_NAME.split()} | {
    "add_rn": torch.add,
    "mul_rn": torch.mul,
    "div_rz": torch.div,
    "rint": torch.round,
    "erfcx": torch.special.erfcx,
    "normcdf": torch.special.ndtr,
    "normcdfinv": torch.special.ndtri,
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
    "j0": torch.special.bessel_j0,
    "j1": torch.special.bessel_j1,
    "y0": torch.special.bessel_y0,
    "y1": torch.special.bessel_y1,
}
BINARY = {"add_rn", "mul_rn", "div_rz", "atan2", "copysign", "fmod", "hypot", "nextafter", "pow"}


@despina.jit
def apply(X, Y, Out, NAME: tl.constexpr, IS_BINARY: tl.constexpr):
    i = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    function: tl.constexpr = getattr(libdevice, NAME)
    tl.store(Out + i, function(tl.load(X + i), tl.load(Y + i)) if IS_BINARY else function(tl.load(X + i)))


def nanoseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=30)) / COUNT * 1e9


def compare(name: str) -> None:
    x, y, ours, theirs = (torch.rand(COUNT) * 0.98 + 0.01 for _ in range(4))
    x += name == "acosh"
    operands = (x, y) if name in BINARY else (x,)
    despinas = nanoseconds(lambda: apply[(COUNT // 4096,)](x, y, ours, name, name in BINARY))
    pytorchs = nanoseconds(lambda: FUNCTIONS[name](*operands, out=theirs))
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)
    print(f"{name:14} {despinas:6.2f} ns, PyTorch {pytorchs:6.2f}: {pytorchs / despinas:5.2f}x")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for function in sorted(FUNCTIONS):
        compare(function)

"""The tensors of a random kernel: how they lie in memory, and what they hold."""

import math
from dataclasses import dataclass, field, replace

import torch

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint32"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
STORED_ONLY = {"float8e4nv": "float8_e4m3fn", "float8e5": "float8_e5m2", "int1": "bool", "uint16": "uint16"}

# Every whole number up to this is exact.
EXACT = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**53}
EXACT |= {name: 2 ** (int(name.lstrip("uint")) - 1) - 1 for name in INTEGERS}


@dataclass
class Tensor:
    name: str
    dtype: str
    role: str
    axes: str
    strides: dict[str, int]  # along `axes`, and along those of the grid that pick a slice
    storage: str
    length: int
    start: int
    shift: int  # how much further on an alias may start, and stay within each program's own part
    bound: float
    spelt: dict[str, str] = field(default_factory=dict)

    @classmethod
    def lay_out(cls, name, dtype, role, axes, sizes, free, rng):
        """In any order, with gaps and a start that may or may not keep it aligned."""
        order = rng.sample(list(sizes), len(sizes)) if rng.random() < 0.3 else list(sizes)
        slack = rng.choice(free) if free and role == "owned" and rng.random() < 0.3 else None
        strides, stride = {}, rng.choice([1] * 9 + [2])
        for axis in reversed(order):
            strides[axis] = stride
            stride *= sizes[axis] + (axis == slack)
            stride = rng.choice([stride, stride, -(-stride // 16) * 16, -(-stride // 16) * 16, stride + 3])
        start = rng.choice([0, 0, 0, 0, 16, 4, 1])
        bound = 3 if role == "read" and not dtype.startswith("u") and rng.random() < 0.65 else math.inf
        return cls(name, dtype, role, axes, strides, name, start + stride, start, strides.get(slack, 0), bound)

    def alias(self, name, rng):
        return replace(self, name=name, start=self.start + rng.choice([0, self.shift]), shift=0)

    def contents(self, generator):
        dtype = getattr(torch, STORED_ONLY.get(self.dtype, self.dtype))
        if self.bound == 3 or dtype == torch.bool:
            return torch.randint(-3, 4, (self.length,), generator=generator).to(dtype)
        if not dtype.is_floating_point:
            return torch.randint(256, (self.length * dtype.itemsize,), generator=generator).to(torch.uint8).view(dtype)
        odd = torch.tensor([math.nan, math.inf, -math.inf, 0.0, 1e-7, 1e-40, 6e4, 3e9])
        values = torch.randn(self.length, generator=generator) * 10
        places = torch.randint(self.length, (self.length // 50,), generator=generator)
        values[places] = odd[places % len(odd)]
        return values.to(dtype)


def make_storages(tensors, seed):
    generator = torch.Generator().manual_seed(seed)
    return {tensor.name: tensor.contents(generator) for tensor in tensors if tensor.name == tensor.storage}


def find_difference(found, expected):
    """Says where two sets of storages first differ, if they do. One NaN is as good as another, and so is one zero."""
    for name, theirs in expected.items():
        ours, theirs = found[name].cpu(), theirs.cpu()
        if torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)):
            continue
        a, b = (each.double() if each.is_floating_point() else each.long() for each in (ours, theirs))
        if len(wrong := ((a != b) & ~(a.isnan() & b.isnan())).nonzero()):
            first = wrong[0].item()
            return f"{name} differs in {len(wrong)} places: [{first}] is {a[first].item()}, not {b[first].item()}"
    return None

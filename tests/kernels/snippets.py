"""Runs a few lines of the language on whole tensors, so that a test can be one line long."""

import linecache
import math
import textwrap

import torch

import despina
import despina.language as tl
from despina.language.extra import libdevice

NAMES = {
    torch.bool: "int1",
    torch.float8_e4m3fn: "float8e4nv",
    torch.float8_e5m2: "float8e5",
    torch.float8_e4m3fnuz: "float8e4b8",
    torch.float8_e5m2fnuz: "float8e5b16",
}


def _offsets(shape):
    """Text for the row-major position of each element. It avoids `reshape`, which is under test too."""
    terms = ["0"]
    for axis, size in enumerate(shape):
        index = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        terms.append(f"tl.arange(0, {size})[{index}] * {math.prod(shape[axis + 1 :])}")
    return " + ".join(terms)


def define(text, name, /, **names):
    """The kernel `name` that `text` defines, with `names` as its globals."""
    path = f"<snippet {hash(text)}>"
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    scope = {"tl": tl, "libdevice": libdevice, "math": math, **names}
    exec(compile(text, path, "exec"), scope)
    return despina.jit(scope[name])


def compute(device, code, like, **inputs):
    """The value of the last line of `code`, which must have the shape and dtype of `like`.

    Each tensor among `inputs` is loaded as a tile of its name; anything else is a global of the kernel.
    """
    tensors = {name: value.contiguous().to(device) for name, value in inputs.items() if torch.is_tensor(value)}
    *statements, last = textwrap.dedent(code).strip().splitlines()
    dtype = NAMES.get(like.dtype, str(like.dtype).removeprefix("torch."))
    body = [
        *(f"{name} = tl.load({name}_ptr + {_offsets(value.shape)})" for name, value in tensors.items()),
        *statements,
        f"result = {last}",
        f"tl.static_assert(result.dtype == tl.{dtype} and result.shape == {tuple(like.shape)}, result.type)",
        f"tl.store(out + {_offsets(like.shape)}, result)",
    ]
    text = f"def snippet(out{''.join(f', {name}_ptr' for name in tensors)}):\n"
    text += textwrap.indent("\n".join(body), "    ") + "\n"
    out = torch.empty(like.shape, dtype=like.dtype, device=device)
    define(text, "snippet", **inputs)[(1,)](out, *tensors.values())
    return out.cpu()


def check(device, code, expected, tolerance=0.0, **inputs):
    """Exact, unless a tolerance (relative and absolute) is given."""
    actual = compute(device, code, expected, **inputs)
    if expected.dtype.itemsize == 1:
        actual, expected = actual.float(), expected.float()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def integers(*shape, dtype=torch.int32, low=-50, high=50):
    """Whole numbers, with which float arithmetic is exact too."""
    return torch.randint(low, high, shape).to(dtype)


def i32(value):
    return torch.tensor(value, dtype=torch.int32)

"""Which numbers are tensors, and of what type. test_random_types.py compares many more with Triton."""

import pytest
import torch
from snippets import check, define, i32

import despina
import despina.language as tl

pytestmark = pytest.mark.devices("eval")


@despina.jit
def scale():
    return 256.0


@despina.jit
def sizes():
    return 2, 300


@pytest.mark.parametrize(
    "code",
    [
        "x * scale()",
        "S: tl.constexpr = scale()\nx * S",
        "x * tl.constexpr(scale())",
        "wanted = True\nx * (256.0 if wanted else 1.0)",
        "limit = 0.5\nx * (256.0 if limit * 2 > 0.75 else undefined)",
    ],
)
def test_a_number_that_is_a_tensor_in_triton_widens_float16(device, code):
    check(device, code, torch.tensor(76800.0), x=torch.tensor(300.0).half(), scale=scale)


@pytest.mark.parametrize("code", ["x * sizes()[0]", "x * tl.cdiv(3, 2)", "x * tl.add(1, 1)"])
def test_an_integer_that_is_a_tensor_in_triton_widens_int8(device, code):
    check(device, code, i32(200), x=torch.tensor(100, dtype=torch.int8), sizes=sizes)


def test_such_a_number_is_still_known(device):
    code = """
        N: tl.constexpr = tl.cdiv(sizes()[1], 100)
        tl.static_assert(scale() / 2 == 128 and 1 << (N * 20) == 2**60 and -N // 2 == -2)
        tl.arange(0, N) + tl.sum(tl.arange(0, sizes()[0]))
    """
    check(device, code, i32([1, 2, 3]), scale=scale, sizes=sizes)


def test_and_and_or_choose_an_operand(device):
    check(device, "(x or y) * 10 + (x and y)", i32([50, 35]), x=i32([0, 3]), y=i32([5, 5]))


def received(annotation, value):
    """The type and the value that a kernel sees."""
    seen = []
    text = f"def kernel(Out, x: {annotation}):\n    note(str(x.dtype))\n    tl.store(Out, x)\n"
    out = torch.zeros(1, dtype=torch.float64)
    define(text, "kernel", note=seen.append)[(1,)](out, value)
    return seen[0], out.item()


@pytest.mark.parametrize(
    ("annotation", "value", "dtype"),
    [
        ("tl.int64", 1, "int64"),
        ("tl.uint8", 255, "uint8"),
        ("tl.int8", -128, "int8"),
        ("tl.uint64", 2**63, "uint64"),
        ("'double'", 0.1, "fp64"),
        ("'half'", 2, "fp16"),
        ("'tl.bfloat16'", float("inf"), "bf16"),
        ("'int64_t'", 3, "int64"),
        ("float", 3, "fp32"),
        ("bool", 1, "int1"),
        ("int", True, "int32"),
        ("int", 2**40, "int64"),
    ],
)
def test_an_annotation_gives_the_type(device, annotation, value, dtype):
    assert received(annotation, value) == (dtype, value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        ("tl.int32", 2**31),
        ("tl.int32", 0.5),
        ("tl.int8", 128),
        ("tl.uint8", 256),
        ("tl.uint32", -1),
        ("tl.int64", 2**63),
        ("tl.int1", 2),
        ("tl.float16", 1e6),
        ("tl.float32", 1e300),
        ("tl.float8e4nv", 500.0),
    ],
)
def test_a_number_that_its_annotation_cannot_hold_is_refused(device, annotation, value):
    with pytest.raises(TypeError, match=r"argument 'x' of kernel\(\) is .*, which its type \w+ cannot hold"):
        received(annotation, value)


@pytest.mark.parametrize("annotation", ["tl.pointer_type(tl.int32)", "'*i32'", "'const int*'"])
def test_an_annotation_says_what_a_pointer_points_to(device, annotation):
    out = i32([0])
    define(f"def kernel(Out, X: {annotation}):\n    tl.store(Out, tl.load(X))\n", "kernel")[(1,)](out, torch.ones(1))
    assert out.item() == 0x3F800000


def test_a_pointer_must_be_aligned_for_its_annotation(device):
    @despina.jit
    def kernel(X: tl.pointer_type(tl.int32)):
        tl.store(X, 1)

    with pytest.raises(ValueError, match="not aligned to the size of its i32"):
        kernel[(1,)](torch.zeros(8, dtype=torch.int8)[1:])

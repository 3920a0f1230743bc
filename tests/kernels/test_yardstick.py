"""The benchmark's kernels, at small and awkward sizes."""

import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import despina
from despina import cdiv

BENCH = Path(__file__).parents[2] / "bench"
sys.path.append(str(BENCH))

from run import load_kernels  # noqa: E402

pytestmark = pytest.mark.tuned
kernels = load_kernels("despina", BENCH / "yardstick/kernels.py")
f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture(autouse=True)
def _checked_on_the_evaluator(device, monkeypatch):
    """So that a false alarm fails a test."""
    if device.name == "eval":
        monkeypatch.setenv("DESPINA_CHECK", "1")
        monkeypatch.setitem(globals(), "kernels", load_kernels("despina", BENCH / "yardstick/kernels.py"))


def whole_numbers(*shape, dtype, device):
    """Small enough that products and their sums are exact, whatever the order and the precision."""
    return torch.randint(-3, 4, shape, device=device).to(dtype)


def blank(*shape, dtype, device):
    return torch.full(shape, float("nan"), dtype=dtype, device=device)


@pytest.mark.parametrize(("n", "block", "warps"), [(1, 1024, 4), (2048, 1024, 4), (5003, 4096, 8)])
def test_add(device, n, block, warps):
    x, y, out = torch.randn(n, device=device), torch.randn(n, device=device), blank(n + 8, dtype=f32, device=device)
    kernels.add[(cdiv(n, block),)](x, y, out, n, BLOCK=block, num_warps=warps)
    assert torch.equal(out[:n], x + y)
    assert out[n:].isnan().all()


@pytest.mark.parametrize("dtype", [f32, bf16])
def test_add_gelu(device, dtype):
    x, y, out = (torch.randn(2053, dtype=dtype, device=device) for _ in range(3))
    kernels.add_gelu[(3,)](x, y, out, 2053, BLOCK=1024)
    torch.testing.assert_close(out, F.gelu(x.double() + y.double()).to(dtype))


@pytest.mark.parametrize(("n", "block", "warps"), [(9001, 4096, 4), (16384, 16384, 8)])
def test_total(device, n, block, warps):
    x, out = whole_numbers(n, dtype=f32, device=device), torch.zeros(1, device=device)
    kernels.total[(cdiv(n, block),)](x, out, n, BLOCK=block, num_warps=warps)
    assert out == x.sum()


ROWS = pytest.mark.parametrize(
    ("width", "dtype", "warps"), [(4096, f16, 8), (1000, f16, 2), (1280, bf16, 16), (77, f32, 4)]
)


@ROWS
def test_softmax(device, width, dtype, warps):
    x, out = torch.randn(3, width, dtype=dtype, device=device), blank(3, width, dtype=dtype, device=device)
    kernels.softmax[(3,)](x, out, width, width, BLOCK=despina.next_power_of_2(width), num_warps=warps)
    torch.testing.assert_close(out, x.double().softmax(1).to(dtype))


@ROWS
def test_layer_norm(device, width, dtype, warps):
    x, out = torch.randn(3, width, dtype=dtype, device=device), blank(3, width, dtype=dtype, device=device)
    gain, bias = torch.randn(2, width, dtype=dtype, device=device)
    kernels.layer_norm[(3,)](
        x, gain, bias, out, width, width, 1e-5, BLOCK=despina.next_power_of_2(width), num_warps=warps
    )
    torch.testing.assert_close(out, F.layer_norm(x.double(), (width,), gain.double(), bias.double()).to(dtype))


@pytest.mark.parametrize(("width", "warps"), [(4096, 4), (4096, 16), (333, 4)])
def test_running_sum(device, width, warps):
    x, out = whole_numbers(3, width, dtype=f32, device=device), blank(3, width, dtype=f32, device=device)
    kernels.running_sum[(3,)](x, out, width, width, BLOCK=despina.next_power_of_2(width), num_warps=warps)
    assert torch.equal(out, x.cumsum(1))


@pytest.mark.parametrize(("rows", "cols", "side", "warps"), [(64, 72, 32, 4), (128, 136, 64, 8), (37, 101, 32, 4)])
def test_transpose(device, rows, cols, side, warps):
    x, out = torch.randn(rows, cols, device=device), blank(cols, rows, dtype=f32, device=device)
    kernels.transpose[(cdiv(rows, side), cdiv(cols, side))](x, out, rows, cols, BR=side, BC=side, num_warps=warps)
    assert torch.equal(out, x.t())


def tiles(m, n, warps, stages, dtype):
    return {"BM": m, "BN": n, "BK": 128 // dtype.itemsize, "num_warps": warps, "num_stages": stages}


@pytest.mark.parametrize(
    ("shape", "dtype", "config", "idiom"),
    [
        pytest.param((256, 256, 320), f16, (128, 256, 8, 3), "", id="tidy"),
        pytest.param((256, 256, 128), f16, (256, 128, 8, 3), "", id="tall"),
        pytest.param((64, 256, 128), f16, (64, 256, 4, 3), "", id="wider-than-a-thread-starts-with"),
        pytest.param((272, 400, 192), f16, (64, 128, 4, 4), "", id="many-tiles"),
        pytest.param((384, 256, 320), f16, (64, 128, 4, 3), "", id="neighbours-share-b"),
        pytest.param((100, 1016, 328), f16, (128, 256, 8, 3), "", id="neighbours-share-a"),
        pytest.param((144, 208, 336), bf16, (128, 128, 4, 4), "wrap", id="wrap"),
        pytest.param((150, 136, 200), f16, (128, 128, 4, 4), "", id="ragged"),
        pytest.param((131, 135, 199), f16, (64, 128, 4, 4), "", id="odd-pitch"),
        pytest.param((131, 135, 199), f16, (128, 128, 4, 4), "wrap", id="odd-pitch-wrap"),
        pytest.param((192, 256, 64), bf16, (128, 256, 8, 3), "relu transposed", id="relu-shallow"),
        pytest.param((128, 144, 176), f32, (128, 128, 4, 4), "", id="float32"),
        pytest.param((1, 1, 1), f16, (64, 128, 4, 4), "", id="one-element"),
    ],
)
def test_matmul(device, shape, dtype, config, idiom):
    m, n, k = shape
    a, b = whole_numbers(m, k, dtype=dtype, device=device), whole_numbers(k, n, dtype=dtype, device=device)
    b = b.t().contiguous().t() if "transposed" in idiom else b
    out = blank(m, n, dtype=dtype, device=device)
    strides = (*a.stride(), *b.stride(), *out.stride())
    kernels.matmul[(cdiv(m, config[0]) * cdiv(n, config[1]),)](
        a, b, out, m, n, k, *strides, WRAP="wrap" in idiom, RELU="relu" in idiom, **tiles(*config, dtype)
    )
    expected = (a.double() @ b.double()).to(dtype)
    assert torch.equal(out, expected.relu() if "relu" in idiom else expected)


@pytest.mark.parametrize("config", [(128, 128, 4, 4), (64, 128, 4, 4)])
def test_matmul_segments(device, config):
    lengths, n, k = [131, 0, 17, 64], 256, 192
    a, b = whole_numbers(212, k, dtype=bf16, device=device), whole_numbers(4, k, n, dtype=bf16, device=device)
    out, edges = blank(212, n, dtype=bf16, device=device), torch.tensor([0, *lengths], device=device).cumsum(0)
    kernels.matmul_segments[(n // config[1], cdiv(131, config[0]), 4)](
        a, b, out, edges, N=n, K=k, **tiles(*config, bf16)
    )
    expected = torch.cat([rows.double() @ right.double() for rows, right in zip(a.split(lengths), b, strict=True)])
    assert torch.equal(out, expected.to(bf16))


@pytest.mark.parametrize("config", [(128, 256, 8, 3), (64, 128, 4, 4)])
def test_matmul_descriptors(device, config):
    a, b = whole_numbers(270, 200, dtype=f16, device=device), whole_numbers(200, 264, dtype=f16, device=device)
    out = blank(270, 264, dtype=f16, device=device)
    kernels.matmul_descriptors[(2,)](a, b, out, 270, 264, 200, **tiles(*config, f16))
    assert torch.equal(out, (a.double() @ b.double()).half())


@pytest.mark.parametrize(
    ("d", "causal", "dtype", "config"),
    [
        (128, False, bf16, (128, 128, 8, 2)),
        (128, True, bf16, (128, 64, 8, 3)),
        (64, True, f16, (128, 64, 4, 3)),
        (64, True, f16, (64, 64, 4, 3)),
        (32, False, f32, (64, 64, 4, 3)),
    ],
)
def test_attention(device, d, causal, dtype, config):
    m, n, warps, stages = config
    q, k, v, out = (torch.randn(2, 256, d, dtype=dtype, device=device) for _ in range(4))
    kernels.attention[(256 // m, 2)](
        q, k, v, out, 256, d**-0.5, D=d, BM=m, BN=n, CAUSAL=causal, num_warps=warps, num_stages=stages
    )
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=causal)
    # The weights are rounded to the inputs' type, which for float32 on a GPU is TF32.
    tolerance = {bf16: 1e-2, f16: 2e-3, f32: 3e-3 if device.is_gpu else 1e-5}[dtype]
    torch.testing.assert_close(out.double(), expected, atol=tolerance, rtol=tolerance)

"""The second benchmark suite's kernels, at small sizes and in every configuration."""

import sys
from pathlib import Path

import pytest
import torch

BENCH = Path(__file__).parents[2] / "bench"
sys.path += [str(BENCH), str(BENCH / "layers")]

import suite  # noqa: E402
from run import check, load_kernels  # noqa: E402

kernels = load_kernels("despina", BENCH / "layers/kernels.py")
f16 = torch.float16

JOBS = {
    "attention_backward": lambda on: suite.attention_backward(1, 256, 64, f16, on),
    "layer_norm_backward": lambda on: suite.layer_norm_backward(70, 1000, torch.float32, on),
    "decode": lambda on: suite.linear("", 13, 200, 328, f16, on, suite.tiles((16, 32, 2, 5), (16, 64, 4, 3), BK=64)),
    "int4": lambda on: suite.linear_int4(100, 256, 256, f16, on, suite.tiles((128, 128, 8, 3), (16, 64, 4, 4), BK=64)),
    "paged_attention": lambda on: suite.paged_attention(2, 2, 256, 64, f16, on),
}


@pytest.mark.parametrize("name", JOBS)
def test_layer(device, name):
    job = JOBS[name](device)
    expected = job.finish(job.library()).double()
    for config in job.configs:
        job.out.fill_(float("nan"))
        job.launch(kernels, config)
        check(job, expected, config)


def test_fp8_product(device):
    x, w = (torch.randint(-2, 3, (rows, 304), device=device).to(torch.float8_e4m3fn) for rows in (150, 144))
    out = torch.empty(150, 144, device=device)
    kernels.linear[(2, 2)](x, w, out, 150, 144, 304, 0.5, BM=128, BN=128, BK=128)
    assert torch.equal(out, x.float() @ w.float().T / 2)

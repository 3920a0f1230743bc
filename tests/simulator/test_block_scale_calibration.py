"""Triton's PTX for sm_120 settles what the manual only draws: which lane and byte hold each scale of `mma.sync`."""

import pytest
import torch
from test_calibration import launch
from test_tcgen05_calibration import scaled_operand, scaled_product


@pytest.mark.parametrize(
    ("left", "right", "run", "form"),
    [
        ("e4m3", "e4m3", 32, "mxf8f6f4.block_scale.scale_vec::1X"),
        ("e5m2", "e5m2", 32, "mxf8f6f4.block_scale.scale_vec::1X"),
        ("e2m1", "e2m1", 32, "mxf4nvf4.block_scale.scale_vec::2X"),
        ("e2m1", "e2m1", 16, "mxf4nvf4.block_scale.scale_vec::4X"),
    ],
)
def test_block_scales(left, right, run, form):
    (a, sa, x), (b, sb, y) = scaled_operand(128, left, run), scaled_operand(32, right, run)
    c = torch.empty(128, 32)
    assert form in launch(scaled_product, 120, (1,), a, b, sa, sb, c, N=32, LEFT=left, RIGHT=right, RUNS=256 // run)
    assert torch.equal(c.double(), x @ y.T)

"""Run by test_liger.py under `python -m despina`, with the device as its argument."""

import sys

import torch
import torch.nn.functional as F
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

torch.manual_seed(0)
torch.set_default_device(sys.argv[1])


def compare(name, fused, plain, *shapes):
    inputs = [torch.randn(shape) for shape in shapes]
    results = []
    for function in (fused, plain):
        leaves = [x.clone().requires_grad_() for x in inputs]
        out = function(*(leaf.clone() for leaf in leaves))
        value = out.detach().clone()
        out.backward(torch.linspace(0.5, 2, out.numel()).reshape(out.shape))
        results.append([value, *(leaf.grad for leaf in leaves)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    print(name)


angles = torch.randn(1, 7, 8).repeat(1, 1, 2)
cos, sin, labels = angles.cos(), angles.sin(), torch.tensor([3, -100, 299, 0, 17, 42])


def rotate(x):
    return x * cos + torch.cat([-x[..., 8:], x[..., :8]], -1) * sin


compare(
    "rms",
    lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
    lambda x, w: F.rms_norm(x, (100,), w, 1e-6),
    (3, 5, 100),
    100,
)
compare(
    "layer",
    lambda *xs: LigerLayerNormFunction.apply(*xs, 1e-5),
    lambda x, w, b: F.layer_norm(x, (100,), w, b),
    (15, 100),
    100,
    100,
)
compare("swiglu", LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, (5, 77), (5, 77))
compare("geglu", LigerGELUMulFunction.apply, lambda a, b: F.gelu(a, approximate="tanh") * b, (5, 77), (5, 77))
compare(
    "rope",
    lambda q, k: torch.cat(LigerRopeFunction.apply(q, k, cos, sin), 1),
    lambda q, k: rotate(torch.cat([q, k], 1)),
    (2, 4, 7, 16),
    (2, 2, 7, 16),
)
compare(
    "entropy",
    lambda x: LigerCrossEntropyFunction.apply(x, labels, None)[0],
    lambda x: F.cross_entropy(x, labels),
    (6, 300),
)
compare(
    "fused",
    lambda x, w: LigerFusedLinearCrossEntropyFunction.apply(x, w, labels)[0],
    lambda x, w: F.cross_entropy(x @ w.T, labels),
    (6, 20),
    (300, 20),
)

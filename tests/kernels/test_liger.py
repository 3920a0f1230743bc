"""The liger-kernel package, unchanged, against PyTorch. It runs in a child process, where `triton` means Despina."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F


def compare(name, ours, reference, *inputs):
    """Outputs and gradients."""
    outcomes = []
    for function in (ours, reference):
        leaves = [x.clone().requires_grad_() for x in inputs]
        out = function(*[leaf * 1 for leaf in leaves])
        result = out.detach().clone()
        out.backward(torch.linspace(-1, 2, out.numel(), device=out.device).view(out.shape))
        outcomes.append([result, *(leaf.grad for leaf in leaves)])
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4, msg=lambda text: f"{name}: {text}")
    print(name)


def compare_all():
    from liger_kernel import ops

    x, y, weight, bias = torch.randn(2, 5, 96), torch.randn(2, 5, 96), torch.randn(96), torch.randn(96)
    compare(
        "rms_norm",
        lambda x, w: ops.LigerRMSNormFunction.apply(x, w, 1e-6),
        lambda x, w: F.rms_norm(x, (96,), w, 1e-6),
        x,
        weight,
    )
    compare(
        "layer_norm",
        lambda *a: ops.LigerLayerNormFunction.apply(*a, 1e-5),
        lambda x, w, b: F.layer_norm(x, (96,), w, b),
        x,
        weight,
        bias,
    )
    compare("swiglu", ops.LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, x, y)
    compare("geglu", ops.LigerGELUMulFunction.apply, lambda a, b: F.gelu(a, approximate="tanh") * b, x, y)

    angle = torch.randn(1, 7, 8).repeat(1, 1, 2)

    def rotate(v):
        return v * angle.cos() + torch.cat([-v[..., 8:], v[..., :8]], -1) * angle.sin()

    compare(
        "rope",
        lambda q, k: torch.cat(ops.LigerRopeFunction.apply(q, k, angle.cos(), angle.sin()), 1),
        lambda q, k: torch.cat([rotate(q), rotate(k)], 1),
        torch.randn(2, 4, 7, 16),
        torch.randn(2, 2, 7, 16),
    )

    target = torch.tensor([3, 999, -100, 0, 512, 77])
    compare(
        "cross_entropy",
        lambda x: ops.LigerCrossEntropyFunction.apply(x, target, None)[0],
        lambda x: F.cross_entropy(x, target),
        torch.randn(6, 1000),
    )
    compare(
        "fused_linear_cross_entropy",
        lambda x, w: ops.LigerFusedLinearCrossEntropyFunction.apply(x, w, target)[0],
        lambda x, w: F.cross_entropy(x @ w.T, target),
        torch.randn(6, 32),
        torch.randn(1000, 32),
    )


@pytest.mark.devices("cpu", "cuda")
def test_liger_matches_pytorch_forward_and_backward(device):
    done = subprocess.run(
        [sys.executable, "-m", "despina", __file__, device], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.split()) == 7


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_device(sys.argv[1])
    compare_all()

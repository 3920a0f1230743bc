"""Layer norm, with its backward pass, as a function that PyTorch can train through.

The forward pass saves each row's mean and scale. The gradient of a row needs only that row, but the gradients of the
gain and the bias are sums over all rows. So in the backward pass each program takes a band of rows, keeps its share of
those sums in registers, and leaves it for a second kernel to add up.
"""

import sys
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def forward_kernel(X, Gain, Bias, Out, Mean, Scale, width, epsilon, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    live = column < width
    x = tl.load(X + row * width + column, mask=live, other=0.0)
    mean = tl.sum(x) / width
    centred = tl.where(live, x - mean, 0.0)  # or the padding would count in the variance
    scale = tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    out = centred * scale * tl.load(Gain + column, mask=live) + tl.load(Bias + column, mask=live)
    tl.store(Out + row * width + column, out, mask=live)
    tl.store(Mean + row, mean)
    tl.store(Scale + row, scale)


@triton.jit
def backward_kernel(X, Gain, Mean, Scale, DOut, DX, Shares, rows, band, width, BLOCK: tl.constexpr):
    program, column = tl.program_id(0), tl.arange(0, BLOCK)
    live = column < width
    gain = tl.load(Gain + column, mask=live, other=0.0)
    d_gain = tl.zeros((BLOCK,), dtype=tl.float32)
    d_bias = tl.zeros((BLOCK,), dtype=tl.float32)
    for row in range(program * band, tl.minimum(program * band + band, rows)):
        scale = tl.load(Scale + row)
        normal = (tl.load(X + row * width + column, mask=live, other=0.0) - tl.load(Mean + row)) * scale
        d_out = tl.load(DOut + row * width + column, mask=live, other=0.0)
        d_normal = d_out * gain
        # Shifting or stretching a row changes nothing, so those two directions are taken out of its gradient.
        d_x = d_normal - tl.sum(d_normal) / width - normal * (tl.sum(d_normal * normal) / width)
        tl.store(DX + row * width + column, d_x * scale, mask=live)
        d_gain += d_out * normal
        d_bias += d_out
    tl.store(Shares + (2 * program) * width + column, d_gain, mask=live)
    tl.store(Shares + (2 * program + 1) * width + column, d_bias, mask=live)


@triton.jit
def column_sums_kernel(X, Out, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    running = tl.zeros((ROWS, COLUMNS), dtype=tl.float32)
    for start in range(0, rows, ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        running += tl.load(X + row * width + column, mask=(row < rows) & (column < width), other=0.0)
    tl.store(Out + column, tl.sum(running, axis=0), mask=column < width)


class LayerNorm(torch.autograd.Function):
    """Along the last axis of a float32 tensor."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        x, gain, bias = x.contiguous(), gain.contiguous(), bias.contiguous()
        width = x.shape[-1]
        rows = x.numel() // width
        out, mean, scale = torch.empty_like(x), x.new_empty(rows), x.new_empty(rows)
        forward_kernel[(rows,)](x, gain, bias, out, mean, scale, width, 1e-5, BLOCK=triton.next_power_of_2(width))
        context.save_for_backward(x, gain, mean, scale)
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        x, gain, mean, scale = context.saved_tensors
        d_out = d_out.contiguous()  # the gradient of a sum, for one, arrives with strides of zero
        rows, width, band = len(mean), len(gain), 16
        programs, block = triton.cdiv(rows, band), triton.next_power_of_2(width)
        d_x, shares, sums = torch.empty_like(x), x.new_empty(programs, 2, width), x.new_empty(2, width)
        backward_kernel[(programs,)](x, gain, mean, scale, d_out, d_x, shares, rows, band, width, block, num_warps=8)
        column_sums_kernel[(triton.cdiv(2 * width, 64),)](shares, sums, programs, 2 * width, ROWS=32, COLUMNS=64)
        return d_x, sums[0], sums[1]


def torch_layer_norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(x, gain.shape, gain, bias)


def random_inputs(*shape: int) -> list[torch.Tensor]:
    return [torch.randn(size, device=DEVICE, requires_grad=True) for size in (shape, shape[-1], shape[-1])]


def check() -> None:
    inputs, d_out = random_inputs(2, 19, 200), torch.randn(2, 19, 200, device=DEVICE)
    found, expected = LayerNorm.apply(*inputs), torch_layer_norm(*inputs)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, inputs, d_out), torch.autograd.grad(expected, inputs, d_out))


def benchmark(rows: int, width: int) -> None:
    inputs, d_out = random_inputs(rows, width), torch.randn(rows, width, device=DEVICE)

    def report(name: str, function: Any) -> None:
        out = function(*inputs)
        forward = do_bench(lambda: function(*inputs), return_mode="median")
        backward = do_bench(lambda: torch.autograd.grad(out, inputs, d_out, retain_graph=True), return_mode="median")
        print(f"{name:10}forward {forward:8.3f} ms    backward {backward:8.3f} ms")

    report("kernels", LayerNorm.apply)
    report("PyTorch", torch_layer_norm)


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    benchmark(*((38, 200) if "--small" in sys.argv else (8192 if DEVICE == "cuda" else 2048, 3000)))

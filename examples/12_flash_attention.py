"""Flash attention: causal softmax(Q @ K.T / sqrt(D)) @ V, forward and backward, without ever storing the scores.

Forward, a program holds a tile of queries and walks along the keys. It keeps, for each query, the greatest score so
far, the sum of the weights and the weighted sum of the values. When a greater score turns up, both sums fade to match.

Only one number for each query is saved: the logarithm of its softmax's denominator. From that, the backward pass
computes any tile of weights again. It does so twice, along the keys for dQ and along the queries for dK and dV, so that
each gradient has one writer and needs no atomics.
"""

import sys
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.float16 if DEVICE == "cuda" else torch.float32
LOG2_E = tl.constexpr(1.4426950408889634)  # scores are kept in base 2, since exp2 is what the hardware has


@triton.jit
def load_rows(X, token, length, D: tl.constexpr):
    """Those tokens' rows in this program's head, with zeros past the end."""
    offsets = (tl.program_id(1) * length + token[:, None]) * D + tl.arange(0, D)[None, :]
    return tl.load(X + offsets, mask=token[:, None] < length, other=0.0)


@triton.jit
def store_rows(X, rows, token, length, D: tl.constexpr):
    offsets = (tl.program_id(1) * length + token[:, None]) * D + tl.arange(0, D)[None, :]
    tl.store(X + offsets, rows, mask=token[:, None] < length)


@triton.jit
def forward_kernel(Q, K, V, Out, LogMass, length, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr):
    query = tl.program_id(0) * OWN + tl.arange(0, OWN)
    q = load_rows(Q, query, length, D)
    peak = tl.full((OWN,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((OWN,), dtype=tl.float32)
    total = tl.zeros((OWN, D), dtype=tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * OWN, STEP):  # later keys are hidden from all these queries
        key = start + tl.arange(0, STEP)
        scores = tl.dot(q, tl.trans(load_rows(K, key, length, D))) * (scale * LOG2_E)
        scores = tl.where(key[None, :] <= query[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        mass = mass * fade + tl.sum(weights, axis=1)
        total = tl.dot(weights.to(q.dtype), load_rows(V, key, length, D), total * fade[:, None])
        peak = new_peak
    store_rows(Out, total / mass[:, None], query, length, D)
    tl.store(LogMass + tl.program_id(1) * length + query, peak + tl.log2(mass), mask=query < length)


@triton.jit
def query_gradient_kernel(
    Q, K, V, Out, DOut, LogMass, Level, DQ, length, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr
):
    """A score's gradient is its weight times how far the weight's gradient is above the row's weighted mean, Level."""
    query = tl.program_id(0) * OWN + tl.arange(0, OWN)
    q, d_out = load_rows(Q, query, length, D), load_rows(DOut, query, length, D)
    log_mass = tl.load(LogMass + tl.program_id(1) * length + query, mask=query < length, other=0.0)
    level = tl.sum(load_rows(Out, query, length, D).to(tl.float32) * d_out, axis=1)
    tl.store(Level + tl.program_id(1) * length + query, level, mask=query < length)
    d_q = tl.zeros((OWN, D), dtype=tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * OWN, STEP):
        key = start + tl.arange(0, STEP)
        k, v = load_rows(K, key, length, D), load_rows(V, key, length, D)
        weights = tl.exp2(tl.dot(q, tl.trans(k)) * (scale * LOG2_E) - log_mass[:, None])
        weights = tl.where(key[None, :] <= query[:, None], weights, 0.0)
        d_scores = weights * (tl.dot(d_out, tl.trans(v)) - level[:, None])
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
    store_rows(DQ, d_q * scale, query, length, D)


@triton.jit
def key_gradient_kernel(
    Q, K, V, DOut, LogMass, Level, DK, DV, length, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr
):
    """The same tiles turned round, with a row for each key. Queries past the end have no gradient, so add nothing."""
    key = tl.program_id(0) * OWN + tl.arange(0, OWN)
    k, v = load_rows(K, key, length, D), load_rows(V, key, length, D)
    d_k = tl.zeros((OWN, D), dtype=tl.float32)
    d_v = tl.zeros((OWN, D), dtype=tl.float32)
    for start in range(tl.program_id(0) * OWN, length, STEP):
        query = start + tl.arange(0, STEP)
        q, d_out = load_rows(Q, query, length, D), load_rows(DOut, query, length, D)
        log_mass = tl.load(LogMass + tl.program_id(1) * length + query, mask=query < length, other=0.0)
        level = tl.load(Level + tl.program_id(1) * length + query, mask=query < length, other=0.0)
        weights = tl.exp2(tl.dot(k, tl.trans(q)) * (scale * LOG2_E) - log_mass[None, :])
        weights = tl.where(key[:, None] <= query[None, :], weights, 0.0)
        d_v = tl.dot(weights.to(q.dtype), d_out, d_v)
        d_scores = weights * (tl.dot(v, tl.trans(d_out)) - level[None, :])
        d_k = tl.dot(d_scores.to(q.dtype), q, d_k)
    store_rows(DK, d_k * scale, key, length, D)
    store_rows(DV, d_v, key, length, D)


def launch(kernel: Any, q: torch.Tensor, *others: torch.Tensor) -> None:
    """A program owns 128 tokens of one head, and steps through the others 64 at a time."""
    batch, heads, length, depth = q.shape
    grid = (triton.cdiv(length, 128), batch * heads)
    kernel[grid](q, *others, length, depth**-0.5, D=depth, OWN=128, STEP=64, num_warps=8)


class Attention(torch.autograd.Function):
    """On three tensors of one shape, [batch, head, token, D]."""

    @staticmethod
    def forward(context: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        out, log_mass = torch.empty_like(q), q.new_empty(q.shape[:-1], dtype=torch.float32)
        launch(forward_kernel, q, k, v, out, log_mass)
        context.save_for_backward(q, k, v, out, log_mass)
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        q, k, v, out, log_mass = context.saved_tensors
        d_out = d_out.contiguous()
        d_q, d_k, d_v, level = (torch.empty_like(like) for like in (q, k, v, log_mass))
        launch(query_gradient_kernel, q, k, v, out, d_out, log_mass, level, d_q)
        launch(key_gradient_kernel, q, k, v, d_out, log_mass, level, d_k, d_v)
        return d_q, d_k, d_v


def torch_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def random_inputs(heads: int, length: int) -> list[torch.Tensor]:
    return [torch.randn(1, heads, length, 64, device=DEVICE, dtype=DTYPE, requires_grad=True) for _ in range(3)]


def check() -> None:
    inputs = random_inputs(2, 150)
    out, exact = Attention.apply(*inputs), torch_attention(*(x.double() for x in inputs))
    d_out = torch.randn_like(out)
    found = (out, *torch.autograd.grad(out, inputs, d_out))
    expected = (exact.to(DTYPE), *torch.autograd.grad(exact, inputs, d_out.double()))
    tolerance = 1e-5 if DTYPE == torch.float32 else 3e-3
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def gigaflops(length: int, who: str, heads: int, is_backward: bool) -> float:
    inputs, function = random_inputs(heads, length), Attention.apply if who == "kernels" else torch_attention
    out = function(*inputs)
    d_out = torch.randn_like(out)

    def work() -> Any:
        return torch.autograd.grad(out, inputs, d_out, retain_graph=True) if is_backward else function(*inputs)

    products = 5 if is_backward else 2  # that the mathematics needs; half of each is masked off
    return products * heads * length * length * 64 / do_bench(work, return_mode="median") / 1e6


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    lengths, heads = ([1024, 2048, 4096, 8192], 64) if DEVICE == "cuda" else ([256, 512, 1024, 2048], 8)
    if "--small" in sys.argv:
        lengths, heads = [150], 2
    lines = ["kernels", "PyTorch"]
    for name, is_backward in {"attention_forward": False, "attention_backward": True}.items():
        fixed = {"heads": heads, "is_backward": is_backward}
        sweep = Benchmark(["length"], lengths, "who", lines, lines, name, fixed, ylabel="GFLOP/s")
        perf_report(sweep)(gigaflops).run(print_data=True, save_path="plots")

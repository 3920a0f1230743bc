"""What random kernels have caught, cut down to the cause."""

import torch
from snippets import define


def test_a_wrapped_load_that_a_branch_yields(device):
    """The box pass once looked for a block's `yield` while it was rebuilding that block."""
    kernel = define(
        """def kernel(X, Out, n, rounds):
    i = tl.arange(0, 32)
    if rounds != 1:
        total = tl.zeros([32], tl.int32)
        for _ in range(rounds):
            total += tl.load(X + i % n)
    else:
        total = i
    tl.store(Out + i, total, i < n)
""",
        "kernel",
    )
    x, out = torch.arange(10, dtype=torch.int32, device=device), torch.zeros(10, dtype=torch.int32, device=device)
    kernel[(1,)](x, out, 10, 3)
    assert torch.equal(out, 3 * x)


def test_a_bound_from_a_branch_that_has_ended(device):
    kernel = define(
        """def kernel(Out, Stop, n, steps):
    i, j = tl.arange(0, 16), tl.arange(0, 64)
    rows = Out + (i + 1)[:, None] * 128 + j[None, :]
    for _ in range(steps):
        if tl.load(Stop) != 0:
            break
        tl.store(rows, j, (i + 1 < n)[:, None])
        rows += 64
""",
        "kernel",
    )
    out, stop = torch.zeros(9, 128, dtype=torch.int32, device=device), torch.zeros(1, device=device)
    kernel[(1,)](out, stop, 9, 2)
    assert out[1:].tolist() == [[*range(64)] * 2] * 8
    assert not out[0].any()

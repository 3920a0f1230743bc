"""Every layer of GPT-2.

A pass works on the newest tokens: the whole prompt at first, and from then on one at a time. The text's length is kept
in device memory, in `Length`. So no argument changes as the text grows, nothing is compiled again, and a CUDA graph of
one pass can be replayed for all the rest.
"""

import triton
import triton.language as tl


@triton.jit
def own_position(Length):
    """Where this program's token is in the text, when axis 0 of the grid has one program for each new token."""
    return tl.load(Length) - tl.num_programs(0) + tl.program_id(0)


@triton.jit
def embed(Tokens, Length, TokenTable, PositionTable, Out, width, BLOCK: tl.constexpr):
    position = own_position(Length)
    column = tl.arange(0, BLOCK)
    live = column < width
    what = tl.load(TokenTable + tl.load(Tokens + position) * width + column, mask=live)
    where = tl.load(PositionTable + position * width + column, mask=live)
    tl.store(Out + tl.program_id(0) * width + column, what + where, mask=live)


@triton.jit
def layer_norm(X, Gain, Bias, Out, width, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    live = column < width
    offsets = tl.program_id(0) * width + column
    x = tl.load(X + offsets, mask=live, other=0.0)
    centred = tl.where(live, x - tl.sum(x) / width, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    tl.store(Out + offsets, normal * tl.load(Gain + column, mask=live) + tl.load(Bias + column, mask=live), mask=live)


@triton.jit
def finish(y, Out, live, THEN: tl.constexpr):
    """Stores a linear layer's result: as it is, after "gelu", or by "add" to what is there."""
    if THEN == "gelu":  # GPT-2's own approximation, with (1 + tanh(u)) / 2 written as sigmoid(2u)
        y *= tl.sigmoid(1.5957691216057308 * (y + 0.044715 * y * y * y))
    if THEN == "add":
        y += tl.load(Out, mask=live)
    tl.store(Out, y, mask=live)


@triton.jit
def matmul(X, Weight, Bias, Out, M, N, K, THEN: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """X[M, K] @ Weight[N, K].T + Bias, for the prompt."""
    row = tl.program_id(1) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    y = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(X + row * K + k[None, :], mask=(row < M) & (k[None, :] < K), other=0.0)
        weight = tl.load(Weight + column * K + k[:, None], mask=(column < N) & (k[:, None] < K), other=0.0)
        y = tl.dot(x, weight, y, input_precision="ieee")
    y += tl.load(Bias + column, mask=column < N)
    finish(y, Out + row * N + column, (row < M) & (column < N), THEN)


@triton.jit
def matvec(X, Weight, Bias, Out, Length, N, K, THEN: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The same for one token, which uses each weight once: this is as fast as memory, and needs no `dot`.

    With a `Length`, Out has a row for every position, and the last is written.
    """
    column = tl.program_id(0) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)[None, :]
    weight = tl.load(Weight + column[:, None] * K + k, mask=(column[:, None] < N) & (k < K), other=0.0)
    y = tl.sum(weight * tl.load(X + k, mask=k < K, other=0.0), axis=1)
    if Bias is not None:
        y += tl.load(Bias + column, mask=column < N)
    if Length is not None:
        Out += (tl.load(Length) - 1) * N
    finish(y, Out + column, column < N, THEN)


@triton.jit
def attend(Cache, Length, Out, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    """One head of one token looks at itself and the tokens before it. Cache is [position, (q, k, v), head, D]."""
    position = own_position(Length)
    width = tl.num_programs(1) * D
    feature = tl.program_id(1) * D + tl.arange(0, D)
    query = tl.load(Cache + position * 3 * width + feature) * scale

    # The softmax is taken a block at a time: when a greater score turns up, what has been summed so far fades.
    total = tl.zeros((D,), dtype=tl.float32)
    mass = 0.0
    peak = -float("inf")
    for start in range(0, position + 1, BLOCK):
        other = start + tl.arange(0, BLOCK)
        seen = other <= position
        rows = Cache + other[:, None] * 3 * width + feature[None, :]
        keys = tl.load(rows + width, mask=seen[:, None], other=0.0)
        values = tl.load(rows + 2 * width, mask=seen[:, None], other=0.0)
        scores = tl.where(seen, tl.sum(keys * query[None, :], axis=1), -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores))
        weights, fade = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights[:, None] * values, axis=0)
        mass = mass * fade + tl.sum(weights)
        peak = new_peak
    tl.store(Out + tl.program_id(0) * width + feature, total / mass)


@triton.jit
def choose(Logits, Tokens, Length, vocabulary, temperature, seed, BLOCK: tl.constexpr):
    """Appends the token with the best score. Gumbel noise makes that a sample of softmax(logits / temperature)."""
    length = tl.load(Length)
    best_score = -float("inf")
    best_token = 0
    for start in range(0, vocabulary, BLOCK):
        token = start + tl.arange(0, BLOCK)
        scores = tl.load(Logits + token, mask=token < vocabulary, other=-float("inf"))
        if temperature > 0:
            scores -= temperature * tl.log(-tl.log(tl.rand(seed, length * vocabulary + token)))
        score, place = tl.max(scores, axis=0, return_indices=True)
        if score > best_score:
            best_score, best_token = score, start + place
    tl.store(Tokens + length, best_token)
    tl.store(Length, length + 1)

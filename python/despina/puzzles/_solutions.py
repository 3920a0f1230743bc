"""Each puzzle's task and solution. A starter file has everything down to the line `# Your turn.`"""
# mypy: ignore-errors

import despina as triton
import despina.language as tl


@triton.jit
def add_ten(X, Out, BLOCK: tl.constexpr):
    """Out[i] = X[i] + 10, for vectors of exactly BLOCK elements.

    X and Out point to the first elements. tl.arange(0, BLOCK) is a tile: the numbers 0 to BLOCK - 1, all at once. A
    pointer plus a tile is a tile of pointers, which tl.load(pointers) reads and tl.store(pointers, values) writes.
    """
    i = tl.arange(0, BLOCK)
    # Your turn.
    tl.store(Out + i, tl.load(X + i) + 10)


@triton.jit
def short_vector(X, Out, n, BLOCK: tl.constexpr):
    """Out[i] = X[i] + 10 again, but there are only n elements, which is fewer than BLOCK.

    A tile's size is fixed when the kernel is compiled, and n is not. Both tl.load and tl.store take a `mask=`, a tile
    of booleans, and leave memory alone where it is false. Try it without one first.
    """
    i = tl.arange(0, BLOCK)
    # Your turn.
    tl.store(Out + i, tl.load(X + i, mask=i < n) + 10, mask=i < n)


@triton.jit
def long_vectors(X, Y, Out, n, BLOCK: tl.constexpr):
    """Out[i] = X[i] * Y[i], for n elements, which is more than BLOCK.

    So the kernel is run by several programs at once, one for each BLOCK of elements. tl.program_id(0) is 0 in the
    first, 1 in the second, and so on.
    """
    # Your turn.
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, tl.load(X + i, mask=i < n) * tl.load(Y + i, mask=i < n), mask=i < n)


@triton.jit
def addition_table(X, Y, Out, rows, columns, BLOCK: tl.constexpr):
    """Out[r, c] = X[r] + Y[c], in one program. There are no more than BLOCK rows, and no more than BLOCK columns.

    Memory is flat: Out[r, c] is at Out + r * columns + c. A column, shaped [BLOCK, 1], and a row, shaped [1, BLOCK],
    broadcast to a square, as in NumPy. Join two masks with `&`, and put each in brackets.
    """
    r = tl.arange(0, BLOCK)[:, None]
    c = tl.arange(0, BLOCK)[None, :]
    # Your turn.
    table = tl.load(X + r, mask=r < rows) + tl.load(Y + c, mask=c < columns)
    tl.store(Out + r * columns + c, table, mask=(r < rows) & (c < columns))


@triton.jit
def transpose(X, Out, rows, columns, BLOCK: tl.constexpr):
    """Out[c, r] = X[r, c], where X has `rows` rows and `columns` columns.

    Each program takes one square of X, of BLOCK by BLOCK. The grid of programs has two axes: tl.program_id(0) counts
    squares down X, and tl.program_id(1) counts them across.
    """
    # Your turn.
    r = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    live = (r < rows) & (c < columns)
    tl.store(Out + c * rows + r, tl.load(X + r * columns + c, mask=live), mask=live)


@triton.jit
def row_maxima(X, Out, columns, BLOCK: tl.constexpr):
    """Out[r] is the greatest element in row r of X. There is one program for each row, and rows are longer than BLOCK.

    Walk along with `for start in range(0, columns, BLOCK)`. tl.max(tile) gives a tile's greatest element, and
    tl.maximum(a, b) the greater of two. Mind the elements that are masked off: tl.load gives them the value `other=`.
    """
    row = tl.program_id(0)
    best = -float("inf")
    # Your turn.
    for start in range(0, columns, BLOCK):
        c = start + tl.arange(0, BLOCK)
        best = tl.maximum(best, tl.max(tl.load(X + row * columns + c, mask=c < columns, other=-float("inf"))))
    tl.store(Out + row, best)


@triton.jit
def tally(X, Out, n, BLOCK: tl.constexpr):
    """Out[v] counts how many of the n integers in X equal v. It starts as zeros. Each program takes BLOCK of them.

    Programs run at the same time, so two that both load a count, add to it and store it would lose one of the
    additions. tl.atomic_add(pointers, values, mask=) does all three as one step.
    """
    # Your turn.
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(Out + tl.load(X + i, mask=i < n), 1.0, mask=i < n)


@triton.jit
def softmax(X, Out, columns, BLOCK: tl.constexpr):
    """Out[r, c] = exp(X[r, c]) / the sum of exp over row r. There is one program for each row, and it fits in BLOCK.

    You have tl.exp, tl.sum and tl.max. Some rows hold numbers whose exponentials are too great, or too small, for
    float32. What can be taken from a whole row without changing the answer?
    """
    # Your turn.
    c = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * columns + c
    x = tl.load(X + offsets, mask=c < columns, other=-float("inf"))
    weights = tl.exp(x - tl.max(x))
    tl.store(Out + offsets, weights / tl.sum(weights), mask=c < columns)


@triton.jit
def bias_gelu(X, Bias, Out, rows, columns, row_stride, BLOCK: tl.constexpr):
    """Out[r, c] = gelu(X[r, c] + Bias[c]), where gelu(y) = y * (1 + erf(y / sqrt(2))) / 2.

    Doing both in one kernel, with no trip to memory between them, is called fusion. The programs take squares, as they
    did for the transpose. X is a slice of a wider matrix, so its rows start `row_stride` apart; those of Out do not.
    """
    # Your turn.
    r = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    live = (r < rows) & (c < columns)
    y = tl.load(X + r * row_stride + c, mask=live) + tl.load(Bias + c, mask=c < columns)
    tl.store(Out + r * columns + c, y * (1 + tl.erf(y / 2**0.5)) / 2, mask=live)


@triton.jit
def log_sum_exp(X, Out, columns, BLOCK: tl.constexpr):
    """Out[r] = log(the sum of exp over row r). There is one program for each row, and rows are longer than BLOCK.

    As in the softmax, exp must not overflow. Two walks along the row will do, but one is enough: keep `mass`, the sum
    of exp(x - peak) so far. When a greater peak turns up, what must `mass` be multiplied by?
    """
    row = tl.program_id(0)
    peak = -float("inf")
    mass = 0.0
    # Your turn.
    for start in range(0, columns, BLOCK):
        c = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * columns + c, mask=c < columns, other=-float("inf"))
        new_peak = tl.maximum(peak, tl.max(x))
        mass = mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(x - new_peak))
        peak = new_peak
    tl.store(Out + row, peak + tl.log(mass))


@triton.jit
def matmul_relu(A, B, Out, M, N, K, BLOCK: tl.constexpr):
    """Out = max(A @ B, 0), where A is [M, K] and B is [K, N]. Each program makes one square of Out.

    Walk along K in steps of BLOCK. At each, load a square of A and one of B, and add tl.dot of the two to `total`.
    """
    r = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), dtype=tl.float32)
    # Your turn.
    for start in range(0, K, BLOCK):
        k = start + tl.arange(0, BLOCK)
        a = tl.load(A + r * K + k[None, :], mask=(r < M) & (k[None, :] < K), other=0.0)
        b = tl.load(B + k[:, None] * N + c, mask=(k[:, None] < K) & (c < N), other=0.0)
        total += tl.dot(a, b)
    tl.store(Out + r * N + c, tl.maximum(total, 0.0), mask=(r < M) & (c < N))


@triton.jit
def attention(Q, K, V, Out, n, D: tl.constexpr, BLOCK: tl.constexpr):
    """Out = softmax(Q @ K.T) @ V, with the softmax along each row. All four are [n, D].

    Each program takes BLOCK queries, and walks along the keys BLOCK at a time. Keep a peak and a mass for each query,
    as in log_sum_exp, and let the weighted sum of the values fade with the mass. Keys past the end must get no weight:
    see tl.where. tl.trans turns a tile round, and tl.max and tl.sum take an `axis=`. This is flash attention.
    """
    query = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    d = tl.arange(0, D)[None, :]
    q = tl.load(Q + query * D + d, mask=query < n, other=0.0)
    # Your turn.
    peak = tl.full((BLOCK,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((BLOCK,), dtype=tl.float32)
    total = tl.zeros((BLOCK, D), dtype=tl.float32)
    for start in range(0, n, BLOCK):
        key = start + tl.arange(0, BLOCK)
        k = tl.load(K + key[:, None] * D + d, mask=key[:, None] < n, other=0.0)
        v = tl.load(V + key[:, None] * D + d, mask=key[:, None] < n, other=0.0)
        scores = tl.where(key[None, :] < n, tl.dot(q, tl.trans(k)), -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mass = mass * fade + tl.sum(weights, axis=1)
        total = total * fade[:, None] + tl.dot(weights, v)
        peak = new_peak
    tl.store(Out + query * D + d, total / mass[:, None], mask=query < n)

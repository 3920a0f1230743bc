"""Seeded random kernels built round `tl.dot`, in the idioms that people use, each with its exact answer.

Inputs are small whole numbers, so no precision and no order of summation can excuse a difference.
"""

import random
from dataclasses import dataclass

import torch
from snippets import define

import despina

PRELUDE = """\
def product(A, B, C, Bias, Rows, M, N, K, sab, sam, sak, sbb, sbk, sbn, scb, scm, scn):
    batch = tl.program_id(2)
    A += batch * sab
    B += batch * sbb
    C += batch * scb
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    row, col, depth = top + tl.arange(0, BM), left + tl.arange(0, BN), tl.arange(0, BK)
    acc = tl.zeros((BM, BN), SUM)
"""


@dataclass
class Operand:
    """How one side is read: `own` is its index along the result, bounded by `size`."""

    name: str
    own: str
    start: str
    size: str
    tile: str
    own_stride: str
    depth_stride: str

    def ordered(self, own, depth):
        return (own, depth) if self.name == "A" else (depth, own)

    def pair(self, own, depth):
        return "({}, {})".format(*self.ordered(own, depth))

    def read(self, idiom):
        """The lines before the loop, the expression in it, and the lines that end an iteration."""
        across, down = self.ordered("[:, None]", "[None, :]")
        own = {
            "wrap": f"({self.own} % {self.size})",
            "where": f"tl.where({self.own} < {self.size}, {self.own}, 0)",
            "rows": f"tl.load(Rows + {self.own}, mask={self.own} < {self.size}, other=0)",
        }.get(idiom, self.own)
        mask = f"(k + depth < K){down}"
        if idiom not in ("wrap", "where"):
            mask += f" & ({self.own} < {self.size}){across}"
        first = f"{self.name} + {own}{across} * {self.own_stride} + depth{down} * {self.depth_stride}"
        at = f"at_{self.name}"
        if idiom == "block":
            shape, strides = self.pair(self.size, "K"), self.pair(self.own_stride, self.depth_stride)
            block = f"{self.name}, {shape}, {strides}, {self.pair(self.start, 0)}, {self.pair(self.tile, 'BK')}, (1, 0)"
            load = f"tl.load({at}, boundary_check=(0, 1), padding_option='zero')"
            return [f"{at} = tl.make_block_ptr({block})"], load, [f"{at} = tl.advance({at}, {self.pair(0, 'BK')})"]
        if idiom == "transposed":
            return [], f"tl.trans(tl.load(tl.trans({first} + k * {self.depth_stride}), tl.trans({mask}), 0))", []
        if idiom in ("recomputed", "rows"):
            return [], f"tl.load({first} + k * {self.depth_stride}, {mask})", []
        step = "tl.minimum(BK, K - k)" if idiom == "uneven" else "BK"
        return [f"{at} = {first}"], f"tl.load({at}, {mask}, 0)", [f"{at} += {step} * {self.depth_stride}"]


def matrix(rng, batch, rows, columns, dtype, device):
    """Either way round in memory, with a pitch and a start that may or may not be aligned."""
    flipped = rng.random() < 0.4
    outer, inner = (columns, rows) if flipped else (rows, columns)
    pitch = rng.choice([inner, *[despina.cdiv(inner, 16) * 16] * 3, inner + 2])
    skip = rng.choice([0, 0, 0, 0, 16, 1])
    storage = torch.randint(-2, 3, (skip + batch * outer * pitch,)).to(dtype).to(device)
    tensor = storage[skip:].view(batch, outer, pitch)[:, :, :inner]
    return tensor.transpose(1, 2) if flipped else tensor


def write_kernel(rng, idioms, has_chain):
    """The text, and a function that does to the plain product what the kernel does."""
    before_a, a, after_a = Operand("A", "row", "top", "M", "BM", "sam", "sak").read(idioms[0])
    before_b, b, after_b = Operand("B", "col", "left", "N", "BN", "sbn", "sbk").read(idioms[1])
    factors = [rng.choice([1, 1, 1, 2]) for _ in "ab"]
    a, b = (
        text if n == 1 else f"({text}.to(SUM) * 2).to(A.dtype.element_ty)"
        for text, n in zip((a, b), factors, strict=True)
    )
    step = rng.choice([f"acc = tl.dot({a}, {b}, acc, out_dtype=SUM)", f"acc += tl.dot({a}, {b}, out_dtype=SUM)"])
    body = [step]
    if has_chain:  # a second product that takes the first as an operand, and changes nothing
        identity = "(col[:, None] == col[None, :]).to(tl.float16)"
        body = [f"part = tl.dot({a}, {b})", f"acc = tl.dot(part.to(tl.float16), {identity}, acc)"]
    loop = rng.choice(["for k in range(0, K, BK):"] * 3 + ["while k < K:"])
    body += [*after_a, *after_b, *["k += BK"] * loop.startswith("while")]
    ending, finish = rng.choice(
        [
            ("pass", lambda c, _: c),
            ("acc += tl.load(Bias + col, col < N)[None, :]", lambda c, bias: c + bias),
            ("acc = tl.maximum(acc, 0)", lambda c, _: c.relu()),
        ]
    )
    store = "tl.store(C + row[:, None] * scm + col[None, :] * scn, acc, (row < M)[:, None] & (col < N)[None, :])"
    lines = [*before_a, *before_b, "k = 0", loop, *("    " + line for line in body), ending, store]
    return PRELUDE + "".join(f"    {line}\n" for line in lines), lambda c, bias: finish(
        c * factors[0] * factors[1], bias
    )


def check_random_product(seed, device):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    dtype = rng.choice([torch.float16, torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.float8_e4m3fn])
    tiles = {"BM": rng.choice([16, 24, 32, 64, 64, 128]), "BN": rng.choice([8, 16, 32, 64, 96, 128])}
    tiles["BK"] = rng.choice([16, 32, 32, 64, 64, 80])
    m, n, k = (
        rng.choice([t * rng.randint(1, top), rng.randint(1, top * t), rng.randint(1, top * t // 8) * 8])
        for t, top in zip(tiles.values(), (2, 3, 6), strict=True)
    )
    idioms = [
        rng.choice(["carried", "uneven", "recomputed", "wrap", "where", "block", "transposed", *extra])
        for extra in (["rows"], [])
    ]
    text, finish = write_kernel(rng, idioms, has_chain=dtype == torch.float16 and rng.random() < 0.5)

    batch, is_integer = rng.randint(1, 2), dtype == torch.int8
    a, b = matrix(rng, batch, m, k, dtype, device), matrix(rng, batch, k, n, dtype, device)
    c = matrix(rng, batch, m, n, torch.int32 if is_integer else rng.choice([torch.float32, torch.float16]), device)
    bias, rows = torch.randint(-9, 10, (n,), device=device).int(), torch.randperm(m, device=device)
    left = a.double()[:, rows] if idioms[0] == "rows" else a.double()
    whole = torch.empty(0, dtype=c.dtype, device=device).set_(c.untyped_storage())
    expected = whole.clone()
    expected.as_strided(c.shape, c.stride(), c.storage_offset()).copy_(finish(left @ b.double(), bias))

    options = {"num_warps": rng.choice([1, 2, 4, 4, 8, 8]), "num_stages": rng.randint(1, 4)}
    kernel = define(text, "product", SUM=despina.language.int32 if is_integer else despina.language.float32, **tiles)
    grid = (despina.cdiv(m, tiles["BM"]), despina.cdiv(n, tiles["BN"]), batch)
    story = f"seed {seed}: {dtype} {m, n, k} {tiles} {options} {a.stride(), b.stride(), c.stride()}\n{text}"
    try:
        kernel[grid](a, b, c, bias, rows, m, n, k, *a.stride(), *b.stride(), *c.stride(), **options)
    except despina.OutOfResources:
        raise
    except Exception as error:
        raise AssertionError(story) from error
    assert torch.equal(whole, expected), story

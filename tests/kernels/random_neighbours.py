"""Seeded kernels whose neighbouring programs share operands, in the many ways that people write them.

All numbers are small and whole, so every back end must give the evaluator's results exactly.
"""

import random
import textwrap

import torch
from random_tensors import find_difference
from snippets import define


def cdiv(a, b):
    return -(-a // b)


class Case:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.lines, self.arguments, self.constants = [], {}, {}
        self.options = dict(num_warps=self.pick(2, 4, 4, 8), num_stages=self.pick(2, 3, 3, 4))

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, chance=0.3):
        return self.random.random() < chance

    def numbers(self, *shape, dtype=torch.float32, most=2):
        return torch.randint(-most, most + 1, shape, generator=self.generator).to(dtype)

    def write(self, text, depth=0):
        self.lines += textwrap.indent(textwrap.dedent(text).strip(), "    " * (depth + 1)).splitlines()

    @property
    def text(self):
        parameters = [*self.arguments, *(f"{name}: tl.constexpr" for name in self.constants)]
        return "\n".join([f"def kernel({', '.join(parameters)}):", *self.lines, ""])

    def run(self, device):
        """Gives the tensors as the launch leaves them, and the compiled kernel."""
        tensors = {name: x.to(device, copy=True) for name, x in self.arguments.items() if torch.is_tensor(x)}
        compiled = define(self.text, "kernel")[self.grid](**self.arguments | tensors, **self.constants, **self.options)
        return {name: x.flatten() for name, x in tensors.items()}, compiled

    def compare(self, device, expected):
        """What differs, if anything, and whether the programs were fused."""
        found, compiled = self.run(device)
        return find_difference(found, expected), "fusion" in compiled.asm


class Matmul(Case):
    def __init__(self, seed, processors):
        super().__init__(seed)
        self.dtype = self.pick(torch.float16, torch.bfloat16, torch.bfloat16, torch.int8, torch.float32)
        self.sum = "tl.int32" if self.dtype == torch.int8 else "tl.float32"
        bm, bn, bk = self.pick(16, 32, 64), self.pick(16, 32, 64), 32 if self.dtype == torch.int8 else self.pick(16, 32)
        self.constants = dict(BM=bm, BN=bn, BK=bk)
        self.down, self.across = self.random.randint(1, 11), self.random.randint(1, 9)
        m, n, k = (
            self.down * bm - self.pick(0, 0, 5, bm - 1),
            self.across * bn - self.pick(0, 0, 8, 3),
            self.pick(16, 40, 64, 96),
        )
        self.edges = self.pick("mask", "mask", "wrap", "advance", "block")
        self.splits = self.pick(1, 1, 1, 2)
        self.batch = cdiv(16 * processors, self.down * self.across * self.splits)
        self.arguments = dict(M=m, N=n, K=k)
        self.find_tile()
        self.multiply(m, n, k)
        self.finish(m, n)

    def find_tile(self):
        style = self.pick("rows first", "columns first", "linear", "linear down", "grouped", "grouped", "rotated")
        self.write("down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)")
        self.write(f"batch, split = tl.program_id(2) // {self.splits}, tl.program_id(2) % {self.splits}")
        self.write("pid = tl.program_id(0)")
        spare = self.pick(0, 0, 1, 3) if style in ("rows first", "columns first", "linear") else 0
        self.grid = ((self.down + spare) * self.across, 1)
        if style == "rows first":
            self.grid = self.down + spare, self.across
            self.write("m, n = pid, tl.program_id(1)")
        elif style == "columns first":
            self.grid = self.across, self.down + spare
            self.write("n, m = pid, tl.program_id(1)")
        elif style == "linear":
            self.write(f"m, n = pid // across, {self.pick('pid % across', 'pid - pid // across * across')}")
        elif style == "linear down":
            self.write("n, m = pid // down, pid % down")
        else:
            group = self.pick(1, 2, 3, 4, 8)
            self.write(f"""
                first = pid // ({group} * across) * {group}
                height = tl.minimum(down - first, {group})
                m = first + {"pid" if style == "rotated" else f"pid % ({group} * across)"} % height
                n = pid % ({group} * across) // height
            """)
        self.grid = (*self.grid, self.batch * self.splits)
        if spare or self.maybe():
            self.write("if m * BM >= M:\n    return")
        if self.maybe(0.2) and self.edges != "block":
            self.write("m = m.to(tl.int64)")

    def multiply(self, m, n, k):
        bk, experts = self.constants["BK"], self.pick(1, 1, 3)
        is_turned = self.maybe()
        self.arguments |= dict(
            A=self.numbers(m, k, dtype=self.dtype), B=self.numbers(experts, n * k, dtype=self.dtype), sam=k
        )
        self.arguments |= dict(sbk=1, sbn=k) if is_turned else dict(sbk=n, sbn=1)
        if experts > 1:
            owners = torch.randint(-1, experts, (self.down,), generator=self.generator)
            self.arguments["Owners"] = owners.sort().values.int()
            self.write("owner = tl.load(Owners + m)\nif owner == -1:\n    return\nB += owner * N * K")
        self.write(f"""
            rows, columns, ks = m * BM + tl.arange(0, BM), n * BN + tl.arange(0, BN), tl.arange(0, BK)
            acc = tl.zeros((BM, BN), {self.sum})
        """)
        depth = "(ks + k < K)"
        b = f"tl.load(B + (ks + k)[:, None] * sbk + columns * sbn, mask={depth}[:, None] & (columns < N), other=0)"
        a = f"tl.load(A + rows[:, None] * sam + ks + k, mask=(rows < M)[:, None] & {depth}, other=0)"
        if self.edges == "wrap":
            a = f"tl.load(A + (rows % M)[:, None] * sam + ks + k, mask={depth}[None, :], other=0)"
            b = f"tl.load(B + (ks + k)[:, None] * sbk + (columns % N) * sbn, mask={depth}[:, None], other=0)"
        elif self.edges == "advance":
            self.write("A += m * BM * sam\nlocal = tl.arange(0, BM)[:, None]")
            a = f"tl.load(A + local * sam + ks + k, mask=(local < M - m * BM) & {depth}, other=0)"
        elif self.edges == "block":
            a = "tl.load(tl.make_block_ptr(A, (M, K), (sam, 1), (m * BM, k), (BM, BK), (1, 0)), boundary_check=(0, 1))"
        elif self.maybe():
            self.arguments["Order"] = torch.randperm(m, generator=self.generator).int()
            self.write("sources = tl.load(Order + rows, mask=rows < M, other=0)")
            a = a.replace("A + rows", "A + sources")

        self.write(f"for k in range(split * BK, K, BK * {self.splits}):")
        self.write(f"a = {a}\nb = {b}", 1)
        if self.maybe(0.15):
            self.write("b = tl.interleave(*tl.split(tl.reshape(b, (BK, BN // 2, 2)))[::-1])", 1)
        scale = self.pick("", "", "", "by tile", "by row") if self.dtype != torch.int8 else ""
        if scale:
            self.arguments["Scales"] = self.numbers(max(m, n) + 64, cdiv(k, bk))
            where = "n * tl.cdiv(K, BK)" if scale == "by tile" else "rows[:, None] * tl.cdiv(K, BK)"
            self.write(f"acc += tl.dot(a, b) * tl.load(Scales + {where} + k // BK)", 1)
        else:
            self.write(self.pick("acc += tl.dot(a, b)", f"acc = tl.dot(a, b, acc, out_dtype={self.sum})"), 1)

    def finish(self, m, n):
        self.write("acc = acc.to(tl.float32) + batch")
        if self.maybe():
            self.arguments["Bias"] = self.numbers(n)
            self.write("acc += tl.load(Bias + columns, mask=columns < N)")
        if self.maybe():
            self.arguments["Shared"] = self.numbers(self.constants["BM"])
            self.write("acc += tl.load(Shared + tl.arange(0, BM))[:, None]")
        for extra in [
            "acc = tl.where(rows[:, None] >= columns, acc, -acc)",
            "acc += tl.minimum(m, n * 2) + pid % 3",
            "acc += tl.arange(0, BN) + tl.num_programs(0)",
            "acc += (tl.arange(0, BM) // 4 - tl.arange(0, BM) % 8)[:, None]",
        ]:
            if self.maybe(0.15):
                self.write(extra)
        self.arguments["C"] = self.numbers(self.batch, m, n)
        mask = "(rows < M)[:, None] & (columns < N)"
        write = "tl.atomic_add" if self.splits > 1 else "tl.store"
        self.write(f"{write}(C + (batch * M + rows[:, None]) * N + columns, acc, mask={mask})")


class Attention(Case):
    """With whole weights in place of the exponentials. A NaN among the values shows which rows have read it."""

    def __init__(self, seed, processors):
        super().__init__(seed)
        bm, bn, d = self.pick(16, 32), self.pick(16, 32), self.pick(16, 32, 64)
        self.heads = self.pick(1, 1, 4)  # that share a row of the tile's positions
        self.constants = dict(BM=bm, BN=bn, D=d, H=self.heads, BQ=bm // self.heads)
        self.is_packed = self.maybe(0.4)
        self.lengths = [self.pick(1, 7, 32, 45, 100, 150) for _ in range(self.random.randint(1, 4))]
        if not self.is_packed:
            self.lengths = [max(45, *self.lengths)] * len(self.lengths)
        total, dtype = sum(self.lengths), self.pick(torch.float16, torch.bfloat16)
        q, k, v = (self.numbers(total * h, d, dtype=dtype, most=1) for h in (self.heads, 1, 1))
        if self.maybe():
            v[self.random.randrange(total), 0] = torch.nan
        self.arguments = dict(
            Q=q, K=k, V=v, Out=self.numbers(total * self.heads, d), Mass=self.numbers(total * self.heads)
        )
        self.find_rows()
        self.attend()

    def find_rows(self):
        bq = self.constants["BQ"]
        if self.is_packed:
            starts = torch.tensor([0, *self.lengths]).cumsum(0).int()
            self.arguments |= dict(Starts=starts, count=len(self.lengths))
            self.grid = (sum(self.lengths) // bq + len(self.lengths),)
            self.write("""
                low, high = 0, count
                while low < high:
                    middle = (low + high) // 2
                    if tl.load(Starts + middle) // BQ + middle <= tl.program_id(0):
                        low = middle + 1
                    else:
                        high = middle
                start = tl.load(Starts + low - 1)
                length = tl.load(Starts + low) - start
                top = (tl.program_id(0) - start // BQ - low + 1) * BQ
                if top >= length:
                    return
            """)
        else:
            self.arguments["length"] = self.lengths[0]
            axis = self.pick(0, 0, 1)
            self.grid = (cdiv(self.lengths[0], bq), len(self.lengths))[:: 1 if axis == 0 else -1]
            self.write(f"top, start = tl.program_id({axis}) * BQ, tl.program_id({1 - axis}) * length")
        self.write("""
            positions = top + tl.arange(0, BM) // H
            rows = (start + positions) * H + tl.arange(0, BM) % H if H > 1 else start + positions
            ds = tl.arange(0, D)
            q = tl.load(Q + rows[:, None] * D + ds, mask=(positions < length)[:, None], other=0)
            acc, mass, peak = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM,), tl.float32)
        """)

    def attend(self):
        style = self.pick("all", "causal", "causal", "prefix", "prefix", "diagonal")
        limit = "length"
        if style == "prefix":
            self.write("prefix = tl.minimum(top + BQ, length)")
            limit = "prefix"
        spans = {
            "all": ["0, length"],
            "causal": ["0, top + BQ"],
            "prefix": ["0, prefix"],
            "diagonal": ["0, top", "top, top + BQ"],
        }
        keys = "start + columns"
        if self.maybe():
            self.arguments["Pages"] = torch.randperm(sum(self.lengths), generator=self.generator).int()
            keys = "tl.load(Pages + start + columns, mask=columns < length, other=0)"
        has_bias = self.maybe(0.2)
        if has_bias:
            self.arguments["Bias"] = self.numbers(max(self.lengths), max(self.lengths))
        for span in spans[style]:
            self.write(f"for first in range({span}, BN):")
            self.write(
                f"""
                columns = first + tl.arange(0, BN)
                keys = {keys}
                s = tl.dot(q, tl.load(K + keys * D + ds[:, None], mask=(columns < {limit})[None, :], other=0))
                """,
                1,
            )
            if has_bias:
                inside = "(positions < length)[:, None] & (columns < length)"
                self.write(f"s += tl.load(Bias + positions[:, None] * length + columns, mask={inside}, other=0)", 1)
            if style != "all":
                self.write("s = tl.where(columns <= positions[:, None], s, 0)", 1)
            self.write(
                f"""
                p = tl.clamp(s, -2, 2)
                peak = tl.maximum(peak, tl.max(s, 1))
                mass += tl.sum(p, 1) + 1
                v = tl.load(V + keys[:, None] * D + ds, mask=(columns < {limit})[:, None], other=0)
                acc = tl.dot(p.to(v.dtype), v, acc + peak[:, None])
                """,
                1,
            )
        self.write("""
            tl.store(Out + rows[:, None] * D + ds, acc, mask=(positions < length)[:, None])
            tl.store(Mass + rows, mass, mask=positions < length)
        """)


def random_neighbours(seed, processors):
    """`processors` is the device's number of multiprocessors, since some kernels are fused only in a large grid."""
    return (Attention if seed % 3 == 0 else Matmul)(seed, processors)

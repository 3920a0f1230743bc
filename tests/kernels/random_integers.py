"""Random integer kernels, whose values lie near every limit and serve at once as data, mask, bound and address.

Each statement is tried on the model in wrapping_model.py, and kept if its result is defined.
"""

import functools
import mmap
import random
import textwrap

import numpy as np
import torch
import wrapping_model as model
from snippets import define

PROGRAMS = 2
TABLE = 512  # X points at its middle, so that negative offsets are in bounds too
SLOT = 256  # elements of Out, for one store of one program
SLOTS = 4
LIMITS = [2**7, 2**8, 2**15, 2**16, 2**30, 2**31, 2**31, 2**31, 2**31, 2**32, 2**62, 2**63]
FACTORS = [2, 3, 4, 16, 64, -1, -2, 65536, 2**20, 2**26, 2**30, 2**31 - 1, -(2**31), 1103515245, 16777619]
DTYPES = ["int8", "int16", "int32", "int32", "int32", "int64", "int64", "int64", "uint8", "uint32", "uint64"]


@functools.cache
def large_tensor(device):
    """Of more than 2^31 elements. On a CPU it takes no memory until it is touched."""
    size = 2**31 + 2**20
    if device == "cpu":
        return torch.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), dtype=torch.int8)
    return torch.empty(size, dtype=torch.int8, device=device)


class RandomIntegers:
    """Every fourth kernel is also passed a large tensor, which makes its indices wide. There, int32 arithmetic that
    overflows counts as undefined, since the model does not know an index from data."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.is_large = seed % 4 == 3
        self.numbers = {name: self.number(bits) for name, bits in zip("abcw", (32, 32, 32, 64), strict=True)}
        self.numbers["n"] = rng.choice([2, 3, 7, 16, 20, 48, 64, 100])
        self.table = (
            np.array([self.number(32) for _ in range(16)] * (TABLE // 16), "i4") + np.arange(TABLE, dtype="i4") // 16
        )
        self.expected = np.full((PROGRAMS, SLOTS, SLOT), -7, "i8")
        self.width, self.height = rng.choice([4, 8, 16, 16, 32, 24]), rng.choice([2, 4, 8])
        self.lines, self.count, self.stores = [], 0, 0
        self.scalars, self.rows, self.columns = [*"abcwn", "p"], ["r"], ["i"]
        self.scopes = [
            model.language(program)
            | {name: model.scalar(number, name) for name, number in self.numbers.items()}
            | {"X": model.Pointer(self.table, TABLE // 2)}
            for program in range(PROGRAMS)
        ]
        self.attempt(f"p, i, r = tl.program_id(0), tl.arange(0, {self.width}), tl.arange(0, {self.height})")
        with np.errstate(all="ignore"):
            self.write_body()
        header = f"def kernel(X, Out, Other, {', '.join(self.numbers)}):\n"
        self.text = header + textwrap.indent("\n".join(self.lines), "    ") + "\n"

    def write_body(self):
        rng = self.rng
        for pool, make in [(self.scalars, self.scalar)] * rng.randint(1, 3) + [
            (self.columns, lambda: self.tile(self.columns)),
            (self.rows, lambda: self.tile(self.rows)),
            *[(self.columns, lambda: self.tile(self.columns))] * rng.randint(0, 2),
        ]:
            self.count += 1
            if any(self.attempt(f"v{self.count} = {make()}") for _ in range(10)):
                pool.append(f"v{self.count}")
        forms = [
            self.masked,
            self.indexed,
            self.indexed,
            self.scattered,
            self.folded,
            self.block,
            self.block,
            self.loop,
        ]
        for form in rng.choices(forms, k=rng.randint(1, SLOTS - 1)):
            self.stores += any(self.attempt(form) for _ in range(12))
        self.attempt(f"tl.store(OUT + i, {self.recent(self.columns)})")

    def attempt(self, statement):
        """Runs a statement, or the one that a function writes, and keeps it if it is defined. OUT is a new slot."""
        overflows, slots = model.Tensor.overflows, self.expected[:, self.stores].copy()
        scopes = [scope | {"OUT": model.Pointer(slot, 0)} for scope, slot in zip(self.scopes, slots, strict=True)]
        try:
            text = statement() if callable(statement) else statement
            code = compile(text, "<statement>", "exec")
            for scope in scopes:
                exec(code, scope)
        except model.Undefined:
            return False
        if self.is_large and model.Tensor.overflows != overflows:
            return False
        self.scopes, self.expected[:, self.stores] = scopes, slots
        self.lines.append(text.replace("OUT", f"Out + (p * {SLOTS} + {self.stores}) * {SLOT}"))
        return True

    def launch(self, device):
        """What the back end to which launches now go leaves in Out."""
        table = torch.tensor(self.table, device=device)
        out = torch.full(self.expected.shape, -7, device=device)
        other = large_tensor(str(device)) if self.is_large else table
        define(self.text, "kernel")[(PROGRAMS,)](table[TABLE // 2 :], out, other, *self.numbers.values(), num_warps=1)
        return out.cpu().numpy()

    def mismatch(self, device):
        """Where the launch differs from the model, with the kernel; None if it does not."""
        found = self.launch(device)
        for place in map(tuple, np.argwhere(found != self.expected)[:1].tolist()):
            return f"Out{list(place)} is {found[place]}, not {self.expected[place]}\n{self.text}# {self.numbers}"
        return None

    # Expressions

    def number(self, bits):
        """Never 1, which Triton makes a constant."""
        rng = self.rng
        while True:
            near = rng.choice([0, 0, rng.choice(LIMITS), rng.choice(LIMITS), 2 ** (bits - 1)]) * rng.choice([1, 1, -1])
            number = near + rng.choice([rng.randint(-5, 5), rng.randint(-40, 40), 16 * rng.randint(-4, 4), -1])
            if number != 1 and model.fits(number, f"int{bits}"):
                return number

    def recent(self, pool):
        return self.rng.choice(pool[-2:] if self.rng.random() < 0.7 else pool)

    def operand(self):
        return self.rng.choice([self.recent(self.scalars), self.rng.choice(self.scalars), f"({self.number(32)})"])

    def value_of(self, expression):
        """In the last program."""
        return eval(expression, dict(self.scopes[-1]))

    def scalar(self):
        rng, x = self.rng, self.rng.choice(self.scalars)
        return rng.choice(
            [
                f"tl.load(X + {rng.randrange(16)})",
                f"tl.load(X + p + {rng.randrange(16)}).to(tl.{rng.choice(['int32', 'int64'])})",
                f"p * {self.width} + {self.operand()}",
                f"{x} * {rng.choice([self.width, 64, *FACTORS])}",
                f"{x} {rng.choice('+-*')} {self.operand()}",
                self.scrambled(x),
            ]
        )

    def scrambled(self, x):
        rng, y = self.rng, self.rng.choice(self.scalars)
        return rng.choice(
            [
                f"{x}.to(tl.{rng.choice(DTYPES)})",
                f"({x}.to(tl.int64) + {self.operand()}).to(tl.{rng.choice(DTYPES)})",
                f"{x} {rng.choice(['//', '%'])} {rng.choice([y, 'n', 4, 16, 64])}",
                f"{x} {rng.choice(['<<', '>>'])} {rng.choice([1, 2, 4, 7])}",
                f"{x} {rng.choice('&|^')} {self.operand()}",
                f"tl.{rng.choice(['minimum', 'maximum'])}({x}, {y})",
                f"tl.where({x} < {self.operand()}, {x}, {y})",
            ]
        )

    def tile(self, pool):
        rng, x = self.rng, self.recent(pool)
        return rng.choice(
            [
                *[f"{x} + {self.operand()}"] * 3,
                f"{self.operand()} - {x}",
                f"({x} + {self.operand()}).to(tl.{rng.choice(DTYPES)})",
                f"{x} * {self.factor()} + {self.operand()}",
                f"{x} + {rng.choice(pool)}",
                f"tl.load(X + {pool[0]}) + {x}",
                self.scrambled(x),
                self.scrambled(f"({x} + {self.operand()})"),
            ]
        )

    def factor(self):
        return self.rng.choice([f"({self.rng.choice(FACTORS)})", self.rng.choice(self.scalars), "n", "2"])

    def element_of(self, tile):
        return self.rng.choice(self.value_of(tile).array.ravel().tolist())

    def comparison(self, tile):
        bound = self.rng.choice([self.operand(), self.operand(), self.element_of(tile)])
        return f"({tile} {self.rng.choice(['<', '<', '<=', '>', '>='])} {bound})"

    def condition(self, tile, pool):
        rng = self.rng
        return rng.choice(
            [
                *[self.comparison(tile)] * 3,
                f"{self.comparison(tile)} & {self.comparison(rng.choice(pool))}",
                f"({tile} >= 0) & ({tile} < n)",
                f"({tile} {rng.choice(['<', '>='])} {rng.choice(pool)})",
                f"{self.comparison(tile)} & ({pool[0]} % {rng.choice([2, 4])} == {rng.choice([0, 1])})",
                f"({tile} + {self.operand()} >= {tile})",
            ]
        )

    def aimed(self, offsets, mask, target):
        """`offsets`, plus what brings a live lane to `target`, if need be by wrapping."""
        values, live = np.broadcast_arrays(self.value_of(offsets).array, self.value_of(mask).array)
        half = 2 ** (8 * values.itemsize - 1)
        shift = target - (self.rng.choice(values[live].tolist()) if live.any() else 0)
        if abs(shift) < 100 and self.rng.random() < 0.7:
            return f"({offsets})"
        return f"({offsets} + {shift % (2 * half) if values.dtype.kind == 'u' else (shift + half) % (2 * half) - half})"

    def offsets(self, tile):
        scalar = self.recent(self.scalars)
        forms = [
            tile,
            tile,
            f"{tile} * {self.factor()}",
            f"{tile} - {scalar}",
            f"{tile}.to(tl.int64) * {self.factor()}",
        ]
        return self.rng.choice(forms)

    # Statements

    def masked(self):
        """One variable as a mask, as a choice and as data."""
        tile = self.recent(self.columns)
        return (
            f"m = {self.condition(tile, self.columns)}\n"
            f"tl.store(OUT + i, tl.load(X + i, mask=m, other=3))\n"
            f"tl.store(OUT + 64 + i, tl.where(m, {tile}, i))\n"
            f"tl.store(OUT + 128 + i, {tile}, mask=m)"
        )

    def indexed(self):
        tile = self.recent(self.columns)
        mask = self.condition(tile, self.columns)
        offsets = self.aimed(
            self.offsets(self.rng.choice([tile, tile, *self.columns])), mask, self.rng.randint(-40, 40)
        )
        return f"tl.store(OUT + i, tl.load(X + {offsets}, mask={mask}, other=3))"

    def scattered(self):
        tile = self.recent(self.columns)
        mask = self.condition(tile, self.columns)
        return f"tl.store(OUT + {self.aimed(self.offsets(tile), mask, SLOT // 2)}, {tile}, mask={mask})"

    def folded(self):
        """The edge idioms, whose folded lanes may or may not be stored."""
        rng = self.rng
        start = rng.choice([self.operand(), f"p * {self.width}", f"{rng.choice(self.scalars)} * {self.width}", "-3"])
        limit = rng.choice(["n", "n", self.recent(self.scalars)])
        fold = rng.choice(
            [f"j % {limit}", f"j % {limit}", f"tl.minimum(j, {limit} - 1)", f"tl.where(j < {limit}, j, i)"]
        )
        mask = rng.choice([f"j < {limit}", f"j < {limit}", f"(j >= 0) & (j < {limit})", f"j <= {limit}"])
        return (
            f"j = {start} + {rng.choice(['i', 'i', 'i.to(tl.int64)'])}\n"
            f"tl.store(OUT + {rng.choice('ij')}, tl.load(X + {fold}), mask={mask})"
        )

    def block(self):
        rng, row, column = self.rng, self.recent(self.rows), self.recent(self.columns)
        by_row, by_column = (
            f"({self.condition(row, self.rows)})[:, None]",
            f"({self.condition(column, self.columns)})[None, :]",
        )
        mask = rng.choice([by_row, by_column, f"{by_row} & {by_column}", f"({row}[:, None] <= {column}[None, :])"])
        down, across = f"{rng.choice([row, 'r'])}[:, None] * {self.factor()}", f"{rng.choice([column, 'i'])}[None, :]"
        offsets = rng.choice(
            [self.aimed(f"{down} + {across}", mask, 0), f"{self.aimed(down, mask, 0)} + {self.aimed(across, mask, 0)}"]
        )
        return f"tl.store(OUT + r[:, None] * 32 + i[None, :], tl.load(X + {offsets}, mask={mask}, other=3))"

    def loop(self):
        rng, low = self.rng, self.recent(self.scalars)
        high = rng.choice([self.operand(), f"{low} + {rng.choice(['n', 3, 40, -40])}"])
        step = rng.choice([1, 1, 2, -1, -16, self.width, self.width, 2**30, rng.choice(self.scalars)])
        offsets = rng.choice(["X + i", "at", "X + j", "X + (k + i)", f"X + (k - {low}) + i"])
        mask = rng.choice([f"k + i < {high}", f"i < {high} - k", f"j < {self.operand()}", "(j >= 0) & (j < n)"])
        return "\n".join(
            [
                f"j, at, steps = {self.recent(self.columns)} + i * 0, X + i, 0",
                f"total = tl.zeros(({self.width},), tl.int64)",
                f"for k in range({low}, {high}, {step}):",
                f"    total = total * 3 + tl.load({offsets}, mask={mask}, other=3) + k",
                f"    j += {rng.choice([self.width, 2**30, 'n', 'a'])}",
                f"    at += {rng.choice([self.width, 2, 'n'])}",
                *rng.choice([[], ["    steps += 1", "    if steps == 4:", "        break"]]),
                "tl.store(OUT + i, total)",
                "tl.store(OUT + 64 + i, j)",
            ]
        )

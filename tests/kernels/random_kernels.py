"""Seeded random kernels in the language, with their tensors, on which every back end must agree with the evaluator.

A kernel works on up to three axes, m, n and k. Each is either cut up by the grid or free to be looped over. No
difference has an excuse: programs write only what they own, a multiplication that rounds is never fused, and floats
are summed only where they are small whole numbers.
"""

import contextlib
import itertools
import math
import random
from dataclasses import dataclass, field, replace

from random_tensors import EXACT, FLOATS, INTEGERS, STORED_ONLY, Tensor

LARGEST_TILE = 8192
PRODUCTS = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "float64": "float64", "int8": "int32"}


@dataclass(frozen=True)
class Value:
    text: str
    axes: str
    dtype: str
    bound: float = math.inf  # finite only for whole numbers


@dataclass
class Loop:
    """Where a pointer that steps along `axis` is made, and where it is moved on."""

    axis: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def spread(text, axes, over):
    """Indexes a tile whose axes are some of `over`, in their order, so that it broadcasts."""
    return text if axes in ("", over) else f"({text})[{', '.join(':' if a in axes else 'None' for a in over)}]"


class RandomKernel:
    """`text` defines `kernel`, which takes `tensors` and then `numbers`, over `grid`, with `options`."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.names = (f"v{number}" for number in itertools.count())
        sizes = rng.choice(
            [[1, 2, 3, 4, 5, 8, 16], [4, 8, 12, 16, 32, 32, 64], [16, 32, 64, 64], [1, 4, 100, 128, 512]]
        )
        self.tile = {axis: rng.choice(sizes) for axis in "mnk"}
        self.size = {
            axis: rng.choice([tile, 2 * tile, rng.randint(1, 3 * tile), -(-rng.randint(1, 2 * tile) // 16) * 16])
            for axis, tile in self.tile.items()
        }
        self.cut = rng.choice(["", "m", "m", "m", "mn", "b", "mb", "nm"])  # b is a batch, which no tile has
        self.grid = [2 if axis == "b" else -(-self.size[axis] // self.tile[axis]) for axis in self.cut] or [1]
        self.dtypes = rng.sample([*INTEGERS, *FLOATS, "int32", "float32", "float32", "float16"], rng.randint(1, 3))
        self.numbers = {axis.upper(): size for axis, size in self.size.items()}
        self.options = {"num_warps": rng.choice([1, 2, 4, 4, 8]), "num_stages": rng.randint(1, 4)}
        self.tensors, self.known, self.lines, self.loop, self.place = [], [], [], None, {}

        for axis in "mnk":
            self.enter(axis, f"{self.program(axis)} * {self.tile[axis]}" if axis in self.cut else "0")
        for _ in range(rng.choice([1, 1, 2, 3])):
            self.statement(rng.choice([2, 3, 3]))
        parameters = ", ".join([*(tensor.name for tensor in self.tensors), *self.numbers])
        self.text = f"def kernel({parameters}):\n" + "".join(f"    {line}\n" for line in self.lines)

    # ---- Small choices

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def fits(self, axes):
        return len(set(axes)) == len(axes) and math.prod(self.tile[axis] for axis in axes) <= LARGEST_TILE

    def some_axes(self):
        axes = "".join(self.random.sample("mnk", self.pick(0, 1, 1, 2, 2, 2, 2, 3)))
        return axes if self.fits(axes) else self.some_axes()

    def part_of(self, axes):
        return "".join(axis for axis in axes if self.chance(0.6))

    def shape(self, axes):
        return [self.tile[axis] for axis in axes]

    def program(self, axis):
        return f"tl.program_id({self.cut.index(axis)})"

    def name(self, text):
        self.lines.append(f"{(name := next(self.names))} = {text}")
        return name

    def define(self, text, axes, dtype, bound=math.inf):
        is_exact = bound <= EXACT[dtype] and not dtype.startswith("u")
        self.known.append(Value(self.name(text), axes, dtype, bound if is_exact else math.inf))
        return self.known[-1]

    def enter(self, axis, start):
        self.place[axis] = (start, self.name(f"{start} + tl.arange(0, {self.tile[axis]})"))

    @contextlib.contextmanager
    def block(self, heading, loop=None):
        outer = (self.lines, list(self.known), dict(self.place), self.loop)
        self.lines, self.loop = [], loop
        yield
        body = [*self.lines, *(loop.after if loop else [])]
        self.lines, self.known, self.place, self.loop = outer
        self.lines += [*(loop.before if loop else []), heading, *("    " + line for line in body)]

    # ---- Memory

    def tensor(self, axes, dtype, role):
        """One that is only "read", or is "owned" by the programs piece by piece, or that they all "update"."""
        fitting = [t for t in self.tensors if (sorted(t.axes), t.dtype) == (sorted(axes), dtype)]
        fitting = [t for t in fitting if t.role == role != "update" or (role, t.role) == ("read", "owned")]
        name = f"T{len(self.tensors)}"
        if fitting and self.chance(0.7):
            old = self.pick(*fitting)
            if self.chance(0.6):
                return old
            self.tensors.append(old.alias(name, self.random))
            return self.tensors[-1]
        owners = [a for a in self.cut if a not in axes and (role == "owned" or (role == "read" and self.chance(0.4)))]
        sizes = {a: self.grid[self.cut.index(a)] for a in owners} | {a: self.size[a] for a in axes}
        free = [axis for axis in axes if axis not in self.cut]
        self.tensors.append(Tensor.lay_out(name, dtype, role, axes, sizes, free, self.random))
        tensor = self.tensors[-1]
        for axis, stride in tensor.strides.items():
            tensor.spelt[axis] = str(stride) if self.chance(0.3) else f"{name}_{axis}"
            if not tensor.spelt[axis].isdigit():
                self.numbers[tensor.spelt[axis]] = stride
        return tensor

    def index(self, tensor, axis, may_repeat):
        """Where to go along one axis, and the conditions that keep that within the tensor."""
        (start, i), size, tile = self.place[axis], axis.upper(), self.tile[axis]
        within = [f"({start} + {tile - 1} - tl.arange(0, {tile}))", f"({start} + (tl.arange(0, {tile}) + 1) % {tile})"]
        anywhere = [f"({size} - 1 - {i})", f"({i} - {self.pick(1, 3, 16)})", f"({i} + 1)", f"({i} * 2)"]
        may_roam = tensor.role != "owned" or axis not in self.cut
        if may_roam and may_repeat and self.chance(0.15):
            if self.chance(0.3):
                found = self.value(axis, "int32", 0).text
                return f"(({found} & 1023) % {size})", []
            return self.pick(f"({i} % {size})", f"tl.where({i} < {size}, {i}, 0)", f"min({i} // 2, {size} - 1)"), []
        if self.chance(0.15):
            moved = self.pick(*within, *anywhere * may_roam)
            return moved, [f"{moved} >= 0", f"{moved} < {size}"]
        test = self.pick(f"{i} < {size}", f"{i} <= {size} - 1", f"tl.arange(0, {tile}) < {size} - ({start})")
        return self.pick(i, i, i, f"{i}.to(tl.int64)"), [test]

    def base(self, tensor):
        owners = [axis for axis in tensor.strides if axis not in tensor.axes]
        return " + ".join([tensor.name, *(f"{self.program(axis)} * {tensor.spelt[axis]}" for axis in owners)])

    def address(self, tensor, axes, may_repeat):
        """The pointers, and the mask."""
        terms, tests, stepping = [self.base(tensor)], [], None
        for axis in axes:
            index, conditions = self.index(tensor, axis, may_repeat)
            if self.loop and axis == self.loop.axis and index == self.place[axis][1]:
                stepping = len(terms)
            terms.append(f"{spread(index, axis, axes)} * {tensor.spelt[axis]}")
            tests += [spread(condition, axis, axes) for condition in conditions]
        pointers = " + ".join(terms)
        if stepping and "&" not in pointers and self.chance(0.6):
            axis, name = self.loop.axis, next(self.names)
            first = pointers.replace(self.place[axis][1], f"tl.arange(0, {self.tile[axis]})")
            self.loop.before.append(f"{name} = {first}")
            self.loop.after.append(f"{name} += {self.tile[axis]} * {tensor.spelt[axis]}")
            pointers = name
        if len(axes) > 1 and self.chance(0.1):
            tests.append(" >= ".join(spread(self.place[axis][1], axis, axes) for axis in self.random.sample(axes, 2)))
        if self.chance(0.1):
            part = self.part_of(axes)
            tests.append(spread(self.condition(part, 0), part, axes))
        return pointers, " & ".join(f"({test})" for test in tests) or "None"

    def window(self, tensor, axes):
        """A block pointer."""
        columns = [[a.upper() for a in axes], [tensor.spelt[a] for a in axes], [self.place[a][0] for a in axes]]
        lists = ", ".join(f"[{', '.join(column)}]" for column in columns)
        return f"tl.make_block_ptr({self.base(tensor)}, {lists}, {self.shape(axes)})"

    def load(self, axes, dtype):
        stored = dtype if self.chance(0.8) else self.pick(*self.dtypes, *STORED_ONLY)
        tensor = self.tensor(axes, stored, "read")
        if axes and self.chance(0.12):
            text = f"tl.load({self.window(tensor, axes)}, boundary_check={list(range(len(axes)))})"
        else:
            pointers, mask = self.address(tensor, axes, may_repeat=True)
            text = f"tl.load({pointers}, {mask}{self.pick('', ', 0', ', 2') if mask != 'None' else ''})"
        return self.define(text if stored == dtype else f"{text}.to(tl.{dtype})", axes, dtype, tensor.bound)

    def write(self, value):
        axes, dtype = value.axes, value.dtype
        if dtype in ("int32", "int64", "uint32") and self.chance(0.25):
            role = self.pick("owned", "update")
            pointers, mask = self.address(self.tensor(axes, dtype, role), axes, may_repeat=role == "update")
            text = f"tl.atomic_{self.pick('add', 'add', 'max', 'xor')}({pointers}, {value.text}, {mask})"
            self.define(text, axes, dtype) if role == "owned" else self.lines.append(text)
            return
        tensor = self.tensor(axes, dtype if self.chance(0.8) else self.pick(*self.dtypes, *STORED_ONLY), "owned")
        if axes and self.chance(0.12):
            cast = f"{value.text}.to(tl.{tensor.dtype})"
            self.lines.append(f"tl.store({self.window(tensor, axes)}, {cast}, boundary_check={list(range(len(axes)))})")
        else:
            pointers, mask = self.address(tensor, axes, may_repeat=False)
            self.lines.append(f"tl.store({pointers}, {value.text}, {mask})")

    # ---- Values

    def value(self, axes, dtype, depth):
        fitting = [value for value in self.known if (value.axes, value.dtype) == (axes, dtype)]
        if fitting and self.chance(0.5 if depth == 0 else 0.15):
            return self.pick(*fitting)
        if depth == 0:
            return self.leaf(axes, dtype)
        makers = [self.arithmetic] * 4 + [self.reduction, self.product, self.carried] * 2
        makers += [self.selection, self.cast, self.rearrangement, self.scan, self.branch]
        made = None
        while made is None:
            made = self.pick(*makers)(axes, dtype, depth - 1)
        if self.chance(0.08):
            self.write(made)
        return made

    def leaf(self, axes, dtype):
        if self.chance(0.85):
            return self.load(axes, dtype)
        if axes and self.chance(0.6):
            axis = self.pick(*axes)
            index = f"tl.broadcast_to({spread(self.place[axis][1], axis, axes)}, {self.shape(axes)})"
            return self.define(f"{index}.to(tl.{dtype})", axes, dtype)
        number = self.pick(0, 1, 3)
        return self.define(f"tl.full({self.shape(axes)}, {number}, tl.{dtype})", axes, dtype, number)

    def small(self, axes, dtype, depth):
        """Whole numbers, a long sum of whose products is exact in any order."""
        value = self.value(axes, dtype, depth)
        if value.bound <= 16 or dtype in INTEGERS:
            return value
        return self.define(f"(({value.text}.to(tl.int32) & 7) - 3).to(tl.{dtype})", axes, dtype, 4)

    def operand(self, axes, dtype, depth):
        """A value that broadcasts to `axes`."""
        value = self.value(self.part_of(axes) if self.chance(0.4) else axes, dtype, depth)
        return replace(value, text=spread(value.text, value.axes, axes))

    def condition(self, axes, depth):
        dtype = self.pick(*self.dtypes)
        other = self.operand(axes, dtype, 0).text if self.chance(0.5) else "1"
        return f"({self.value(axes, dtype, depth).text} {self.pick('<', '>=', '!=', '<=')} {other})"

    def arithmetic(self, axes, dtype, depth):
        a, b = self.value(axes, dtype, depth), self.operand(axes, dtype, self.pick(0, depth))
        x, y, most = a.text, b.text, max(a.bound, b.bound)
        product = math.inf if most == math.inf else a.bound * b.bound
        forms = {f"{x} + {y}": a.bound + b.bound, f"{x} - {y}": a.bound + b.bound, f"{x} * {y}": product}
        forms |= {f"tl.maximum({x}, {y})": most, f"tl.minimum({x}, {y})": most, f"tl.abs({x}) + {y}": 2 * most}
        if dtype in INTEGERS:
            divisor = self.pick(f"(({y} & 15) + 1)", "3", "8")
            others = [f"{x} ^ {y}", f"{x} & ~{y}", f"{x} << ({y} & 7)", f"{x} >> ({y} & 7)", f"{x} * 3 | 1"]
            others += [f"{x} // {divisor}", f"{x} % {divisor}"]
        else:
            quotient = f"tl.div_rn({x}.to(tl.float32), tl.abs({y}.to(tl.float32)) + 1)"
            others = [f"-{x} * 0.375", f"tl.floor({x})", quotient, f"tl.sqrt_rn({x}.to(tl.float32))"]
        text = self.pick(*forms, *forms, *others)
        result = self.define(f"({text}).to(tl.{dtype})", axes, dtype, forms.get(text, math.inf))
        if dtype in FLOATS and result.bound == math.inf:
            self.options["enable_fp_fusion"] = False
        return result

    def selection(self, axes, dtype, depth):
        part = self.part_of(axes)
        a, b = self.value(axes, dtype, depth), self.operand(axes, dtype, 0)
        text = f"tl.where({spread(self.condition(part, depth), part, axes)}, {a.text}, {b.text})"
        return self.define(text, axes, dtype, max(a.bound, b.bound))

    def cast(self, axes, dtype, depth):
        if self.chance(0.2):
            return self.define(f"{self.condition(axes, depth)}.to(tl.{dtype})", axes, dtype, 1)
        value = self.value(axes, self.pick(*self.dtypes), depth)
        return self.define(f"{value.text}.to(tl.{dtype})", axes, dtype, value.bound)

    def rearrangement(self, axes, dtype, depth):
        if not axes:
            return None
        order = "".join(self.random.sample(axes, len(axes)))
        axis, value = self.random.randrange(len(axes)), self.value(order, dtype, depth)
        x = f"tl.permute({value.text}, {[order.index(each) for each in axes]})"
        text = self.pick(
            x, x, x, f"tl.reshape({value.text}, {self.shape(axes)})", f"tl.flip({x}, {axis})", "join", "at"
        )
        if text == "join":
            text = f"tl.split(tl.flip(tl.join({x}, tl.zeros_like({x}))))[1]"
        if text == "at":
            text = f"tl.gather({x}, ({self.value(axes, 'int32', 0).text} & 1023) % {self.tile[axes[axis]]}, {axis})"
        return self.define(text, axes, dtype, value.bound)

    def reduction(self, axes, dtype, depth):
        place, extra = self.random.randint(0, len(axes)), self.pick(*"mnk")
        wider = axes[:place] + extra + axes[place:]
        if not self.fits(wider):
            return None
        kind = self.pick("sum", "sum", "sum", "max", "min", "argmax")
        value = (self.small if kind in ("sum", "argmax") else self.value)(wider, dtype, depth)
        bound = {"sum": value.bound * self.tile[extra], "argmax": self.tile[extra]}.get(kind, value.bound)
        return self.define(f"tl.{kind}({value.text}, {place}).to(tl.{dtype})", axes, dtype, bound)

    def scan(self, axes, dtype, depth):
        if not axes:
            return None
        place, value = self.random.randrange(len(axes)), self.small(axes, dtype, depth)
        length = self.tile[axes[place]]
        kind = "sort" if length <= 16 and self.chance(0.2) else "cumsum"
        text = f"tl.{kind}({value.text}, {place}, {self.chance(0.3)}).to(tl.{dtype})"
        return self.define(text, axes, dtype, value.bound * length)

    def product(self, axes, dtype, depth):
        if len(axes) != 2:
            return None
        (inner,) = set("mnk") - set(axes)
        if not self.fits(axes[0] + inner) or not self.fits(inner + axes[1]):
            return None
        factor = dtype if dtype in PRODUCTS and self.chance(0.5) else self.pick(*PRODUCTS, "float16", "float16")
        a, b = (self.small(side, factor, self.pick(0, depth)) for side in (axes[0] + inner, inner + axes[1]))
        start = self.small(axes, PRODUCTS[factor], 0).text if self.chance(0.3) else None
        bound = math.inf if factor == "int8" else a.bound * b.bound * self.tile[inner] + 16
        text = f"tl.dot({a.text}, {b.text}, {start}, out_dtype=tl.{PRODUCTS[factor]}).to(tl.{dtype})"
        return self.define(text, axes, dtype, bound)

    # ---- Control

    def branch(self, axes, dtype, depth):
        name, bound = next(self.names), 0
        test = self.condition("", 0) if self.chance(0.6) else "tl.program_id(0) % 2 == 0"
        for heading in (f"if {test}:", "else:"):
            with self.block(heading):
                value = self.value(axes, dtype, self.pick(0, depth))
                self.lines.append(f"{name} = {value.text}")
                bound = max(bound, value.bound)
        return self.define(name, axes, dtype, bound)

    @contextlib.contextmanager
    def repetition(self):
        free = [axis for axis in "mnk" if self.place[axis][0] == "0"]
        axis, start = self.pick(*free) if free else "", next(self.names)
        form = self.pick("for", "for", "for", "while", "back", "short", "count") if free else "count"
        size, step, loop = axis.upper(), self.tile.get(axis), Loop(axis) if form in ("for", "while", "short") else None
        heading = {
            "for": f"for {start} in range(0, {size}, {step}):",
            "while": f"while {start} < {size}:",
            "back": f"for {start} in range((tl.cdiv({size}, {step}) - 1) * {step}, -1, -{step}):",
            "short": f"for {start} in range(0, min({size}, tl.program_id(0) * {step}), {step}):",
            "count": f"for {start} in {self.pick('range(M % 4)', 'tl.static_range(2)')}:",
        }[form]
        if form == "while":
            loop.before.append(f"{start} = 0")
            loop.after.append(f"{start} += {step}")
        with self.block(heading, loop):
            if form != "count":
                self.enter(axis, start)
            if self.chance(0.1):
                test = self.condition("", 0)
                with self.block(f"if {test}:"):
                    self.lines.append("break" if loop else "continue")
            yield

    def carried(self, axes, dtype, depth):
        first = self.value(axes, dtype, 0) if self.chance(0.3) else None
        name = self.name(first.text if first else f"tl.zeros({self.shape(axes)}, tl.{dtype})")
        with self.repetition():
            if self.chance(0.3):
                self.known.append(Value(self.name(name), axes, dtype))
            term = (self.chance(0.5) and self.product(axes, dtype, depth)) or self.value(axes, dtype, depth)
            step = self.pick(*[f"{name} + {term.text}"] * 3, f"tl.maximum({name}, {term.text})", term.text)
            self.lines.append(f"{name} = ({step}).to(tl.{dtype})")
        bound = (first.bound if first else 0) + term.bound * 16
        result = self.define(name, axes, dtype, bound)
        if dtype in FLOATS and result.bound == math.inf:
            self.options["enable_fp_fusion"] = False
        return result

    def statement(self, depth):
        if self.chance(0.04):
            with self.block("if tl.program_id(0) == 1:"):
                self.lines.append("return")
        with self.repetition() if self.chance(0.3) else contextlib.nullcontext():
            self.write(self.value(self.some_axes(), self.pick(*self.dtypes), depth))

"""Triton's integers, modelled in NumPy. Python runs a kernel's own text against this, with no part of Despina."""

import builtins
import itertools
import operator
import types

import numpy as np

NEAR_LIMIT = 2**31 - 2**24


class Undefined(Exception):
    """The kernel is refused, strays, or does something else that has no one right result."""


def fits(number, dtype):
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def promote(a, b):
    if a.kind == b.kind:
        return max(a, b, key=lambda dtype: dtype.itemsize)
    unsigned, signed = (a, b) if a.kind == "u" else (b, a)
    return unsigned if unsigned.itemsize >= signed.itemsize else signed


def tensor(value):
    if isinstance(value, Tensor):
        return value
    return Tensor(np.array(value, next(dtype for dtype in ("i4", "u4", "i8", "u8") if fits(value, dtype))))


def truncated(a, b):
    """C's quotient and remainder."""
    if (b == 0).any() or (a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any()):
        raise Undefined
    rest = np.fmod(a, b)
    return (a - rest) // b, rest


def combine(function, left, right, *, may_overflow=False, divides=False):
    """A literal takes the type of the tensor that it meets."""
    given = next(each for each in (left, right) if isinstance(each, Tensor))
    if not all(isinstance(each, Tensor) or fits(each, given.dtype) for each in (left, right)):
        raise Undefined
    left, right = (each if isinstance(each, Tensor) else Tensor(np.array(each, given.dtype)) for each in (left, right))
    if divides and left.dtype.kind != right.dtype.kind:
        raise Undefined
    dtype = promote(left.dtype, right.dtype)
    a, b = left.array.astype(dtype), right.array.astype(dtype)
    result = np.asarray(function(a, b))
    if may_overflow and dtype == "i4" and (function(a.astype("i8"), b.astype("i8")) != result).any():
        Tensor.overflows += 1
    return Tensor(result, left.inputs | right.inputs, left.wrapped_ramps | right.wrapped_ramps)


def arithmetic(function, **traits):
    return (
        lambda self, other: NotImplemented if isinstance(other, Pointer) else combine(function, self, other, **traits),
        lambda self, other: combine(function, other, self, **traits),
    )


def comparison(function):
    def compare(self, other):
        result = combine(function, self, tensor(other))
        for side in (self, tensor(other)):
            if side.is_wrapped_ramp():
                result.wrapped_ramps |= side.inputs
        return result

    return compare


class Tensor:
    """`inputs` are the scalars that it was computed from. A mask's `wrapped_ramps` are those of the ramps in it that
    wrap in mid-tile."""

    overflows = 0  # of int32 arithmetic, so far

    def __init__(self, array, inputs=frozenset(), wrapped_ramps=frozenset()):
        self.array, self.dtype, self.inputs, self.wrapped_ramps = array, array.dtype, inputs, wrapped_ramps

    __add__, __radd__ = arithmetic(operator.add, may_overflow=True)
    __sub__, __rsub__ = arithmetic(operator.sub, may_overflow=True)
    __mul__, __rmul__ = arithmetic(operator.mul, may_overflow=True)
    __lshift__, _ = arithmetic(operator.lshift, may_overflow=True)
    __rshift__, _ = arithmetic(operator.rshift)
    __floordiv__, _ = arithmetic(lambda a, b: truncated(a, b)[0], divides=True)
    __mod__, _ = arithmetic(lambda a, b: truncated(a, b)[1], divides=True)
    __and__, _ = arithmetic(operator.and_)
    __or__, _ = arithmetic(operator.or_)
    __xor__, _ = arithmetic(operator.xor)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )

    def __bool__(self):
        return bool(self.array)

    def __getitem__(self, index):
        return Tensor(self.array[index], self.inputs, self.wrapped_ramps)

    def to(self, dtype):
        return Tensor(self.array.astype(dtype), self.inputs)

    def is_wrapped_ramp(self):
        row = self.array.ravel().tolist()
        steps = [b - a for a, b in itertools.pairwise(row)]
        return any(abs(step) >= 2**31 for step in steps) and all((step + 2**20) % 2**32 <= 2**21 for step in steps)


def scalar(number, name):
    """A kernel's argument."""
    is_extreme = abs(number) >= (NEAR_LIMIT if fits(number, "i4") else 2**60)
    return Tensor(np.array(number, "i4" if fits(number, "i4") else "i8"), frozenset([(name, is_extreme)]))


class Pointer:
    """Reaches `memory`, and nothing beyond."""

    def __init__(self, memory, offsets):
        self.memory, self.offsets = memory, tensor(offsets).to("i8")

    def __add__(self, offsets):
        return Pointer(self.memory, self.offsets + tensor(offsets).to("i8"))

    def locate(self, mask, *others):
        mask = Tensor(np.array(True)) if mask is None else mask
        offsets, live, *others = np.broadcast_arrays(self.offsets.array, mask.array, *others)
        if ((offsets[live] < 0) | (offsets[live] >= len(self.memory))).any():
            raise Undefined
        # An index that wraps in mid-tile and yet passes its own mask is out of bounds, wherever a stride then takes it;
        # but not if it comes from an argument near a limit. See docs/language.md.
        inputs = self.offsets.inputs
        if mask.wrapped_ramps & inputs and not any(is_extreme for _, is_extreme in inputs):
            raise Undefined
        return offsets, live, *others


def load(pointer, mask=None, other=0):
    offsets, live = pointer.locate(mask)
    values = np.where(live, pointer.memory[np.where(live, offsets, 0)], pointer.memory.dtype.type(other))
    return Tensor(values, frozenset([(object(), False)]))


def store(pointer, value, mask=None):
    offsets, live, values = pointer.locate(mask, tensor(value).array)
    if len(set(offsets[live].tolist())) != live.sum():
        raise Undefined
    pointer.memory[offsets[live]] = values[live].astype(pointer.memory.dtype)


def counted(*bounds):
    """`range`, of which a kernel may take only a few steps."""
    bounds = [tensor(bound) for bound in bounds]
    dtype = max((bound.dtype for bound in bounds), key=lambda dtype: dtype.itemsize)
    if any(bound.dtype not in ("i4", "i8") for bound in bounds) or bounds[2].array == 0:
        raise Undefined
    inputs = frozenset([(object(), False)]) | bounds[0].inputs | bounds[2].inputs
    for steps, number in enumerate(builtins.range(*(int(bound.array) for bound in bounds))):
        if steps == 6:
            raise Undefined
        yield Tensor(np.array(number, dtype), inputs)


def where(condition, a, b):
    return combine(lambda a, b: np.where(condition.array, a, b), a, b)


def language(program):
    """The names that a kernel sees, in one program of the grid."""
    tl = types.SimpleNamespace(
        arange=lambda start, end: Tensor(np.arange(start, end, dtype="i4")),
        program_id=lambda axis: scalar(program, "program"),
        minimum=lambda a, b: combine(np.minimum, a, b),
        maximum=lambda a, b: combine(np.maximum, a, b),
        zeros=lambda shape, dtype: Tensor(np.zeros(shape, dtype)),
        where=where,
        load=load,
        store=store,
        **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    )
    return {"tl": tl, "range": counted}

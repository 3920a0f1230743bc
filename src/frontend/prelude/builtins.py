"""Python's builtins. Under Python, the others work too, on compile-time values."""

import despina.language as tl


def len(value):
    """The number of items in a tuple, or the size of a tile's first axis."""


def isinstance(value, types):
    """Whether a value is of a class, or of one in a tuple of them. `tl.tensor` and `tl.constexpr` count as classes."""


def hasattr(value, name):
    """Whether a value has an attribute."""


def getattr(value, name, *default):
    """An attribute by its name."""


def int(value=0):
    """Converts to an integer, at run time to int32."""


def float(value=0.0):
    """Converts to a float, at run time to float32."""


def bool(value=False):
    """The truth of a value; of a tile, element by element."""
    return not (not value)


def str(value=""):
    """The text of a compile-time value."""


def tuple(items=()):
    """The items as a tuple."""


def list(items=()):
    """The items as a tuple: a kernel's lists cannot change."""


def slice(start, stop, step=None):
    """A slice, as `start:stop:step` makes."""


def range(arg1, arg2=None, step=None):
    """In a `for` statement, a run-time loop. Elsewhere its bounds must be known at compile time."""


def zip(*sequences, strict=False):
    """Tuples of the items at each position."""
    columns = [tuple(sequence) for sequence in sequences]
    lengths = [len(column) for column in columns]
    if strict and min(lengths) != max(lengths):
        raise ValueError(f"zip is given sequences of different lengths, {lengths}")
    return [[column[i] for column in columns] for i in range(min(lengths))]


def enumerate(items, start=0):
    """Pairs of a position and an item."""
    items = tuple(items)
    return zip(range(start, start + len(items)), items, strict=True)


def reversed(items):
    """The items, last first."""
    return tuple(items)[::-1]


def _extreme(values, of_tensors, prefers, propagate_nan):
    items = values if len(values) > 1 else tuple(values[0])
    best = items[0]
    for item in items[1:]:
        if isinstance(best, tl.tensor) or isinstance(item, tl.tensor):
            best = of_tensors(best, item, propagate_nan)
        elif prefers(item, best):
            best = item
    return best


def min(*values, propagate_nan=tl.PropagateNan.NONE):
    """The least value; with tensors, as `tl.minimum`."""
    return _extreme(values, tl.minimum, lambda a, b: a < b, propagate_nan)


def max(*values, propagate_nan=tl.PropagateNan.NONE):
    """The greatest value; with tensors, as `tl.maximum`."""
    return _extreme(values, tl.maximum, lambda a, b: a > b, propagate_nan)


def abs(value):
    """The absolute value."""
    if isinstance(value, tl.tensor):
        return tl.abs(value)
    return 0 - value if value <= 0 else +value


def sum(items, start=0):
    """Adds up the items of a tuple. For the elements of a tile, use `tl.sum`."""
    for item in tuple(items):
        start = start + item
    return start


def all(items):
    """Whether every item of a tuple is true."""
    result = True
    for item in tuple(items):
        result = result and bool(item)
    return result


def any(items):
    """Whether some item of a tuple is true."""
    return not all([not item for item in items])


def divmod(x, y):
    """`(x // y, x % y)`."""
    return x // y, x % y


def pow(base, exp):
    """`base ** exp`."""
    return base**exp


def print(*values, hex=False):
    """Prints at run time, as `tl.device_print` does."""
    if values and isinstance(values[0], str):
        tl.device_print(*values, hex=hex)
    else:
        tl.device_print("", *values, hex=hex)


def breakpoint():
    """With TRITON_INTERPRET=1, opens the debugger, with the function's variables as NumPy arrays."""


class Ellipsis:
    """`...`, which in an index stands for all the axes that are not named."""


class _Integer:
    def bit_length(self):
        size, length = abs(self), 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            if size >> step:
                size, length = size >> step, length + step
        return length + size

    def bit_count(self):
        return sum([abs(self) >> bit & 1 for bit in range(self.bit_length())])


class _Text:
    def startswith(self, prefix):
        return any([self[: len(one)] == one for one in tl._as_tuple(prefix)])

    def endswith(self, suffix):
        return any([self[max(len(self) - len(one), 0) :] == one for one in tl._as_tuple(suffix)])


class _Dictionary:
    def get(self, key, default=None):
        return self[key] if key in self else default

    def keys(self):
        return tuple(self)

    def values(self):
        return [self[key] for key in self]

    def items(self):
        return [(key, self[key]) for key in self]

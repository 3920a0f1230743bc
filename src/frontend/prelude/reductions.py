"""Reductions. With `axis=None` they take in every element."""

import despina.language as tl


def _reduce(input, axis, combine_fn):
    """Along one axis."""


def reduce(input, axis, combine_fn, keep_dims=False):
    """Combines the elements along an axis with a function of two values, which must be associative and commutative. For
    a tuple of n tiles, the function takes n values twice and returns n."""
    several = isinstance(input, tuple)
    first = input[0] if several else input
    axes = range(len(first.shape)) if axis is None else (tl._axis(first, axis),)
    for each in reversed(axes):
        input = _reduce(input, each, combine_fn)
    if not keep_dims:
        return input
    return [tl.expand_dims(x, tuple(axes)) for x in input] if several else tl.expand_dims(input, tuple(axes))


def _sum_dtype(input, dtype):
    if dtype is not None:
        return dtype
    if input.dtype.is_int() and input.dtype.primitive_bitwidth < 32:
        return tl.int32 if input.dtype.is_int_signed() else tl.uint32
    return input.dtype


def _accumulating(x):
    """Narrow floats are added up in float32, and rounded once at the end."""
    return tl._floating(x) if x.dtype.is_floating() else x


def _add(a, b):
    return a + b


def sum(input, axis=None, keep_dims=False, dtype=None):
    """The sum, in `dtype` if given. Otherwise integers narrower than 32 bits are widened to 32."""
    dtype = _sum_dtype(input, dtype)
    return reduce(_accumulating(input.to(dtype)), axis, _add, keep_dims).to(dtype)


def _comparing(x):
    if x.dtype.primitive_bitwidth >= 32:
        return x
    return x.to(tl.float32 if x.dtype.is_floating() else tl.int32)


def _extreme_and_index(input, axis, beats, keep_dims):
    input = tl._without_bfloat16(input)
    if axis is None:
        value, index = _extreme_and_index(tl.ravel(input), 0, beats, False)
        shape = (1,) * len(input.shape) if keep_dims else ()
        return tl.reshape(value, shape), tl.reshape(index, shape)

    def choose(value, index, other, other_index):
        wins = beats(value, other) | ((value == other) & (index < other_index))
        if value.dtype.is_floating():
            wins = wins | ((other != other) & ((value == value) | (index < other_index)))
        return tl.where(wins, value, other), tl.where(wins, index, other_index)

    axis = tl._axis(input, axis)
    index = tl._along(tl.arange(input.shape[axis]), axis, len(input.shape))
    return reduce((input, index), axis, choose, keep_dims)


def max(
    input,
    axis=None,
    return_indices=False,
    return_indices_tie_break_left=True,
    keep_dims=False,
):
    """The greatest element, ignoring NaN; with `return_indices`, also where it first occurs."""
    if return_indices:
        return _extreme_and_index(input, axis, lambda a, b: a > b, keep_dims)
    return reduce(_comparing(input), axis, tl.maximum, keep_dims)


def min(
    input,
    axis=None,
    return_indices=False,
    return_indices_tie_break_left=True,
    keep_dims=False,
):
    """The least element, ignoring NaN; with `return_indices`, also where it first occurs."""
    if return_indices:
        return _extreme_and_index(input, axis, lambda a, b: a < b, keep_dims)
    return reduce(_comparing(input), axis, tl.minimum, keep_dims)


def argmax(input, axis, tie_break_left=True, keep_dims=False):
    """Where the greatest element first occurs."""
    return max(input, axis, return_indices=True, keep_dims=keep_dims)[1]


def argmin(input, axis, tie_break_left=True, keep_dims=False):
    """Where the least element first occurs."""
    return min(input, axis, return_indices=True, keep_dims=keep_dims)[1]


def xor_sum(input, axis=None, keep_dims=False):
    """The exclusive or of integers."""
    return reduce(input, axis, lambda a, b: a ^ b, keep_dims)


def reduce_or(input, axis, keep_dims=False):
    """The bitwise or of integers."""
    return reduce(input, axis, lambda a, b: a | b, keep_dims)


def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    """The softmax along an axis, by default the first. The result has the shape of `x` whatever `keep_dims` is."""
    axis = 0 if dim is None else dim
    weights = tl.exp(x - max(x, axis, keep_dims=True))
    return tl.fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)

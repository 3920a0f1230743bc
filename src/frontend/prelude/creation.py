"""Creating and converting."""

import despina.language as tl


def arange(start, end=None):
    """The int32 tile `start, start + 1, ... end - 1`, of any length. With one argument it starts at 0."""


def full(shape, value, dtype):
    """A tile with `value` in every element."""


def zeros(shape, dtype):
    """A tile of zeros."""


def zeros_like(input):
    """Zeros with the shape and dtype of `input`."""
    return zeros(input.shape, input.dtype)


def to_tensor(x):
    """A compile-time number as a run-time scalar."""


def cast(input, dtype, fp_downcast_rounding=None, bitcast=False):
    """Converts to another dtype, as `input.to(dtype)` does. Floats narrow by "rtne" (the default) or "rtz", and become
    integers towards zero, saturating. A `bitcast` keeps the bits."""


def _widen(x):
    """Converts an integer to int64 the way promotion does, so that its own arithmetic is widened for an address."""


def cat(input, other, can_reorder=False, dim=0):
    """`input` followed by `other` along an axis. The order is always kept."""
    axis = tl._axis(input, dim)
    before, after = input.shape[:axis], input.shape[axis + 1 :]
    if other.shape[:axis] != before or other.shape[axis + 1 :] != after or len(other.shape) != len(input.shape):
        raise ValueError(f"tl.cat needs shapes that differ only along axis {dim}, not {input.shape} and {other.shape}")
    first, second = input.shape[axis], other.shape[axis]
    if first == second:
        rank = len(input.shape)
        stacked = tl.permute(tl.join(input, other), (*range(axis), rank, *range(axis, rank)))
        return tl.reshape(stacked, (*before, 2 * first, *after))
    place = tl._along(arange(first + second), axis, len(input.shape))
    head = tl.gather(input, tl.minimum(place, first - 1), axis)
    return tl.where(place < first, head, tl.gather(other, tl.maximum(place - first, 0), axis))

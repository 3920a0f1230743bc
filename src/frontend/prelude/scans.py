"""Scans and sorting."""

import despina.language as tl


def associative_scan(input, axis, combine_fn, reverse=False):
    """The inclusive prefixes along an axis under an associative function, which takes the earlier values first. It
    takes tuples as `reduce` does. With `reverse` the scan starts from the far end."""


def cumsum(input, axis=0, reverse=False, dtype=None):
    """The running sum, with the dtype that `sum` would have; bfloat16 becomes float32."""
    dtype = tl._sum_dtype(tl._without_bfloat16(input), dtype)
    return associative_scan(tl._accumulating(input.to(dtype)), axis, tl._add, reverse).to(dtype)


def cumprod(input, axis=0, reverse=False):
    """The running product."""
    return associative_scan(tl._without_bfloat16(input), axis, lambda a, b: a * b, reverse)


def _precedes(a, b, descending):
    if descending:
        a, b = b, a
    return (a < b) | ((b != b) & (a == a)) if a.dtype.is_floating() else a < b


def _exchange(x, axis, flipped_bits, descending):
    """One step of a sorting network: orders each element with the one whose position differs in those bits."""
    size = x.shape[axis]
    place = tl._along(tl.arange(size), axis, len(x.shape))
    partner = place ^ flipped_bits
    if size & (size - 1):
        partner = tl.where(partner < size, partner, place)
    other = tl.gather(x, partner, axis)
    swaps = tl.where(
        place < partner,
        _precedes(other, x, descending),
        _precedes(x, other, descending),
    )
    return tl.where(swaps, other, x)


def _levels(size):
    return 0 if size <= 1 else 1 + _levels((size + 1) // 2)


def sort(x, dim=None, descending=False):
    """Sorts along an axis of any size, by default the last. NaN counts as the greatest."""
    axis = tl._axis(x, -1 if dim is None else dim)
    # In this form of the bitonic network every comparison points one way, so a missing partner can just be skipped.
    for level in tl.static_range(_levels(x.shape[axis])):
        x = _exchange(x, axis, (2 << level) - 1, descending)
        for bit in tl.static_range(level - 1, -1, -1):
            x = _exchange(x, axis, 1 << bit, descending)
    return x


def bitonic_merge(x, dim=None, descending=False):
    """Sorts a sequence that rises and then falls, or falls and then rises."""
    axis = tl._axis(x, -1 if dim is None else dim)
    size = x.shape[axis]
    if size & (size - 1):
        return sort(x, axis, descending)
    for bit in tl.static_range(_levels(size) - 1, -1, -1):
        x = _exchange(x, axis, 1 << bit, descending)
    return x


def topk(x, k, dim=None, descending=True):
    """The `k` greatest elements along an axis, greatest first; or the least, if not `descending`."""
    axis = tl._axis(x, -1 if dim is None else dim)
    if not 0 < k <= x.shape[axis]:
        raise ValueError(f"tl.topk cannot take {k} of {x.shape[axis]} elements")
    return tl.gather(sort(x, axis, descending), tl._along(tl.arange(k), axis, len(x.shape)), axis)


def histogram(input, num_bins, mask=None):
    """How many live elements equal each of 0 to `num_bins - 1`, as int32. Other values are not counted."""
    if not input.dtype.is_int():
        raise ValueError(f"tl.histogram counts integers, not {input.dtype}")
    values = tl._comparing(input)
    values = tl.ravel(values if mask is None else tl.where(mask, values, num_bins))
    bins = tl.arange(num_bins)
    if values.numel * num_bins <= 16384:
        return tl.sum((values[None, :] == bins[:, None]).to(tl.int32), 1)
    counts = tl.zeros((num_bins,), tl.int32)
    for bin in range(num_bins):
        counts = tl.where(bins == bin, tl.sum((values == bin).to(tl.int32)), counts)
    return counts

"""Scans and sorting."""

import despina.language as tl


def associative_scan(input, axis, combine_fn, reverse=False):
    """The inclusive prefixes along an axis under an associative function, which takes the earlier values first. It
    takes tuples as `reduce` does. With `reverse` the scan starts from the far end."""


def _scan_in_steps(tiles, axis, combine_fn, reverse):
    """For a function with a run-time loop, which needs whole tiles. Each step doubles the prefixes' length."""
    size, place = tiles[0].shape[axis], _places(tiles[0], axis)
    for level in tl.static_range(_levels(size)):
        source = place + (1 << level) if reverse else place - (1 << level)
        exists = (source >= 0) & (source < size)
        earlier = [tl.gather(x, tl.where(exists, source, place), axis) for x in tiles]
        combined = tl._on_elements(combine_fn, *earlier, *tiles)
        combined = combined if isinstance(combined, tuple) else (combined,)
        tiles = [tl.where(exists, tl.cast(new, x.dtype), x) for new, x in zip(combined, tiles, strict=True)]
    return tiles


def _reduce_in_steps(tiles, axis, combine_fn, reverse):
    last = tl._along(tl.full((1,), tiles[0].shape[axis] - 1, tl.int32), axis, len(tiles[0].shape))
    return [tl.squeeze(tl.gather(x, last, axis), axis) for x in _scan_in_steps(tiles, axis, combine_fn, reverse)]


def cumsum(input, axis=0, reverse=False, dtype=None):
    """The running sum, with the dtype that `sum` would have; bfloat16 becomes float32."""
    dtype = tl._sum_dtype(tl._without_bfloat16(input), dtype)
    return associative_scan(tl._accumulating(input.to(dtype)), axis, tl._add, reverse).to(dtype)


def cumprod(input, axis=0, reverse=False, dtype=None):
    """The running product, in `dtype` if that is given."""
    input = tl._without_bfloat16(input) if dtype is None else input.to(dtype)
    return associative_scan(input, axis, lambda a, b: a * b, reverse)


def _mirrored(bits):
    """Between the bits of floats and integers that have the same order. It is its own inverse."""
    return tl.where(bits < 0, bits ^ bits.dtype.get_int_max_value(), bits)


def _keys(x, descending):
    """Integers of at least 32 bits that rise in the order wanted."""
    x = tl._comparing(x)
    if x.dtype.is_floating():
        signed = tl.get_int_dtype(x.dtype.primitive_bitwidth, signed=True)
        x = tl.where(x != x, signed.get_int_max_value(), _mirrored(x.to(signed, bitcast=True)))
    return ~x if descending else x


def _from_keys(keys, dtype, descending):
    keys = ~keys if descending else keys
    if dtype.is_floating():
        keys = _mirrored(keys).to(tl.float64 if dtype == tl.float64 else tl.float32, bitcast=True)
    return keys.to(dtype)


def _places(x, axis):
    return tl._along(tl.arange(x.shape[axis]), axis, len(x.shape))


def _order_pairs(keys, axis, flipped_bits):
    """One step of a sorting network: orders each key with the one, if any, whose place differs in those bits."""
    size, place = keys.shape[axis], _places(keys, axis)
    partner = place ^ flipped_bits
    if size & (size - 1):
        partner = tl.where(partner < size, partner, place)
    other = tl.gather(keys, partner, axis)
    return tl.where(place < partner, tl.minimum(keys, other), tl.maximum(keys, other))


def _paired(keys, axis, distance):
    """Splits the axis in three, so that the middle one has the two keys whose places differ in the bit `distance`."""
    return tl.reshape(keys, (*keys.shape[:axis], -1, 2, distance, *keys.shape[axis + 1 :]))


def _order_halves(keys, axis, distance):
    """`_order_pairs` for one bit of a power of two. As a reduction of pairs, a GPU can do it in registers."""
    pairs = _paired(keys, axis, distance)
    other = pairs ^ tl.xor_sum(pairs, axis + 1, keep_dims=True)
    is_upper = _places(pairs, axis + 1) != 0
    if keys.dtype.primitive_bitwidth == 64:  # no instruction gives their minimum, so one comparison must do
        return tl.reshape(tl.where((pairs < other) == is_upper, other, pairs), keys.shape)
    return tl.reshape(tl.where(is_upper, tl.maximum(pairs, other), tl.minimum(pairs, other)), keys.shape)


def _levels(size):
    return 0 if size <= 1 else 1 + _levels((size + 1) // 2)


def _stays_in_registers(size):
    return tl._is_gpu() and size & (size - 1) == 0


def _merge(keys, axis, levels):
    """Sorts each bitonic run of `2 ** levels` keys."""
    step = _order_halves if _stays_in_registers(keys.shape[axis]) else _order_pairs
    for bit in tl.static_range(levels - 1, -1, -1):
        keys = step(keys, axis, 1 << bit)
    return keys


def _invert_odd_runs(keys, axis, length):
    if length == keys.shape[axis]:
        return keys
    runs = _paired(keys, axis, length)
    return tl.reshape(runs ^ -_places(runs, axis + 1).to(keys.dtype), keys.shape)


def _merge_alternately(keys, axis, levels):
    """The same, but every other run is sorted inverted, so that it falls and makes a bitonic run with its neighbour."""
    return _invert_odd_runs(_merge(_invert_odd_runs(keys, axis, 1 << levels), axis, levels), axis, 1 << levels)


def sort(x, dim=None, descending=False):
    """Sorts along an axis of any size, by default the last. NaN counts as the greatest."""
    axis = tl._axis(x, -1 if dim is None else dim)
    keys = _keys(x, descending)
    for level in tl.static_range(1, _levels(x.shape[axis]) + 1):
        if _stays_in_registers(x.shape[axis]):
            keys = _merge_alternately(keys, axis, level)
        else:
            # In this form of the network every comparison points one way, so a missing partner can be skipped.
            keys = _merge(_order_pairs(keys, axis, (1 << level) - 1), axis, level - 1)
    return _from_keys(keys, x.dtype, descending)


def bitonic_merge(x, dim=None, descending=False):
    """Sorts a sequence that rises and then falls, or falls and then rises."""
    axis = tl._axis(x, -1 if dim is None else dim)
    size = x.shape[axis]
    if size & (size - 1):
        return sort(x, axis, descending)
    return _from_keys(_merge(_keys(x, descending), axis, _levels(size)), x.dtype, descending)


def _least(keys, axis, levels):
    """The least `2 ** levels`, in order. Pairwise minima of a rising run and a falling one are their lesser half."""
    before, after = keys.shape[:axis], keys.shape[axis + 1 :]
    for level in tl.static_range(1, levels + 1):
        keys = _merge_alternately(keys, axis, level)
    for _ in tl.static_range(_levels(keys.shape[axis]) - levels):
        lesser = tl.min(_paired(keys, axis, 1 << levels), axis + 1)
        keys = _merge_alternately(tl.reshape(lesser, (*before, -1, *after)), axis, levels)
    return keys


def topk(x, k, dim=None, descending=True):
    """The `k` greatest elements along an axis, greatest first; or the least, if not `descending`."""
    axis = tl._axis(x, -1 if dim is None else dim)
    if not 0 < k <= x.shape[axis]:
        raise ValueError(f"tl.topk cannot take {k} of {x.shape[axis]} elements")
    if _stays_in_registers(x.shape[axis]):
        x = _from_keys(_least(_keys(x, descending), axis, _levels(k)), x.dtype, descending)
    else:
        x = sort(x, axis, descending)
    return x if k == x.shape[axis] else tl.gather(x, tl._along(tl.arange(k), axis, len(x.shape)), axis)


def _histogram(values, num_bins):
    """The IR's `histogram`."""


def histogram(input, num_bins, mask=None):
    """How many live elements equal each of 0 to `num_bins - 1`, as int32. Other values are not counted."""
    if not input.dtype.is_int():
        raise ValueError(f"tl.histogram counts integers, not {input.dtype}")
    if input.dtype.primitive_bitwidth == 64:
        input = tl.where(input.to(tl.uint64) < num_bins, input, num_bins)
    values = input.to(tl.int32)
    values = tl.ravel(values if mask is None else tl.where(mask, values, num_bins))
    if not tl._is_gpu() and num_bins <= 32 and values.numel <= 16384:  # comparing whole vectors is then faster
        return tl.sum((values[None, :] == tl.arange(num_bins)[:, None]).to(tl.int32), 1)
    if tl._is_gpu() and num_bins > 8192 and num_bins % 2 == 0:  # so that the counts fit in shared memory
        return tl.interleave(*[histogram(values >> 1, num_bins // 2, (values & 1) == odd) for odd in (0, 1)])
    return _histogram(values, num_bins)

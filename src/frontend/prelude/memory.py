"""Memory."""

import despina.language as tl


def _load(pointer, mask, other, cache_modifier="", eviction_policy="", volatile=False):
    """Through plain pointers."""


def _store(pointer, value, mask, cache_modifier="", eviction_policy=""):
    """Through plain pointers."""


def load(
    pointer,
    mask=None,
    other=None,
    boundary_check=(),
    padding_option="",
    cache_modifier="",
    eviction_policy="",
    volatile=False,
):
    """Reads through a pointer or a tile of them. Where `mask` is false nothing is read, and the result is `other`, or
    zero.

    A block pointer takes no mask: it is bounded along the axes in `boundary_check`, and padded with "zero" or "nan"."""
    if isinstance(pointer, _BlockPointer):
        if mask is not None or other is not None:
            raise ValueError("a block pointer takes `boundary_check` and `padding_option`, not `mask` and `other`")
        other = _padding(padding_option, pointer.dtype.element_ty)
        pointer, mask = pointer.locate(boundary_check)
    elif boundary_check or padding_option:
        raise ValueError("`boundary_check` and `padding_option` are for block pointers; use `mask` and `other`")
    return _load(pointer, mask, other, cache_modifier, eviction_policy, volatile)


def store(pointer, value, mask=None, boundary_check=(), cache_modifier="", eviction_policy=""):
    """Writes `value`, converted to the pointer's type, wherever `mask` is true. A block pointer takes
    `boundary_check`."""
    if isinstance(pointer, _BlockPointer):
        if mask is not None:
            raise ValueError("a block pointer takes `boundary_check`, not `mask`")
        pointer, mask = pointer.locate(boundary_check)
    elif boundary_check:
        raise ValueError("`boundary_check` is for block pointers; use `mask`")
    _store(pointer, value, mask, cache_modifier, eviction_policy)


def _padding(option, dtype):
    if option not in ("", "zero", "nan", None) or (option == "nan" and not dtype.is_floating()):
        raise ValueError(f"the padding of {dtype} cannot be {option!r}: it is 'zero', or for floats 'nan'")
    return float("nan") if option == "nan" else 0


def _as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def _integers(values, name, rank):
    values = _as_tuple(values)
    if len(values) != rank:
        raise ValueError(f"`{name}` needs one value for each of the block's {rank} axes, not {len(values)}")
    for value in values:
        if not hasattr(value, "to") or not value.dtype.is_int() or value.shape:
            raise ValueError(f"`{name}` takes single integers, not {tl._describe(value)}")
    return values


def _widened(values, name, rank):
    return [tl._widen(value) for value in _integers(values, name, rank)]


def _check_base(base):
    if not isinstance(base, tl.tensor) or not base.dtype.is_ptr() or base.shape:
        raise ValueError(f"`base` must be a single pointer, not {tl._describe(base)}")


def _locate(base, shape, strides, rows, bounded):
    """The pointers and the mask of a block, given a row of positions for each axis."""
    pointer, mask = base, None
    for axis in tl.static_range(len(rows)):
        index = tl._along(rows[axis], axis, len(rows))
        pointer = pointer + index * strides[axis]
        if axis in bounded:
            inside = (index >= 0) & (index < shape[axis])
            mask = inside if mask is None else mask & inside
    return pointer, mask


def _rows(offsets, block_shape):
    return [offsets[axis] + tl.arange(block_shape[axis]) for axis in range(len(offsets))]


class _BlockPointer:
    base: tl.tensor
    shape: tuple
    strides: tuple
    offsets: tuple
    block_shape: tuple

    @property
    def dtype(self):
        return self.base.dtype

    @property
    def type(self):
        return self.base.dtype

    def locate(self, boundary_check):
        bounded = () if boundary_check is None else _as_tuple(boundary_check)
        rank = len(self.shape)
        for axis in bounded:
            if not 0 <= axis < rank:
                raise ValueError(f"`boundary_check` names axis {axis}, but the block has {rank} axes")
        return _locate(
            self.base,
            self.shape,
            self.strides,
            _rows(self.offsets, self.block_shape),
            bounded,
        )

    def advance(self, offsets):
        return advance(self, offsets)

    def load(self, **options):
        return load(self, **options)

    def store(self, value, **options):
        store(self, value, **options)


def make_block_ptr(base, shape, strides, offsets, block_shape, order=None):
    """A pointer to the block of `block_shape` at `offsets` in a tensor of that `shape` and `strides`. The compiler
    finds the `order` of the axes from the strides."""
    _check_base(base)
    block_shape = tl.block_type(base.dtype, block_shape).shape
    rank = len(block_shape)
    shape, strides = _widened(shape, "shape", rank), _widened(strides, "strides", rank)
    return _BlockPointer(base, shape, strides, _widened(offsets, "offsets", rank), block_shape)


def advance(base, offsets):
    """A block pointer, moved by `offsets`."""
    if not isinstance(base, _BlockPointer):
        raise ValueError(f"tl.advance takes a block pointer, not {tl._describe(base)}")
    steps = _integers(offsets, "offsets", len(base.offsets))
    moved = [_moved(base.offsets[axis], steps[axis]) for axis in range(len(steps))]
    return _BlockPointer(base.base, base.shape, base.strides, moved, base.block_shape)


def _moved(offset, step):
    return offset if isinstance(tl.constexpr(step), int) and step == 0 else offset + tl._widen(step)


def _aligned(count, base):
    """A descriptor's promise that a count of elements makes a multiple of 16 bytes."""
    return tl.multiple_of(count, 16 // base.dtype.element_ty.itemsize)


class tensor_descriptor:
    """A tensor in memory that is read and written a block at a time: `load(offsets)`, `store(offsets, value)`,
    `atomic_add(offsets, value)` and its relatives, and for blocks of one row `gather(x_offsets, y_offset)` and
    `scatter(value, x_offsets, y_offset)`. What lies outside the tensor reads as its padding and is not written."""

    base: tl.tensor
    shape: tuple
    strides: tuple
    block_shape: tuple
    padding: float

    @property
    def dtype(self):
        return self.base.dtype.element_ty

    @property
    def block_type(self):
        return tl.block_type(self.dtype, self.block_shape)

    def _block(self, offsets):
        offsets = _integers(offsets, "offsets", len(self.shape))
        last = offsets[-1]
        if tl._option("capability") >= 90 and self.block_shape[-1] * self.dtype.itemsize % 16 == 0:
            last = _aligned(last, self.base)  # as the bulk copies of these chips demand, in Triton too
        offsets = [tl._widen(offset) for offset in (*offsets[:-1], last)]
        return _locate(
            self.base,
            self.shape,
            self.strides,
            _rows(offsets, self.block_shape),
            tuple(range(len(offsets))),
        )

    def _chosen_rows(self, x_offsets, y_offset):
        if len(self.block_shape) != 2 or self.block_shape[0] != 1 or len(x_offsets.shape) != 1:
            raise ValueError("gathering and scattering take a descriptor with blocks [1, N], and one row of offsets")
        rows = (
            tl._widen(x_offsets),
            tl._widen(y_offset) + tl.arange(self.block_shape[1]),
        )
        return _locate(self.base, self.shape, self.strides, rows, (0, 1))

    def _update(self, kind, offsets, value):
        pointer, mask = self._block(offsets)
        tl._atomic(kind, pointer, value, mask, "relaxed", None)

    def load(self, offsets):
        pointer, mask = self._block(offsets)
        return _load(pointer, mask, self.padding)

    def store(self, offsets, value):
        pointer, mask = self._block(offsets)
        _store(pointer, value, mask)

    def gather(self, x_offsets, y_offset):
        pointer, mask = self._chosen_rows(x_offsets, y_offset)
        return _load(pointer, mask, self.padding)

    def scatter(self, value, x_offsets, y_offset):
        pointer, mask = self._chosen_rows(x_offsets, y_offset)
        _store(pointer, value, mask)

    def atomic_add(self, offsets, value):
        self._update("add", offsets, value)

    def atomic_min(self, offsets, value):
        self._update("min", offsets, value)

    def atomic_max(self, offsets, value):
        self._update("max", offsets, value)

    def atomic_and(self, offsets, value):
        self._update("and", offsets, value)

    def atomic_or(self, offsets, value):
        self._update("or", offsets, value)

    def atomic_xor(self, offsets, value):
        self._update("xor", offsets, value)


def make_tensor_descriptor(base, shape, strides, block_shape, padding_option="zero"):
    """A `tensor_descriptor`. `base` must be aligned to 16 bytes, and every stride but the last must keep it so. No
    allocator is needed."""
    _check_base(base)
    block_shape = tl.block_type(base.dtype, block_shape).shape
    rank = len(block_shape)
    shape = [tl.to_tensor(size) for size in _integers(shape, "shape", rank)]
    strides = _widened(strides, "strides", rank)
    strides = (*[_aligned(stride, base) for stride in strides[:-1]], strides[-1])
    padding = _padding(padding_option, base.dtype.element_ty)
    return tensor_descriptor(tl.multiple_of(base, 16), shape, strides, block_shape, padding)


def load_tensor_descriptor(desc, offsets):
    """`desc.load(offsets)`."""
    return desc.load(offsets)


def store_tensor_descriptor(desc, offsets, value):
    """`desc.store(offsets, value)`."""
    desc.store(offsets, value)

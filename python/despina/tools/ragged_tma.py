"""Tensor descriptors for a tensor that is a row of segments, where an access must stay inside one segment.

A descriptor bounds an axis only at 0 and at a fixed size. So the ragged axis is given a size of 2³⁰, and a segment is
moved to end there. Two more axes in front, whose blocks have one element, move it back. For a stride of s, the
address of a row is then

    2³⁰ * -s  +  (offset + size) * s  +  (2³⁰ - size + row) * s  =  (offset + row) * s
"""

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from ..runtime.jit import jit
from .tensor_descriptor import TensorDescriptor

_END: Any = tl.constexpr(1 << 30)
_ROWS: Any = 0


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    """For a tensor of two or three axes. The ragged one cannot be the last."""
    shape, strides = list(T.shape), list(T.stride())
    axis = ragged_dim + len(shape) if ragged_dim < 0 else ragged_dim
    if len(shape) > 3 or not 0 <= axis < len(shape) - 1 or shape[axis] > _END.value:
        raise ValueError(f"axis {ragged_dim} of a tensor of shape {tuple(shape)} cannot be ragged")
    shape[axis] = _END.value
    front = [_END.value + 1] * 2
    return TensorDescriptor(T, [*front, *shape], [-strides[axis], strides[axis], *strides], [1, 1, *block_shape])


@jit
def to_ragged_indices(batch_offset: Any, batch_size: Any, row: Any) -> Any:
    """The offsets along the two axes in front, and along the ragged one."""
    return _END, batch_offset + batch_size, _END - batch_size + row


@jit
def _offsets(batch_offset: Any, batch_size: Any, coords: Any, axis: tl.constexpr) -> Any:
    indices: Any = to_ragged_indices(batch_offset, batch_size, coords[axis])
    return [*indices[:2], *coords[:axis], indices[2], *coords[axis:][1:]]


@jit
def load_ragged(TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, ragged_dim: tl.constexpr = _ROWS) -> Any:
    """A block of the segment of `batch_size` rows at `batch_offset`. What lies past its end reads as zero."""
    return TMA.load(_offsets(batch_offset, batch_size, coords, ragged_dim)).reshape(TMA.block_shape[2:])


@jit
def store_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = _ROWS
) -> None:
    """What lies past the segment's end is not written."""
    TMA.store(_offsets(batch_offset, batch_size, coords, ragged_dim), data[None, None])


@jit
def atomic_add_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = _ROWS
) -> None:
    TMA.atomic_add(_offsets(batch_offset, batch_size, coords, ragged_dim), data[None, None])

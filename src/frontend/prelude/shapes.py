"""Shapes and indexing."""

import despina.language as tl


def broadcast(input, other):
    """Both tiles, broadcast to their common shape."""


def broadcast_to(input, *shape):
    """Repeats `input` along its axes of size 1, and along new axes in front."""


def expand_dims(input, axis):
    """Inserts an axis of size 1 at each given place of the result."""


def unsqueeze(x, dim):
    """Inserts one axis of size 1."""
    return expand_dims(x, dim)


def squeeze(x, dim):
    """Removes an axis of size 1."""
    axis = tl._axis(x, dim)
    if x.shape[axis] != 1:
        raise ValueError(f"tl.squeeze needs an axis of size 1, but axis {dim} has size {x.shape[axis]}")
    return reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def reshape(input, *shape, can_reorder=False):
    """The same elements in the same order, under another shape. One size may be -1, for whatever is left."""


def view(input, *shape):
    """The same as `reshape`."""
    return reshape(input, *shape)


def ravel(x, can_reorder=False):
    """The elements in one row, in order."""
    return reshape(x, x.numel)


def item(input):
    """The only element of a tile, as a scalar."""
    return reshape(input, ())


def permute(input, *dims):
    """Reorders the axes: axis i of the result is axis `dims[i]` of `input`."""


def trans(input, *dims):
    """Like `permute`; with no `dims`, swaps the last two axes."""
    if dims:
        return permute(input, *dims)
    rank = len(input.shape)
    if rank < 2:
        raise ValueError(f"tl.trans needs at least two axes, not {tl._describe(input)}")
    return permute(input, (*range(rank - 2), rank - 1, rank - 2))


def join(a, b):
    """The two tiles side by side, on a new last axis of size 2."""


def split(a):
    """The two halves of a last axis of size 2: the inverse of `join`."""


def interleave(a, b):
    """The elements of `a` and `b` by turns along the last axis."""
    pairs = join(a, b)
    if len(pairs.shape) == 1:
        return pairs
    return reshape(pairs, (*pairs.shape[:-2], 2 * pairs.shape[-2]))


def where(condition, x, y):
    """`x` where the condition holds and `y` elsewhere. Both are evaluated."""


def gather(src, index, axis):
    """For each element of `index`, the element of `src` at that position along `axis`."""


def flip(x, dim=None):
    """Reverses the order along an axis, by default the last."""
    axis = tl._axis(x, -1 if dim is None else dim)
    size = x.shape[axis]
    return gather(x, _along(size - 1 - tl.arange(size), axis, len(x.shape)), axis)


def _along(row, axis, rank):
    """A row, turned to lie along one of `rank` axes."""
    return expand_dims(row, [other for other in range(rank) if other != axis])

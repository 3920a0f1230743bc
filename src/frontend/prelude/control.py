"""Programs and loops."""

import despina.language as tl


def program_id(axis):
    """This program's place in the grid along axis 0, 1 or 2, as int32."""


def num_programs(axis):
    """The size of the grid along axis 0, 1 or 2."""


def range(
    arg1,
    arg2=None,
    step=None,
    num_stages=None,
    loop_unroll_factor=None,
    disallow_acc_multi_buffer=False,
    flatten=False,
    warp_specialize=False,
    disable_licm=False,
):
    """A run-time loop, like Python's `range`. On a GPU `num_stages` is a hint for how deep its loads are pipelined,
    and 1 turns that off; the CPU ignores it. The compiler decides the other options for itself."""


def static_range(arg1, arg2=None, step=None):
    """A loop that is unrolled, so that its variable is known at compile time."""


def condition(arg1, disable_licm=False):
    """Wraps the condition of a `while` loop, and changes nothing."""
    return arg1


def swizzle2d(i, j, size_i, size_j, size_g):
    """Maps the row-major place (i, j) in a grid to one that goes down bands of `size_g` rows, column by column."""
    place = tl.to_tensor(i * size_j + j)
    per_band = tl.to_tensor(size_g * size_j)
    top = place // per_band * size_g
    height = tl.minimum(size_i - top, size_g)
    within = place % per_band
    return top + within % height, within // height


def aggregate_replace(instance, **changes):
    """A copy of an aggregate or a named tuple, with other values in some of its fields."""


def _option(name):
    """The option "capability" (of the NVIDIA GPU that the kernel is told of, or 0), "gfx" (the same for AMD),
    "processor", "is_gpu", "is_amd", "keeps_block_scales", "returns_constants", "num_warps" or "debug"."""


def _is_gpu():
    """Whether the IR is for a GPU, and not for a CPU that emulates one. Likewise below."""
    return _option("is_gpu")


def _is_amd():
    return _option("is_amd")


def _is_nvidia():
    return _is_gpu() and not _is_amd()


def _describe(value):
    """The value in the words of a diagnostic."""


def _axis(input, axis):
    """An axis of `input`, checked and counted from 0."""

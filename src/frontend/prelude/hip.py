"""AMD GPUs: `tl.extra.hip`. Its `libdevice` is `tl.extra.libdevice`."""

import despina.language as tl


def num_warps():
    """The launch's `num_warps`, at compile time."""
    return tl.extra.cuda.num_warps()


def num_threads():
    """64 times that, or 32 times where it is not an AMD GPU."""
    return tl.extra.cuda.num_threads()


def memrealtime():
    """Can be named, but not called."""
    raise ValueError("`hip.memrealtime` is not supported: a kernel cannot read an AMD GPU's clock")

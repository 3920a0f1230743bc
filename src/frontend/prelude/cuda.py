"""NVIDIA GPUs: `tl.extra.cuda`."""

import despina.language as tl


def num_warps():
    """The launch's `num_warps`, at compile time."""
    return tl._option("num_warps")


def num_threads():
    """32 times that."""
    return 32 * num_warps()


def smid():
    """The number of the multiprocessor that runs this program."""
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), tl.int32, is_pure=True, pack=1)


def globaltimer():
    """The GPU's clock, in nanoseconds."""
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), tl.int64, is_pure=False, pack=1)


def gdc_wait():
    """Does nothing, since a launch starts only when the one before it has ended."""
    return


def gdc_launch_dependents():
    """Does nothing, likewise."""
    return

"""NVIDIA GPUs: `tl.extra.cuda`."""

import despina.language as tl


def num_warps():
    """The launch's `num_warps`, at compile time."""
    return tl._option("num_warps")


def num_threads():
    """32 times that, or 64 times on an AMD GPU."""
    return (64 if tl.target_info.is_hip() else 32) * num_warps()


def _require_nvidia(name):
    if tl.target_info.is_hip():
        raise ValueError(f"`cuda.{name}` reads a register of NVIDIA's, which gfx{tl._option('gfx')} does not have")


def smid():
    """The number of the multiprocessor that runs this program."""
    _require_nvidia("smid")
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), tl.int32, is_pure=True, pack=1)


def globaltimer():
    """The GPU's clock, in nanoseconds."""
    _require_nvidia("globaltimer")
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), tl.int64, is_pure=False, pack=1)


def gdc_wait():
    """Does nothing, since a launch starts only when the one before it has ended."""
    return


def gdc_launch_dependents():
    """Does nothing, likewise."""
    return

"""The target: `tl.target_info`."""

import despina.language as tl


def is_cuda():
    """Whether the kernel is being compiled for an NVIDIA GPU."""
    return tl._option("capability") != 0


def cuda_capability_geq(major, minor=0):
    """Whether it is being compiled for a GPU of at least that compute capability."""
    return is_cuda() and tl._option("capability") >= major * 10 + minor


def is_hip():
    """False."""
    return False

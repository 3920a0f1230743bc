"""The target: `tl.target_info`."""

import despina.language as tl


def is_cuda():
    """Whether the kernel is being compiled for an NVIDIA GPU."""
    return tl._option("capability") != 0


def cuda_capability_geq(major, minor=0):
    """Whether it is being compiled for one of at least that compute capability."""
    return is_cuda() and tl._option("capability") >= major * 10 + minor


def is_hip():
    """Whether it is being compiled for an AMD GPU."""
    return tl._option("gfx") != 0


def is_hip_cdna3():
    """Whether that is gfx942, as in an MI300."""
    return tl._option("gfx") == 942


def is_hip_cdna4():
    """Whether it is gfx950."""
    return tl._option("gfx") == 950


class _Target:
    backend: tl.constexpr
    arch: tl.constexpr
    warp_size: tl.constexpr


def current_target():
    """Has `backend` ("cuda", "hip" or "cpu"), `arch` (such as 90 or "gfx942") and `warp_size`. Under Python, it
    describes the default device."""
    if is_hip():
        return _Target("hip", f"gfx{tl._option('gfx')}", 64)
    return _Target("cuda", tl._option("capability"), 32) if is_cuda() else _Target("cpu", tl._option("processor"), 1)

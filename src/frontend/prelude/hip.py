"""AMD GPUs: `tl.extra.hip`. Its `libdevice` is `tl.extra.libdevice`."""


def memrealtime():
    """Can be named, but not called."""
    raise ValueError("`hip.memrealtime` is not supported: a kernel cannot read an AMD GPU's clock")

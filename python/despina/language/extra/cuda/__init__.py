"""Functions for NVIDIA GPUs."""

from ..._declarations import members as _members
from . import gdc, libdevice, utils

__all__ = ["gdc", "libdevice", "utils"]
__all__ += _members("cuda")
globals().update(_members("cuda"))

"""Functions for NVIDIA GPUs."""

from ..._declarations import members as _members
from . import libdevice

__all__ = ["libdevice"]
__all__ += _members("cuda")
globals().update(_members("cuda"))

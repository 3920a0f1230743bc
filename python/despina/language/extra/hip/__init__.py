"""Functions for AMD GPUs."""

from ..._declarations import members as _members
from . import libdevice, utils

__all__ = ["libdevice", "utils"]
__all__ += _members("hip")
globals().update(_members("hip"))

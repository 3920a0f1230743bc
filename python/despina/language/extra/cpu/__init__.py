"""Where libraries look for libdevice when their device is the CPU."""

from . import libdevice

__all__ = ["libdevice"]

"""Functions outside the core of the language."""

from . import cpu, cuda, libdevice

__all__ = ["cpu", "cuda", "libdevice"]

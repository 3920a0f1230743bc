"""AMD's MI300 series."""

from . import compiler, driver

__all__ = ["compiler", "driver"]

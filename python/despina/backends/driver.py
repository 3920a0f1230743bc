"""Triton's place for the base of the drivers."""

from ..runtime.driver import Driver as DriverBase

__all__ = ["DriverBase"]

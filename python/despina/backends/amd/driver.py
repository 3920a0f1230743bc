"""Triton's place for the driver of AMD's GPUs."""

from ...runtime.driver import HIPDriver

__all__ = ["HIPDriver"]

"""NVIDIA's GPUs, from sm_80 on."""

from . import compiler, driver

__all__ = ["compiler", "driver"]

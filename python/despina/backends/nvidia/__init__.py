"""NVIDIA's GPUs, from sm_75 on."""

from . import compiler, driver

__all__ = ["compiler", "driver"]

"""Triton's place for the driver of NVIDIA's GPUs."""

from ...runtime.driver import CudaDriver

__all__ = ["CudaDriver"]

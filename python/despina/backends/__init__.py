"""The two kinds of target. Despina has no plug-in back ends."""

from typing import NamedTuple

from ..runtime.driver import CpuDriver, CudaDriver
from . import compiler, cpu, driver, nvidia
from .compiler import BaseBackend
from .driver import DriverBase

__all__ = ["Backend", "BaseBackend", "DriverBase", "backends", "compiler", "cpu", "driver", "nvidia"]


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[DriverBase]


backends = {"nvidia": Backend(nvidia.compiler.CUDABackend, CudaDriver), "cpu": Backend(cpu.CPUBackend, CpuDriver)}

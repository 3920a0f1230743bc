"""The three kinds of target. Despina has no plug-in back ends."""

from typing import NamedTuple

from ..runtime.driver import CpuDriver, CudaDriver, HIPDriver
from . import amd, compiler, cpu, driver, nvidia
from .compiler import BaseBackend
from .driver import DriverBase

__all__ = ["Backend", "BaseBackend", "DriverBase", "amd", "backends", "compiler", "cpu", "driver", "nvidia"]


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[DriverBase]


backends = {
    "nvidia": Backend(nvidia.compiler.CUDABackend, CudaDriver),
    "amd": Backend(amd.compiler.HIPBackend, HIPDriver),
    "cpu": Backend(cpu.CPUBackend, CpuDriver),
}

"""The options of AMD's GPUs."""

import dataclasses

from ..compiler import BaseBackend, Options


@dataclasses.dataclass(frozen=True)
class HIPOptions(Options):
    """Those added here are accepted, and have no effect."""

    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4b8", "fp8e4nv", "fp8e5", "fp8e5b16")
    allow_flush_denorm: bool = False
    arch: str | None = None
    backend_name: str = "hip"
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    instrumentation_mode: str = ""
    kpack: int = 1
    matrix_instr_nonkdim: int = 0
    schedule_hint: str = "none"
    warp_size: int = 64
    waves_per_eu: int = 0


class HIPBackend(BaseBackend):
    name = "hip"
    options = HIPOptions

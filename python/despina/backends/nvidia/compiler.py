"""The options and the limits of NVIDIA's GPUs."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ... import _tools
from ..compiler import BaseBackend, GPUTarget, Options


@dataclasses.dataclass(frozen=True)
class CUDAOptions(Options):
    """Those added here are accepted, and have no effect."""

    default_dot_input_precision: str = "tf32"
    arch: str | None = None
    backend_name: str = "cuda"
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    enable_reflect_ftz: bool = True
    instrumentation_mode: str = ""
    launch_pdl: bool = False
    ptx_options: str | None = None
    ptx_version: int | None = None
    warp_size: int = 32


class CUDABackend(BaseBackend):
    name = "cuda"
    options = CUDAOptions


def min_dot_size(target: GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """The least M, N and K for two element types. Despina takes any sizes, but a tensor core's K is at least this."""
    return lambda left, right: (1, 1, 32 if left.scalar.primitive_bitwidth == 8 else 16)


class NvidiaTool(NamedTuple):
    path: str
    version: str


def get_ptxas(arch: int) -> NvidiaTool:
    """The assembler, with its release such as "13.0". Libraries choose their inline PTX by that."""
    version = re.findall(r"release (\d+\.\d+)", _tools.run("ptxas", "--version"))[0]
    return NvidiaTool(_tools.find("ptxas"), version)

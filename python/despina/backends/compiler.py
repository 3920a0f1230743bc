"""What a kernel is compiled for, and with which options."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from .._devices import GPUTarget
from .._internals.backend import MlirBackend

__all__ = ["BaseBackend", "GPUTarget", "Options"]


@dataclasses.dataclass(frozen=True)
class Options:
    """Those that a launch takes on every target."""

    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    debug: bool = False
    enable_fp_fusion: bool = True
    launch_cooperative_grid: bool = False
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5")
    max_num_imprecise_acc_default: int | None = None
    extern_libs: Any = None
    ir_override: str | None = None
    sanitize_overflow: bool = True


class BaseBackend(MlirBackend):
    name: ClassVar[str]
    options: ClassVar[type[Options]] = Options

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    @classmethod
    def supports_target(cls, target: GPUTarget) -> bool:
        return target.backend == cls.name

    def hash(self) -> str:
        """Names the target, for others' cache keys. `triton_key` names the compiler."""
        return f"{self.name}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        """Leaves out what is not an option of this target."""
        known = {field.name for field in dataclasses.fields(self.options)}
        return self.options(**{name: value for name, value in options.items() if name in known and value is not None})

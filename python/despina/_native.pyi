"""The native module, from python/bindings. Wherever a GPU is named by its index, -1 stands for the CPU."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal

class Settings:
    """What the environment said when a kernel was defined."""

    @property
    def interprets(self) -> bool: ...
    @property
    def emulates(self) -> int: ...
    @property
    def strict(self) -> bool: ...
    @property
    def architecture(self) -> int: ...

class Launcher:
    """A JITFunction's compiled code."""

    def __init__(
        self,
        function: Any,
        settings: Settings,
        parameters: list[Any],
        fixed: dict[int, Any],
        options: dict[str, Any],
        /,
    ) -> None:
        """The values in `fixed` replace whatever a launch gives at those positions."""

    def fix_code(self, name: str, standalone: bool, /) -> None:
        """Gives all variants one name. For `standalone`, see CompileOptions in include/despina/kernel.h."""

    def specialize(self, arguments: tuple[Any, ...], target: str, /) -> Specialization: ...
    def parameters(self) -> list[tuple[str, bool, bool]]:
        """Each one's name, whether it is a constexpr, and whether it has a type. A signature may have changed these."""

    def variants(
        self, arguments: tuple[Any, ...], grid: tuple[int, ...], target: str, options: Settings, has_its_own: bool, /
    ) -> Variants: ...

class Variants:
    """See include/despina/c_source.h."""

    @property
    def values(self) -> list[tuple[str, int, bool]]:
        """For each of the code's parameters: its type, its bits, and whether it is written through."""

    @property
    def meaning(self) -> str: ...
    @property
    def is_reproducible(self) -> bool: ...

def record_launches(recorder: Callable[..., Callable[[], Any] | None] | None, /) -> None:
    """Before each launch that is no trial, the recorder gets the fields of `_export.launches.Launch`. What it gives is
    called afterwards."""

def check_target(target: str, /) -> None: ...
def c_source(name: str, tables: list[list[Variants]], /) -> tuple[str, list[tuple[int, str, str]]]:
    """The text, and for each omission its table, its target and the reason."""

def c_interface() -> str: ...
def c_literal(text: bytes, /) -> str: ...
def c_identifier(text: bytes, /) -> str: ...
def is_free_c_name(name: str, /) -> bool: ...
def memory_contents(address: int, size: int, gpu: int, stream: int, /) -> bytes | None: ...

class Specialization:
    """See include/despina/specialization.h."""

    def hash(self) -> str: ...
    def forms(self) -> dict[str, Any]: ...
    def memory_uses(self) -> list[tuple[bool, bool]]:
        """For each parameter, whether it is read and whether it is written."""

    def compile(self) -> tuple[str, bytes, str, int, int]:
        """The artifact's origin, contents, entry, threads and shared bytes."""

    @staticmethod
    def binary_of(contents: bytes, /) -> bytes: ...
    def adopt(self, origin: str, contents: bytes, /) -> None: ...

class CompiledKernel:
    def hash(self) -> str: ...
    def forms(self) -> dict[str, Any]: ...
    def gpu(self) -> int: ...
    def is_hip(self) -> bool: ...
    def resources(self) -> tuple[int, int, int, int]:
        """Threads, shared bytes, registers and spilled bytes."""

class Report:
    """Explanations, in UTF-8."""

    def text(self) -> bytes: ...
    def html(self) -> bytes: ...

def new_report() -> Report: ...
def swap_report(report: Report | None, /) -> Report | None:
    """From now on launches are explained in this report. Gives the one before."""

def connect(bridge: ModuleType) -> None: ...
def annotated_type(words: str) -> str: ...
def connect_language(host: ModuleType) -> None: ...
def declarations() -> list[Any]: ...
def read_settings(follows_triton_37: bool, /) -> Settings: ...
def bind_grid(kernel: Any, grid: Any) -> Callable[..., Any]: ...
def run_jit(function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
def run_autotuner(tuner: Any, /, *args: Any, **kwargs: Any) -> Any: ...
def run_heuristics(heuristics: Any, /, *args: Any, **kwargs: Any) -> Any: ...
def run_compiled(launcher: Launcher, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
def observe_launches(observer: Callable[..., Callable[[], Any] | None] | None, /) -> None:
    """Before each launch, the observer gets the CompiledKernel, the grid (None in a warm-up), the stream and the
    arguments. What it gives is called afterwards."""

def view_dlpack(capsule: Any) -> tuple[int, str, int, bool, tuple[int, int], bool]:
    """The address, the element type, the GPU, whether that is AMD's, its memory, and whether it is read-only."""

class Trials:
    """Launches of one JITFunction that leave memory as they found it. See include/despina/tuning.h."""

    def __init__(self, function: Any, budget_seconds: float, shows_results: bool, caller_restores: bool, /) -> None: ...
    def run(self, launch: Callable[[], Any], /) -> None:
        """Within this call, the function's launches are trials."""

    def time(self, launch: Callable[[], Any], /) -> list[float]: ...
    def undo(self) -> None: ...
    def close(self) -> None: ...

def choose(
    kernel: str,
    count: int,
    gpu: int,
    compile: Callable[[int], Any],
    measure: Callable[[int], float],
    record: str,
    ignores_record: bool,
    /,
) -> tuple[int, Literal["timed", "remembered", "untimed", "provisional"], float]:
    """The winner's index, how it was chosen, and its seconds."""

def compile_all(count: int, compile: Callable[[int], Any], /) -> None: ...
def gpu_of(address: int, /) -> tuple[int, bool] | None:
    """The index, and whether it is AMD's."""

def cuda_device_count() -> int: ...
def hip_device_count() -> int: ...
def device_properties(gpu: int, is_hip: bool = False) -> dict[str, Any]: ...
def gpu_model(name: str, /) -> dict[str, Any]:
    """The properties of the card that stands for an architecture, such as "sm_90"."""

def emulate(architecture: int, vet_launch: Callable[[Any, dict[str, Any]], None], /) -> None:
    """From now on, launches on the CPU stand in for that GPU's. Each first shows its function and its arguments."""

def swap_checks(checks: bool, /) -> bool:
    """Whether every launch is checked from now on, whatever its kernel's settings. Gives the answer before."""

def find_tool(name: str, /) -> str | None:
    """The path of one of NVIDIA's programs, such as "ptxas"."""

def cache_directory() -> str: ...
def build_key() -> str: ...
def cache_load(key: str) -> str | None: ...
def cache_store(key: str, value: str) -> None: ...
def redirect(
    interprets: bool | None = None,
    architecture: int = 0,
    gpu: int | None = None,
    on_storage: Callable[[int, int], None] | None = None,
    is_hip: bool = False,
) -> None:
    """For the tests: sends every launch to one back end. With `gpu`, host tensors pass for that device's memory."""

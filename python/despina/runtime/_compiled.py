"""What `compile`, a launch or `warmup` gives back."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from .. import _devices, _native, knobs
from .._devices import CPU, GPUTarget
from .._internals.arguments import mangle_type
from ..tools.disasm import get_sass
from . import _lookahead
from ._signature import ASTSource
from .jit import JITFunction

_THIS_PROCESS = os.urandom(8)

_BINARIES = {"cuda": "cubin", "hip": "hsaco"}

_NOT_STANDALONE = (
    "only Despina can launch this code. Standalone code, as AOTInductor and cpp_wrapper need, is for a GPU and takes "
    "no TensorDescriptor from the host: make descriptors in the kernel"
)


class KernelMetadata(NamedTuple):
    """The options, with `num_warps` as the compiler chose it, and `shared` in bytes."""

    name: str
    hash: str
    target: GPUTarget
    shared: int
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    debug: bool = False
    enable_fp_fusion: bool = True
    launch_cooperative_grid: bool = False


def _metadata(name: str, hash: str, target: GPUTarget, threads: int, shared: int, options: Any) -> KernelMetadata:
    given = {key: value for key, value in options.items() if key in KernelMetadata._field_defaults}
    if threads:
        given["num_warps"] = threads // target.warp_size
    return KernelMetadata(name, hash, target, shared, **given)


def _named_as_in_triton(forms: dict[str, Any], target: GPUTarget) -> dict[str, Any]:
    names = {"llvm": "llir", "asm": "amdgcn"} if target.backend == "hip" else {}
    return {names.get(name, name): form for name, form in forms.items()}


class LazyDict:
    """What a launch hook is given. `get()` works it out."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.extras: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def add(self, func: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.extras.append((func, args))

    def get(self) -> dict[str, Any]:
        while self.extras:
            func, args = self.extras.pop(0)
            self.data |= func(*args)
        return self.data


class _Forms(dict[str, Any]):
    """Disassembles on demand. `reason` says why a binary may be missing."""

    def __init__(self, forms: dict[str, Any], reason: str = "nothing assembled one") -> None:
        super().__init__(forms)
        self.reason = reason

    def __missing__(self, name: str) -> str:
        if name != "sass":
            raise KeyError(f"there is no {name}, since {self.reason}" if name in _BINARIES.values() else name)
        sass = self[name] = get_sass(self["cubin"])
        return sass


class CompiledKernel:
    """A kernel compiled for a signature, with no device. It can be pickled, and is loaded when it is first used.

    Standalone code is right for all arguments that fit the signature, so others may launch it. Any other is that for
    the likeliest arguments, and a launch with others, such as tensors that overlap, compiles again.
    """

    # PyTorch rebuilds this from its `__dict__`, in which it sets `module`, `function` and `run` to None.
    module: Any = None
    function: int | None = None
    packed_metadata = ()

    def __init__(
        self, src: ASTSource, target: GPUTarget, options: dict[str, Any], standalone: bool, searched: tuple[str, ...]
    ) -> None:
        """`searched` names the constants that a search will double and halve, if there will be one."""
        self.src = src
        self._searched = searched
        self._made_in = _THIS_PROCESS
        self.name = src._code_name()
        self._options = options
        self._standalone = standalone
        specialization = src._specialize(self._launcher(), target)
        interprets = src.fn._settings.interprets
        origin, code, entry, threads, shared = (
            ("", b"", "", 0, 0) if interprets else self._compile(specialization, target)
        )
        self._artifact = origin, code
        self.hash = specialization.hash()
        self.metadata = _metadata(entry or self.name, self.hash, target, threads, shared, options)

    def _compile(self, specialization: _native.Specialization, target: GPUTarget) -> Any:
        def at(point: _lookahead.Point) -> _native.Specialization:
            *sizes, warps = point
            constants: dict[Any, Any] = dict(self.src.constants)
            constants |= zip(map(self.src._path_of, self._searched), sizes, strict=True)
            other = ASTSource(self.src.fn, self.src.signature, constants, self.src.attrs)
            return other._specialize(other._launcher(self._options | {"num_warps": warps}, self._standalone), target)

        return self._search().compile(self._point(), specialization, at) if self._searched else specialization.compile()

    def _search(self) -> _lookahead.Search:
        return _lookahead.search_for(hash(self.src.fn.src))

    def _point(self) -> _lookahead.Point:
        constants = self.src._constants_by_name()
        return (*(constants[name] for name in self._searched), self._options.get("num_warps", 4))

    def _launcher(self) -> _native.Launcher:
        return self.src._launcher(self._options, self._standalone)

    @cached_property
    def asm(self) -> dict[str, Any]:
        """The program at each step: "ir" and "optimized"; then "ptx", "cubin" and "sass" for NVIDIA, "llir",
        "amdgcn" and "hsaco" for AMD, or "llvm" and "asm" for a CPU."""
        target = self.metadata.target
        forms = _named_as_in_triton(self.src._specialize(self._launcher(), target).forms(), target)
        name = _BINARIES.get(target.backend, "")
        forms.pop(name, None)
        if not self._standalone:
            return _Forms(forms, _NOT_STANDALONE)
        # That of the artifact, since `metadata` describes it, and another process may have had another `ptxas`.
        binary = self._artifact[1] and _native.Specialization.binary_of(self._artifact[1])
        return _Forms(forms | {name: binary}) if binary else _Forms(forms, "no `ptxas` assembled the code")

    def _init_handles(self) -> None:
        """Loads the kernel onto the current device. Raises OutOfResources if it does not fit."""
        if self.module is not None:
            return
        target = self.metadata.target
        gpu = CPU if target.backend == "cpu" else _devices.current_gpu()
        if target.backend != "cpu" and (gpu == CPU or _devices.uses_hip() != (target.backend == "hip")):
            name = f"sm_{target.arch}" if target.backend == "cuda" else target.arch
            lacking = "no GPU" if gpu == CPU else "only another vendor's GPU"
            raise RuntimeError(f"{self.name}() was compiled for {name}, but there is {lacking} to load it onto")
        launcher = self._launcher()
        if self._made_in != _THIS_PROCESS:
            self.src._specialize(launcher, target).adopt(*self._artifact)
        if self._searched:
            self._search().note_loaded(self._point())
        self.run = partial(_native.run_compiled, launcher, self.src.fn)
        self.function = 0
        examples = self.src._examples(CPU if _devices.emulated else gpu)
        self.module = self.run(0, 0, 0, None, *[None] * 5, *examples)._native, launcher

    @cached_property
    def run(self) -> Callable[..., Any]:
        """Takes the grid's three sizes, a stream, five values that it ignores, and then all the kernel's arguments."""
        self._init_handles()
        return self.run

    def _resources(self) -> tuple[int, int, int, int]:
        self._init_handles()
        return self.module[0].resources()  # type: ignore[no-any-return]

    @property
    def n_regs(self) -> int:
        """Registers for each thread. It is 1 on a CPU, since programs divide by it."""
        registers = self._resources()[2]
        if registers == 0 and _devices.emulated:
            warnings.warn("n_regs is unknown without ptxas: pip install nvidia-cuda-nvcc", RuntimeWarning, stacklevel=2)
        return max(registers, 1)

    @property
    def n_spills(self) -> int:
        """Words of local memory for each thread."""
        return self._resources()[3] // 4

    def launch_metadata(self, grid: Sequence[int], stream: int | None, *args: Any) -> LazyDict | None:
        """What the launch hooks are given, or None if there are none."""
        if not (knobs.runtime.launch_enter_hook or knobs.runtime.launch_exit_hook):
            return None
        metadata, fn = LazyDict({"name": self.name, "function": self.function, "stream": stream}), self.src.fn
        if fn.launch_metadata is not None:
            metadata.add(fn.launch_metadata, (grid, self.metadata, dict(zip(fn.arg_names, args, strict=False))))
        return metadata

    def _by_name(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """All the kernel's arguments, from all of them or from all but the constants."""
        names, constants = self.src.fn.arg_names, self.src._constants_by_name()
        given = names if len(arguments) >= len(names) else [name for name in names if name not in constants]
        if len(arguments) > len(given):
            raise TypeError(f"{self.name}() takes {len(given)} arguments, but got {len(arguments)}")
        return constants | dict(zip(given, arguments, strict=False))

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., Any]:
        """Launches with the same options. The constexpr arguments may be left out."""

        def launch(*arguments: Any, stream: Any = None) -> Any:
            self._init_handles()
            return self.run(*(*grid, 1, 1)[:3], stream, *[None] * 5, **self._by_name(arguments))

        return launch

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("module", "function", "run")}


class LaunchedKernel(CompiledKernel):
    """The specialisation that a launch got, on its device."""

    function = 0

    def __init__(
        self,
        fn: JITFunction[Any],
        launcher: _native.Launcher,
        native: _native.CompiledKernel,
        arguments: dict[str, Any],
        options: dict[str, Any],
    ) -> None:
        constants: dict[Any, Any] = {param.name: arguments[param.name] for param in fn.params if param.is_constexpr}
        signature = {name: "constexpr" if name in constants else mangle_type(arguments[name]) for name in arguments}
        self.src = ASTSource(fn, signature, constants)
        self.name = fn._name_for(arguments)
        self.module = native, launcher  # the second owns the first
        self._native = native
        self._options = options
        self._is_news = bool(knobs.runtime.jit_post_compile_hook) and launcher is vars(fn).get("_launcher")

    @cached_property
    def asm(self) -> dict[str, Any]:
        return _Forms(_named_as_in_triton(self._native.forms(), self.metadata.target))

    @cached_property
    def hash(self) -> str:  # type: ignore[override]
        return self._native.hash()

    @cached_property
    def metadata(self) -> KernelMetadata:  # type: ignore[override]
        threads, shared, _, _ = self._resources()
        target = _devices.target_of(self._native.gpu(), self._native.is_hip())
        return _metadata(self.name, self.hash, target, threads, shared, self._options)

    @cached_property
    def run(self) -> Callable[..., Any]:
        fn, fixed = self.src.fn, {path[0]: value for path, value in self.src.constants.items()}
        return partial(_native.run_compiled, _native.Launcher(fn, fn._settings, fn.params, fixed, self._options), fn)

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., Any]:
        """Arguments that do not suit this specialisation get one that they do suit."""
        fn = self.src.fn
        options = {name: value for name, value in self._options.items() if name not in fn.arg_names}
        return lambda *arguments, **stream: fn[grid](**self._by_name(arguments), **options, **stream)

    def _take_news(self, is_warmup: bool) -> dict[str, Any] | None:
        """The arguments of `jit_post_compile_hook`, once, if that was set when this was compiled."""
        if not self._is_news:
            return None
        self._is_news = False
        fn, signature = self.src.fn, self.src.signature
        details = self._options | {"key": self.hash, "signature": signature, "constants": self.src.constants}
        details |= {"device": max(self._native.gpu(), 0), "is_warmup": is_warmup, "num_ctas": 1, "configs": [{}]}
        return {
            "key": self.hash,
            "repr": f"{fn.__qualname__}({', '.join(f'{name}: {kind}' for name, kind in signature.items())})",
            "fn": SimpleNamespace(module=fn.module, name=fn.__qualname__, jit_function=fn),
            "compile": details,
            "is_manual_warmup": is_warmup,
            "already_compiled": False,
        }

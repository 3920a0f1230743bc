"""`@jit`, and the stand-ins for tensors that a launch accepts."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from types import ModuleType, SimpleNamespace
from typing import Any, Generic, TypeVar, overload

from .. import _native, _release, _source, language
from .._internals._utils import find_paths_if, get_iterable_path
from .._internals.arguments import mangle_type, native_specialize_impl
from .._tensors import TensorWrapper
from ..language._decorators import ConstexprFunction, constexpr_function
from . import _pickling
from ._async_compile import active_mode

__all__ = [
    "ConstexprFunction",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "find_paths_if",
    "get_iterable_path",
    "jit",
    "mangle_type",
    "native_specialize_impl",
    "reinterpret",
]

T = TypeVar("T")


def _read_settings() -> _native.Settings:
    return _native.read_settings(_release.followed() != _release.RELEASES[0])


class KernelInterface(Generic[T]):
    """Anything that is launched as `kernel[grid](...)`, which means `kernel.run(..., grid=grid, warmup=False)`."""

    __getitem__ = _native.bind_grid

    def run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no run()")

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compiles without launching. A dtype may stand for a tensor."""
        work = partial(self.run, *map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)
        return mode.submit(work) if (mode := active_mode.get()) else work()


def _spell(annotation: Any) -> str:
    """An annotation, given as an object or as text, without its module."""
    if annotation is inspect.Parameter.empty:
        return ""
    if isinstance(annotation, language.dtype):
        return str(annotation._signature)
    name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", str(annotation))
    return re.sub(r"[\w.]+\.", "", name.strip("'\" "))


class KernelParam:
    """One parameter of a kernel."""

    def __init__(
        self, num: int, param: inspect.Parameter, do_not_specialize: bool, do_not_specialize_on_alignment: bool
    ) -> None:
        self.num = num
        self.name = param.name
        self.default = param.default
        self.has_default = param.default is not inspect.Parameter.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self.annotation = _spell(param.annotation)
        self.is_constexpr = "constexpr" in self.annotation
        self.is_const = self.annotation == "const" or "*k" in self.annotation_type

    @property
    def annotation_type(self) -> str:
        """The type that a number is converted to, as signatures spell it; otherwise empty."""
        return "" if self.annotation == "int" else _native.annotated_type(self.annotation)


class JITFunction(KernelInterface[T]):
    """A function in the kernel language. It is launched as a kernel, or called from one."""

    __despina_jit__ = True

    def __init__(
        self,
        fn: Any,
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[..., str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        if not inspect.isfunction(fn):
            raise TypeError(f"`jit` takes a function, not a {type(fn).__name__}; put it nearest to the `def`")
        self.fn: Any = fn
        self._definition: Any = fn  # PyTorch erases `fn` and `__globals__` before it pickles a kernel
        self.used_global_vals: dict[Any, Any] = {}
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__module__ = self.module = fn.__module__
        self.__doc__ = fn.__doc__
        self.__globals__ = fn.__globals__
        self.version = version
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., Any]] = []
        self._repr = repr
        # Now, as the file may have changed by the first launch, and so may the environment.
        self._file_lines, self._first_index = _source.find_lines(inspect.unwrap(fn))
        self.starting_line_number = self._first_index + 1
        self._settings = _read_settings()
        self._edited_source: str | None = None

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self._definition)

    @cached_property
    def params(self) -> list[KernelParam]:
        return [
            KernelParam(
                num,
                param,
                num in self.do_not_specialize or name in self.do_not_specialize,
                num in self.do_not_specialize_on_alignment or name in self.do_not_specialize_on_alignment,
            )
            for num, (name, param) in enumerate(self.signature.parameters.items())
        ]

    @cached_property
    def arg_names(self) -> list[str]:
        return [param.name for param in self.params]

    @property
    def constexprs(self) -> list[int]:
        return [param.num for param in self.params if param.is_constexpr]

    @cached_property
    def _launcher(self) -> _native.Launcher:
        # Threads that get here together must all take the same one.
        new = _native.Launcher(self, self._settings, self.params, {}, {})
        launcher: _native.Launcher = vars(self).setdefault("_launcher", new)
        return launcher

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Takes `grid` and `warmup`, besides the kernel's arguments and options. Gives the CompiledKernel."""
        return _native.run_jit(self, *args, **kwargs)

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        """Has `hook` called with the arguments of each launch."""
        self.pre_run_hooks.append(hook)

    @cached_property
    def raw_src(self) -> list[str]:
        return list(inspect.getblock(self._file_lines[self._first_index :]))

    @property
    def src(self) -> str:
        """The text, from `def` on."""
        if self._edited_source is not None:
            return self._edited_source
        return _source.from_def("".join(self.raw_src))

    def _unsafe_update_src(self, new_src: str) -> None:
        self._edited_source = new_src
        vars(self).pop("_launcher", None)

    def _despina_source(self) -> tuple[str, str, int]:
        """The path, the text and its first line's number, for the compiler."""
        path = inspect.unwrap(self._definition).__code__.co_filename
        return path, self._edited_source or "".join(self.raw_src), self.starting_line_number

    def get_capture_scope(self) -> dict[str, Any]:
        return {**self._definition.__globals__, **inspect.getclosurevars(self._definition).nonlocals}

    @property
    def cache_key(self) -> str:
        """A hash of this function's text, and of the jit functions and constants that it names."""
        import hashlib

        return hashlib.sha256("\n".join(self._dependencies(set())).encode()).hexdigest()

    def _dependencies(self, seen: set[int]) -> Iterable[str]:
        seen.add(id(self))
        yield self.src
        scope = self.get_capture_scope()
        for name, member in sorted(set(re.findall(r"(\w+)(?:\.(\w+))?", self.src))):
            value = scope.get(name)
            if isinstance(value, ModuleType):
                value = vars(value).get(member)
            if isinstance(value, JITFunction) and id(value) not in seen:
                yield from value._dependencies(seen)
            elif isinstance(value, ConstexprFunction):
                yield value.src
            elif isinstance(value, (int, float, str, language.constexpr)):
                yield f"{name}.{member} = {value!r}"

    def repr(self, specialization: Any) -> str:
        return self._repr(specialization) if self._repr else self.__name__

    def _name_for(self, arguments: dict[str, Any]) -> str:
        """What `repr` makes of a launch. It takes an integer that is 1 for a constant, as Triton does."""
        if not self._repr:
            return self.__name__
        signature = {
            param.name: "constexpr"
            if param.is_constexpr
            else mangle_type(arguments[param.name], not param.do_not_specialize)
            for param in self.params
        }
        constants = {name: arguments[name] for name, kind in signature.items() if kind == "constexpr"}
        return self.repr(SimpleNamespace(signature=signature, constants=constants))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.__name__
        raise RuntimeError(f"{name}() is a jit function: launch it as {name}[grid](...), or call it from a kernel")

    def __copy__(self) -> "JITFunction[T]":
        return self

    def __deepcopy__(self, memo: Any) -> "JITFunction[T]":
        return self

    def __reduce__(self) -> Any:
        """By name, as functions are, if that finds it. Otherwise by value."""
        path = self.__qualname__.split(".")
        found = reduce(lambda owner, name: getattr(owner, name, None), path, sys.modules.get(self.module))
        return self.__qualname__ if found is self else (_pickling.loads, (_pickling.dumps(self),))  # type: ignore[comparison-overlap]

    def _state(self) -> dict[str, Any]:
        """All but what belongs to this process."""
        remade = ("_launcher", "_settings", "_hash_lock", "__globals__", "signature", "params", "device_caches")
        return {name: value for name, value in vars(self).items() if name not in remade}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, __globals__=state["_definition"].__globals__, _settings=_read_settings())

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"


@overload
def jit(fn: T) -> JITFunction[T]: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[T], JITFunction[T]]: ...


def jit(  # type: ignore[misc]
    fn: Any = None,
    *,
    version: Any = None,
    repr: Callable[..., str] | None = None,
    launch_metadata: Callable[..., Any] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Any:
    """Marks a function as written in the kernel language.

    A launch compiles code of its own for integers that are 1 or negative, and for the alignment of integers and
    tensors. `do_not_specialize` lists, by name or position, the parameters for which it should do neither, and
    `do_not_specialize_on_alignment` those for which it should not do the second. `debug` compiles assertions.
    """

    def decorate(function: T) -> JITFunction[T]:
        return JITFunction(
            function, version, do_not_specialize, do_not_specialize_on_alignment, debug, noinline, repr, launch_metadata
        )

    return decorate if fn is None else decorate(fn)


class MockTensor:
    """Stands for an aligned tensor of some dtype in `warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        is_foreign_dtype = type(arg).__module__ in ("torch", "numpy.dtypes") and "dtype" in type(arg).__name__.lower()
        return MockTensor(arg) if is_foreign_dtype else arg

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @staticmethod
    def data_ptr() -> int:
        return 0


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """The same memory, with its bits read as `dtype`."""
    base = tensor.base if isinstance(tensor, TensorWrapper) else tensor
    if not hasattr(base, "dtype"):
        raise TypeError(f"reinterpret() takes a tensor, not a {type(tensor).__name__}")
    return base if base is not tensor and dtype == base.dtype else TensorWrapper(base, dtype)

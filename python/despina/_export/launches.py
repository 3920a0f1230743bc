"""A launch as the native code reports it, and its arguments taken apart."""

import enum
import inspect
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _native, _tensors, language
from .._devices import CPU, target_of
from ..language._constexpr import unwrap
from ..runtime._bridge import Category, category_of
from ..runtime._compiled import LaunchedKernel
from ..runtime.autotuner import Config
from ..runtime.jit import JITFunction
from ..tools.tensor_descriptor import TensorDescriptor

_TENSORS = (Category.TORCH_TENSOR, Category.NUMPY_ARRAY, Category.TENSOR, Category.UNKNOWN)


class Declaration(NamedTuple):
    name: str
    is_constexpr: bool
    is_annotated: bool


class Launch(NamedTuple):
    compiled: LaunchedKernel
    arguments: dict[str, Any]  # all of them, by name
    positional_count: int
    keywords: dict[str, Any]  # the caller's and the decorators'
    decorators: list[tuple[Any, Config | None]]  # outermost first, and perhaps other kernels' too
    grid: Any  # as it was given
    sizes: tuple[int, int, int]
    options: _native.Settings
    gpu: int
    stream: int

    @property
    def kernel(self) -> JITFunction[Any]:
        return self.compiled.src.fn

    @property
    def _launcher(self) -> _native.Launcher:
        return self.compiled.module[1]  # type: ignore[no-any-return]

    @property
    def parameters(self) -> list[Declaration]:
        return [Declaration(*each) for each in self._launcher.parameters()]

    @property
    def target(self) -> str:
        if self.gpu != CPU:
            backend, arch, _ = target_of(self.gpu)
            return str(arch) if backend == "hip" else f"sm_{self.options.architecture or arch}"
        return f"sm_{self.options.emulates}" if self.options.emulates else "cpu"

    def variants(self, target: str, changes: dict[str, Any]) -> _native.Variants:
        """With `changes`, of a launch that was not made."""
        given = self.arguments | changes
        values = (
            given[name] if is_constexpr else _with_no_device(given[name]) for name, is_constexpr, _ in self.parameters
        )
        return self._launcher.variants(tuple(values), self.sizes, target, self.options, not changes)


def _describe(tensor: Any) -> _tensors.Description:
    description = _tensors.describe(tensor)
    assert not isinstance(description, str), "the launch has read it"
    if description.reach == (0, 0) and hasattr(tensor, "__array_interface__"):
        description = description._replace(reach=description.extent)
    return description._replace(capsule=None, stream=None)


def _with_no_device(argument: Any) -> Any:
    if argument is None:
        return None
    if isinstance(argument, (tuple, list)):
        items = map(_with_no_device, argument)
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    category = category_of(type(argument))
    if category == Category.DESCRIPTOR:
        base = _with_no_device(argument.base)
        return TensorDescriptor(base, argument.shape, argument.strides, argument.block_shape, argument.padding)
    return _tensors.Imaginary(_describe(argument)._replace(gpu=None)) if category in _TENSORS else argument


class Kind(enum.Enum):
    NONE = enum.auto()
    CONSTANT = enum.auto()
    TENSOR = enum.auto()
    DESCRIPTOR = enum.auto()
    FLAG = enum.auto()
    INTEGER = enum.auto()
    UNSIGNED = enum.auto()  # one that int64_t may not hold
    REAL = enum.auto()
    BITS = enum.auto()  # a float that C has no type for


class Layout(NamedTuple):
    """Of a tensor descriptor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]
    pads_with_nan: bool


@dataclass(frozen=True)
class Leaf:
    """An argument, or an item of a tuple that is one. It keeps no tensor alive."""

    parameter: str
    name: str  # such as "sizes[0]"
    kind: Kind
    value: Any = None  # a constant, a number, or a descriptor's Layout
    type: str = ""  # of a number or a tensor's elements, as signatures spell it
    tensor: _tensors.Description | None = None
    is_written: bool = False
    is_annotated: bool = False
    is_constexpr: bool = False

    @property
    def selector(self) -> Any:
        """All that C tests of it to choose a variant."""
        if self.kind == Kind.DESCRIPTOR:
            return self.type, self.value.block_shape, self.value.pads_with_nan
        if self.kind != Kind.CONSTANT:
            return self.kind, self.type
        is_whole = isinstance(self.value, int) or (isinstance(self.value, float) and self.value.is_integer())
        return text_of(int(self.value) if is_whole else self.value)


def text_of(constant: Any) -> str:
    """How C names a compile-time value that it has no type for."""
    constant = unwrap(constant)
    if isinstance(constant, enum.Enum):
        return str(constant.name)
    if isinstance(constant, (tuple, list)):
        return f"({', '.join(map(text_of, constant))})"
    if isinstance(constant, language.dtype):
        return str(constant._signature)
    if isinstance(constant, JITFunction) or inspect.isroutine(constant) or inspect.isclass(constant):
        return str(constant.__name__)
    text = str(constant)
    return type(constant).__name__ if " at 0x" in text and not isinstance(constant, str) else text


def _plain(constant: Any) -> Any:
    """With NumPy's numbers as Python's."""
    convert = {Category.FLAG: bool, Category.INTEGER: operator.index, Category.REAL: float}
    constant = unwrap(constant)
    category = Category(category_of(type(constant)))
    return convert[category](constant) if category in convert and type(constant) is not bool else constant


def leaves_of(launch: Launch, arguments: dict[str, Any], variants: _native.Variants) -> list[Leaf]:
    values = iter(variants.values)

    def number(argument: Any) -> tuple[Kind, Any, str]:
        spelling, bits, _ = next(values)
        if spelling in ("fp32", "fp64"):
            return Kind.REAL, float(argument), spelling
        if spelling == "u64" or spelling.startswith("*"):
            return Kind.UNSIGNED, bits, "u64"
        if spelling[0] in "fb":
            return Kind.BITS, bits, spelling
        return (Kind.FLAG, bool(argument), "i1") if spelling == "i1" else (Kind.INTEGER, int(argument), spelling)

    def flatten(parameter: Declaration, name: str, argument: Any) -> Iterator[Leaf]:
        category = Category.CONSTANT if parameter.is_constexpr or argument is None else category_of(type(argument))
        if isinstance(argument, (tuple, list)) and not parameter.is_constexpr:
            for index, item in enumerate(argument):
                yield from flatten(parameter, f"{name}[{index}]", item)
        elif category in (Category.FLAG, Category.INTEGER, Category.REAL):
            yield Leaf(parameter.name, name, *number(argument), is_annotated=parameter.is_annotated)
        elif category in _TENSORS:
            tensor = _describe(argument)
            yield Leaf(parameter.name, name, Kind.TENSOR, None, tensor.element_type, tensor, next(values)[2])
        elif category == Category.DESCRIPTOR:
            tensor, is_written = _describe(argument.base), next(values)[2]
            shape, strides, block = (
                tuple(map(int, x)) for x in (argument.shape, argument.strides, argument.block_shape)
            )
            for _ in shape + strides:
                next(values)
            layout = Layout(shape, strides, block, argument.padding == "nan")
            yield Leaf(parameter.name, name, Kind.DESCRIPTOR, layout, tensor.element_type, tensor, is_written)
        else:
            constant = _plain(argument)
            kind = Kind.NONE if constant is None else Kind.CONSTANT
            yield Leaf(parameter.name, name, kind, constant, is_constexpr=parameter.is_constexpr)

    leaves = [leaf for each in launch.parameters for leaf in flatten(each, each.name, arguments[each.name])]
    assert next(values, None) is None, "the arguments are taken apart here as a launch takes them apart"
    return leaves

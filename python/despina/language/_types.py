"""The language's types, as Python code sees them."""

import enum
import math
import re
from collections.abc import Iterable
from typing import Any, ClassVar

from ._declarations import OBJECTS, stands_for

# For each float: its public name, its mantissa's bits and its exponent's bias.
_FLOATS = {
    "fp8e4b15": ("float8e4b15", 3, 15),
    "fp8e4nv": ("float8e4nv", 3, 7),
    "fp8e4b8": ("float8e4b8", 3, 8),
    "fp8e5": ("float8e5", 2, 15),
    "fp8e5b16": ("float8e5b16", 2, 16),
    "fp16": ("float16", 10, 15),
    "bf16": ("bfloat16", 7, 127),
    "fp32": ("float32", 23, 127),
    "fp64": ("float64", 52, 1023),
}


def _unwrap(value: Any) -> Any:
    return value.value if hasattr(type(value), "_despina_wraps") else value


@stands_for("language.dtype")
class dtype:
    """The type of one element."""

    SINT_TYPES: ClassVar = ["int8", "int16", "int32", "int64"]
    UINT_TYPES: ClassVar = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES: ClassVar = list(_FLOATS)
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES: ClassVar = ["void"]

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    def __init__(self, name: str) -> None:
        self.name: str = _unwrap(name)
        if not dtype.is_dtype(self.name):
            raise ValueError(f"there is no dtype {self.name!r}")
        self._signature = re.sub(r"^(u|i)i?nt", r"\1", self.name)
        digits = re.search(r"\d+", self.name)
        self.primitive_bitwidth = int(digits[0]) if digits else 0
        self.itemsize = (self.primitive_bitwidth + 7) // 8
        if self.is_int():
            self.int_bitwidth = self.primitive_bitwidth
            self.int_signedness = dtype.SIGNEDNESS.SIGNED if self.is_int_signed() else dtype.SIGNEDNESS.UNSIGNED
        elif self.is_floating():
            _, self.fp_mantissa_width, self.exponent_bias = _FLOATS[self.name]

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def is_int_signed(self) -> bool:
        return self.name in dtype.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in dtype.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_floating(self) -> bool:
        return self.name in _FLOATS

    def is_standard_floating(self) -> bool:
        return self.name in dtype.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        return -self.get_int_max_value() - 1 if self.is_int_signed() else 0

    @property
    def scalar(self) -> "dtype":
        return self

    def codegen_name(self) -> str:
        return _FLOATS[self.name][0] if self.is_floating() else self.name

    def __eq__(self, other: object) -> bool:
        other = _unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}"


@stands_for("language.pointer_type")
class pointer_type(dtype):
    """The type of a pointer."""

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty: dtype = _unwrap(element_ty)
        if not isinstance(self.element_ty, dtype):
            raise TypeError(f"a pointer points to a dtype, not to a {type(self.element_ty).__name__}")
        self.address_space = address_space
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"
        self._signature = ("*k" if const else "*") + self.element_ty._signature
        self.primitive_bitwidth, self.itemsize = 64, 8

    def __repr__(self) -> str:
        return self.name


@stands_for("language.block_type")
class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: dtype, shape: Iterable[int]) -> None:
        self.element_ty: dtype = _unwrap(element_ty)
        self.shape = tuple(_unwrap(size) for size in shape)
        self.numel = math.prod(self.shape)
        self.nbytes = self.numel * self.element_ty.itemsize
        self.name = f"<{self.shape}, {self.element_ty}>"
        self._signature = self.element_ty._signature

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    def __repr__(self) -> str:
        return self.name


def _define(name: str) -> dtype:
    """One of the element types, with its predicate: `is_fp16()` for "fp16"."""
    setattr(dtype, f"is_{name}", lambda self: self.name == name)
    defined = dtype(name)
    OBJECTS[f"language.{defined.codegen_name()}"] = defined
    return defined


_BY_SIGNATURE = {each._signature: each for each in map(_define, dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES)}
_BY_SIGNATURE["u1"] = _BY_SIGNATURE["i1"]
void = _define("void")
OBJECTS["language.pi32_t"] = pointer_type(_BY_SIGNATURE["i32"])


def str_to_ty(name: str, c: Any = None) -> dtype:
    """The type that a signature spells as "i32" or "*fp16"."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    if name not in _BY_SIGNATURE:
        raise ValueError(f"there is no type {name!r}")
    return _BY_SIGNATURE[name]


@stands_for("language.get_int_dtype")
def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of that width."""
    return str_to_ty(f"{'i' if signed else 'u'}{bitwidth}")


@stands_for("language.PropagateNan")
class PropagateNan(enum.IntEnum):
    """Whether a minimum or a maximum passes NaN on or ignores it."""

    NONE = 0
    ALL = 0xFFFF


@stands_for("language.const")
class const:
    """As an annotation, marks a pointer that the kernel only reads through."""


@stands_for("language.tensor")
class tensor:
    """A run-time scalar or tile. There are none outside a kernel: the class is for annotations and `isinstance`."""


@stands_for("language.tensor_descriptor")
class tensor_descriptor:
    """What `make_tensor_descriptor` gives, and what a `TensorDescriptor` argument becomes, inside a kernel."""


@stands_for("language.tuple")
class kernel_tuple(tuple[Any, ...]):
    """A tuple."""

"""The parameters of an exported function: their C types, and how a call's values are told apart and passed on."""

import math
from collections.abc import Callable

from .. import language
from . import c
from .launches import Kind, Leaf, text_of

_TYPES = {
    Kind.TENSOR: "despina_tensor",
    Kind.DESCRIPTOR: "despina_descriptor",
    Kind.FLAG: "bool",
    Kind.INTEGER: "int64_t",
    Kind.UNSIGNED: "uint64_t",
    Kind.REAL: "double",
}
_TEXT = "const char*"


def _width(spelling: str) -> int:
    return 8 if spelling.startswith("fp8") or spelling == "i1" else int(spelling.lstrip("iufpb"))


def _type_of_constants(values: list[object]) -> str:
    if all(type(value) is bool for value in values):
        return "bool"
    if all(type(value) in (bool, int) and abs(value) < 1 << 63 for value in values):  # type: ignore[arg-type]
        return "int64_t"
    if all(type(value) is float or (type(value) is int and abs(value) <= 1 << 53) for value in values):
        return "double"
    is_element_type = (isinstance(value, language.dtype) and text_of(value).isalnum() for value in values)
    return "despina_dtype" if all(is_element_type) else _TEXT


class Parameter:
    """Made from what the launches passed for it, which is of one kind or None."""

    def __init__(self, name: str, leaves: list[Leaf]) -> None:
        self.name, self.leaves = name, leaves
        given = [leaf for leaf in leaves if leaf.kind != Kind.NONE]
        if not given:
            self.type = _TEXT if leaves[0].is_constexpr else "despina_tensor"
        elif given[0].kind == Kind.CONSTANT:
            self.type = _type_of_constants([leaf.value for leaf in given])
        else:
            self.type = _TYPES.get(given[0].kind) or f"uint{_width(given[0].type)}_t"
        self.is_written = any(leaf.is_written for leaf in given)
        # A number that may be None is passed by address.
        self.is_optional = len(given) < len(leaves) and not self.type.startswith("despina") and self.type != _TEXT
        self.value = f"(*{name})" if self.is_optional else name

    @property
    def declaration(self) -> str:
        return f"const {self.type}* {self.name}" if self.is_optional else f"{self.type} {self.name}"

    def matches(self, leaf: Leaf, has_own_block: bool = True) -> list[str]:
        """The conditions under which a call's argument has the leaf's type, or is that constant."""
        if self.type == "despina_descriptor":
            conditions = [f"{self.name}.base.dtype == {c.dtype(leaf.type or 'none')}"]
            return conditions + (self._matches_layout(leaf, has_own_block) if leaf.tensor else [])
        if self.type == "despina_tensor":
            return [f"{self.name}.dtype == {c.dtype(leaf.type or 'none')}"]
        if self.type == "despina_dtype":
            return [f"{self.name} == {self._constant(leaf)}"]
        if leaf.kind == Kind.NONE:
            return [f"!{self.name}"]
        if self.type == _TEXT:
            return [f"despina_says({self.name}, {self._constant(leaf)})"]
        is_given = [self.name] if self.is_optional else []
        if leaf.kind != Kind.CONSTANT:
            return is_given + has_type_of(leaf, self.value)
        is_nan = self.type == "double" and math.isnan(leaf.value)
        return [*is_given, f"isnan({self.value})" if is_nan else f"{self.value} == {self._constant(leaf)}"]

    def _matches_layout(self, leaf: Leaf, has_own_block: bool) -> list[str]:
        block = leaf.value.block_shape
        conditions = [
            f"{self.name}.rank == {len(block)}",
            f"{self.name}.pads_with_nan == {int(leaf.value.pads_with_nan)}",
        ]
        conditions += [f"despina_within({self.name}.shape[{axis}], 0, INT32_MAX)" for axis in range(len(block))]
        if has_own_block:
            conditions += [f"{self.name}.block_shape[{axis}] == {size}" for axis, size in enumerate(block)]
        return conditions

    def _constant(self, leaf: Leaf) -> str:
        if self.type == "despina_dtype":
            return c.dtype("none" if leaf.kind == Kind.NONE else text_of(leaf.value))
        if self.type == _TEXT:
            return "NULL" if leaf.kind == Kind.NONE else c.string(text_of(leaf.value))
        return c.real(leaf.value) if self.type == "double" else c.integer(leaf.value)

    def spell(self, leaf: Leaf, spell_tensor: Callable[[Leaf], str]) -> str:
        """The argument that a launch passed."""
        if self.type in ("despina_tensor", "despina_descriptor") and leaf.kind == Kind.NONE:
            return f"({self.type}){{0}}"
        if leaf.kind == Kind.TENSOR:
            return spell_tensor(leaf)
        if leaf.kind == Kind.DESCRIPTOR:
            *axes, pads_with_nan = leaf.value
            lists = ", ".join("{" + ", ".join(map(c.integer, sizes)) + "}" for sizes in axes)
            return f"(despina_descriptor){{{spell_tensor(leaf)}, {len(axes[0])}, {lists}, {int(pads_with_nan)}}}"
        if self.is_optional:
            return "NULL" if leaf.kind == Kind.NONE else f"&({self.type}){{{self._constant(leaf)}}}"
        return self._constant(leaf)

    def describe(self, leaf: Leaf) -> str:
        """What a call must pass to get the leaf's variant, in words."""
        if leaf.kind == Kind.NONE:
            return "None"
        if leaf.kind == Kind.DESCRIPTOR:
            return f"tensordesc<{leaf.type}{list(leaf.value.block_shape)}>"
        if leaf.kind == Kind.CONSTANT:
            return f'"{text_of(leaf.value)}"' if self.type == _TEXT else text_of(leaf.value)
        is_large = leaf.type in ("i64", "u64") and not leaf.is_annotated
        return f"*{leaf.type}" if leaf.tensor else f"{leaf.type} (too large for less)" if is_large else leaf.type


def has_type_of(leaf: Leaf, number: str) -> list[str]:
    """An integer's type comes from its value, as in Python, since arithmetic in a wider one gives other results."""
    if leaf.kind == Kind.UNSIGNED and not leaf.is_annotated:
        return [f"{number} > INT64_MAX"]
    if leaf.kind != Kind.INTEGER:
        return []
    if leaf.type == "i64":
        return [] if leaf.is_annotated else [f"!despina_within({number}, INT32_MIN, INT32_MAX)"]
    bits = _width(leaf.type)
    limits = f"INT{bits}_MIN, INT{bits}_MAX" if leaf.type[0] == "i" else f"0, UINT{bits}_MAX"
    return [f"despina_within({number}, {limits})"]


def values_of(leaf: Leaf, argument: str) -> list[tuple[str, str]]:
    """What the code is given for it: the `values` and `sizes` of a `despina_call`."""
    if leaf.kind == Kind.TENSOR:
        return [(f"(uintptr_t){argument}.data", f"{argument}.bytes")]
    if leaf.kind == Kind.DESCRIPTOR:
        axes = range(len(leaf.value.shape))
        numbers = [f"(uint64_t){argument}.{field}[{axis}]" for field in ("shape", "strides") for axis in axes]
        return [(f"(uintptr_t){argument}.base.data", f"{argument}.base.bytes"), *((each, "0") for each in numbers)]
    if leaf.kind == Kind.REAL:
        return [(f"despina_bits_of_{leaf.type}({argument})", "0")]
    return [] if leaf.kind in (Kind.NONE, Kind.CONSTANT) else [(f"(uint{_width(leaf.type)}_t){argument}", "0")]

"""Tells whether two Python objects compile alike.

Their own `==` cannot: it takes 4 for 4.0, and may leave fields out. Their identity cannot either, as a launch often
makes its options anew. So an object that defines `==` stands for its type and all its contents, and any other for
itself. Pickling does the walk, and its bytes are the fingerprint; they are never read back.
"""

import enum
import io
import pickle
import sys
import types
from typing import Any, NamedTuple

_MOST_OBJECTS = 1 << 17  # more than the largest tuple that a kernel can hold
_MOST_ELEMENTS = 4096
_PLAIN = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set, frozenset)
_NAMED = (type, enum.Enum, types.ModuleType, types.CodeType)
_PICKLING_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")


class Snapshot(NamedTuple):
    fingerprint: bytes
    held: list[Any]  # the objects whose addresses are in it
    is_opaque: bool = False  # its contents cannot be walked, so the fingerprint is its address


class _Walker(pickle.Pickler):
    def __init__(self, file: io.BytesIO, ignores_identity: bool) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # so that the bytes do not depend on which parts are shared
        self.ignores_identity = ignores_identity
        self.held: list[Any] = []
        self.count = 0

    def persistent_id(self, value: Any) -> int | None:
        self.count += 1
        if self.count > _MOST_OBJECTS:
            raise pickle.PicklingError("too large, or inside itself")
        if type(value) in _PLAIN or _stands_for_contents(value, self.ignores_identity):
            return None
        self.held.append(value)
        return id(value)

    def reducer_override(self, value: Any) -> Any:
        parts: tuple[Any, ...]
        if isinstance(value, types.MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__code__, id(value.__globals__), value.__defaults__, value.__kwdefaults__, cells
        elif _is_tensor(value):
            parts = value.dtype, tuple(value.shape), repr(value.tolist())
        elif _is_array(value) and value.size > _MOST_ELEMENTS:
            self.held.append(value)
            parts = value.ctypes.data, value.shape, value.strides, value.dtype
        else:
            return NotImplemented
        return type(value), parts


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "data_ptr")


def _is_array(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def _stands_for_contents(value: Any, ignores_identity: bool) -> bool:
    kind: Any = type(value)
    if isinstance(value, _NAMED) or hasattr(kind, "__despina_jit__"):
        return False
    if isinstance(value, types.BuiltinFunctionType):
        return not isinstance(value.__self__, (types.ModuleType, type(None)))
    if _is_tensor(value):
        return ignores_identity and value.numel() <= _MOST_ELEMENTS
    # A class that chooses what is pickled may leave out what a kernel reads.
    if hasattr(value, "__dict__") and any(
        isinstance(getattr(kind, hook, None), types.FunctionType) for hook in _PICKLING_HOOKS
    ):
        return False
    return ignores_identity or kind.__eq__ is not object.__eq__ or kind.__module__ == "functools"


def take_snapshot(value: Any, ignores_identity: bool = False) -> Snapshot:
    """Of any value. With `ignores_identity`, all that can be is taken by its contents, whether or not it has `==`."""
    file = io.BytesIO()
    walker = _Walker(file, ignores_identity)
    try:
        walker.dump(value)
    except Exception:  # an object's own pickling may raise anything
        return Snapshot(str(id(value)).encode(), [value], is_opaque=True)
    return Snapshot(file.getvalue(), walker.held)


def snapshot(value: Any) -> Snapshot | None:
    """None if the object stands for itself."""
    return take_snapshot(value) if _stands_for_contents(value, ignores_identity=False) else None

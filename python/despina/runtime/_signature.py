"""A kernel whose arguments are given as types, and arguments that stand for those types."""

import copy
import hashlib
import re
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from .. import _native, _tensors, language
from .._devices import GPUTarget, is_hip
from .._internals import ttir
from ..errors import CompilationError
from ..tools.tensor_descriptor import TensorDescriptor
from .jit import JITFunction, KernelParam

Path = tuple[int, ...]
"""A parameter's position, and then positions in its nested tuples."""

_EXAMPLE_BYTES = 1 << 16


class ASTSource:
    """What `compile` takes. `signature` gives each parameter a type such as "*fp16", "i32" or "constexpr", `constexprs`
    gives values by name or by path, and `attrs` promises multiples, as in `{(0,): [["tt.divisibility", 16]]}`."""

    ext = "ttir"

    def __init__(
        self,
        fn: JITFunction[Any],
        signature: Mapping[str, Any],
        constexprs: Mapping[str | Path, Any] | None = None,
        attrs: Mapping[Path, Any] | None = None,
    ) -> None:
        if not isinstance(fn, JITFunction):
            raise TypeError(f"ASTSource takes a jit function, not a {type(fn).__name__}")
        self.fn = fn
        self.name = fn.__name__
        self.signature = dict(signature)
        self.constants = {self._path_of(key): value for key, value in (constexprs or {}).items()}
        self.attrs = dict(attrs or {})
        for name in self.signature:
            self._path_of(name)

    def _path_of(self, key: str | Path) -> Path:
        if isinstance(key, tuple):
            return key
        if key not in self.fn.arg_names:
            raise ValueError(f"{self.name}() has no parameter {key!r}")
        return (self.fn.arg_names.index(key),)

    def hash(self) -> str:
        parts = self.fn.cache_key, self.signature, sorted(self.constants.items()), sorted(self.attrs.items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def make_ir(self, target: GPUTarget, options: Any, codegen_fns: Any, module_map: Any, context: Any) -> ttir.Module:
        """For PyTorch, which asks only what is done to each tensor."""
        # Some releases give numbers as constants too, with made-up values. No branch may be dropped for those.
        kinds = [self.signature.get(name, "constexpr") for name in self.fn.arg_names]
        constants: dict[str | Path, Any] = {
            path: value for path, value in self.constants.items() if kinds[path[0]] == "constexpr" or len(path) > 1
        }
        ones = {path: value for path, value in self.constants.items() if type(value) is int and value == 1}
        # But a kernel may need a 1 to be a constant, as Inductor will make it. One that needs more cannot be launched.
        uses = self._memory_uses(target, constants, constants | ones, self.constants)
        positions = (position for position in range(len(kinds)) if (position,) not in self.constants)
        return ttir.Module(self.name, [(kinds[position], uses[position]) for position in positions])

    def _memory_uses(self, target: GPUTarget, constants: Any, *others: Any) -> list[tuple[bool, bool]]:
        """With the first set of constants that compiles."""
        source = ASTSource(self.fn, self.signature, constants, self.attrs)
        try:
            return source._specialize(source._launcher({}), target).memory_uses()
        except CompilationError:
            if not others:
                raise
            return self._memory_uses(target, *others)

    def _launcher(self, options: dict[str, Any], standalone: bool = False) -> _native.Launcher:
        """One that gives its arguments the signature's types, whatever their values."""
        fixed = {path[0]: value for path, value in self.constants.items() if len(path) == 1}
        parameters = [self._typed(param, param.num in fixed, standalone) for param in self.fn.params]
        launcher = _native.Launcher(self.fn, self.fn._settings, parameters, fixed, options)
        launcher.fix_code(self._code_name(), standalone)
        return launcher

    def _constants_by_name(self) -> dict[str, Any]:
        return {self.fn.arg_names[path[0]]: value for path, value in self.constants.items() if len(path) == 1}

    def _code_name(self) -> str:
        """The function's, or what `jit(repr=...)` makes of this signature."""
        unnamed = {name: None for name, kind in self.signature.items() if kind == "constexpr"}
        return self.fn.repr(SimpleNamespace(signature=self.signature, constants=unnamed | self._constants_by_name()))

    def _has_descriptor(self) -> bool:
        return "tensordesc" in repr(self.signature.values())

    def _divisor(self, path: Path) -> int:
        return min(int(dict(self.attrs.get(path, ())).get("tt.divisibility", 1)), 16)

    def _promises_alignment(self, position: int) -> bool:
        return any(path[0] == position and self._divisor(path) > 1 for path in self.attrs)

    def _typed(self, declared: KernelParam, is_constant: bool, standalone: bool) -> KernelParam:
        param, kind = copy.copy(declared), self.signature.get(declared.name, "constexpr")
        if standalone:
            param.do_not_specialize = False
            param.do_not_specialize_on_alignment = not self._promises_alignment(param.num)
        if is_constant:
            param.is_constexpr = True
        elif isinstance(kind, str) and not kind.startswith(("constexpr", "tensordesc")):
            param.annotation = language.str_to_ty(kind)._signature
            param.is_const |= kind.startswith("*k")
        return param

    def _specialize(self, launcher: _native.Launcher, target: GPUTarget) -> _native.Specialization:
        names = {"cpu": "cpu", "cuda": f"sm_{self.fn._settings.architecture or target.arch}", "hip": str(target.arch)}
        return launcher.specialize(self._examples(None), names[target.backend])

    def _examples(self, gpu: int | None) -> tuple[Any, ...]:
        """The likeliest arguments: positive numbers, and small tensors that do not overlap. These are aligned, but in a
        parameter with promises only as far as those go."""
        addresses = iter(range(_EXAMPLE_BYTES, 1 << 62, 2 * _EXAMPLE_BYTES))
        return tuple(
            param.default
            if param.has_default and param.name not in self.signature and (param.num,) not in self.constants
            else self._example(self.signature.get(param.name, "constexpr"), (param.num,), addresses, gpu)
            for param in self.fn.params
        )

    def _example(self, kind: Any, path: Path, addresses: Iterator[int], gpu: int | None) -> Any:
        if path in self.constants:
            return self.constants[path]
        if isinstance(kind, tuple):
            items = [self._example(item, (*path, index), addresses, gpu) for index, item in enumerate(kind)]
            return type(kind)(*items) if hasattr(kind, "_fields") else tuple(items)
        if kind == "constexpr":
            raise ValueError(f"{self.name}() is given neither a type nor a value for {self.fn.arg_names[path[0]]!r}")
        if descriptor := re.fullmatch(r"tensordesc<(\w+)\[([\d, ]+)\].*>", kind):
            block = [int(size) for size in descriptor[2].split(",")]
            base = _example_tensor(language.str_to_ty(descriptor[1]), next(addresses), gpu)
            return TensorDescriptor(base, [16] * len(block), [16] * (len(block) - 1) + [1], block)
        dtype: Any = language.str_to_ty(kind)
        if dtype.is_ptr():
            element_bytes = 8 if dtype.element_ty.is_ptr() else max(dtype.element_ty.primitive_bitwidth // 8, 1)
            offset = max(self._divisor(path), element_bytes) % 16 if self._promises_alignment(path[0]) else 0
            return _example_tensor(dtype.element_ty, next(addresses) + offset, gpu)
        integer = dict(self.attrs.get(path, ())).get("despina.example", 3 * self._divisor(path))
        return 1.0 if dtype.is_floating() else True if dtype.is_bool() else integer


def _example_tensor(dtype: Any, address: int, gpu: int | None) -> _tensors.Imaginary:
    reach = address, _EXAMPLE_BYTES
    return _tensors.Imaginary(_tensors.Description(address, dtype._signature, gpu, reach, is_hip=is_hip(gpu)))

"""The steps of Triton's `JITFunction.run`, which Helion and vLLM take one by one to compile ahead.

Despina's own launches take none of these steps, and find the result in the disk cache.
"""

from collections import defaultdict
from functools import cached_property, partial
from typing import Any, NoReturn

from ..compiler import ASTSource, compile, make_backend
from ..runtime import jit
from ..runtime.driver import driver
from ..runtime.jit import JITFunction
from ._utils import find_paths_if, get_iterable_path
from .arguments import mangle_type


def _bind(fn: JITFunction[Any], /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The arguments by name, each one's type and attribute, and the options."""
    options = {name: kwargs.pop(name) for name in list(kwargs) if name not in fn.arg_names}
    bound = fn.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    specialization = [
        ("constexpr", value) if param.is_constexpr else (param.annotation_type or mangle_type(value), _attribute(value))
        for param, value in zip(fn.params, bound.arguments.values(), strict=True)
    ]
    return dict(bound.arguments), specialization, options


def _attribute(value: Any) -> str | None:
    """A launch knows more about an integer than Triton's "D" can say, so this gives the integer itself."""
    if hasattr(value, "data_ptr"):
        return "D" if value.data_ptr() % 16 == 0 else ""
    return f"={value}" if type(value) is int else None


def _pack_args(
    fn: JITFunction[Any], backend: Any, kwargs: Any, arguments: dict[str, Any], specialization: Any, options: Any
) -> tuple[Any, dict[str, Any], dict[Any, Any], dict[Any, Any]]:
    """From the binder's results to the options, signature, constants and attributes that compiling takes."""
    kinds, attributes = ([entry[side] for entry in specialization[: len(arguments)]] for side in (0, 1))
    constant_paths = find_paths_if(kinds, lambda _, kind: kind == "constexpr")
    constants = {path: get_iterable_path(list(arguments.values()), path) for path in constant_paths}
    attrs = {
        (position,): backend.parse_attr(attribute)
        for position, attribute in enumerate(attributes)
        if attribute and (position,) not in constants
    }
    return backend.parse_options(options), dict(zip(arguments, kinds, strict=True)), constants, attrs


def compute_cache_key(kernel_key_cache: Any, specialization: Any, options: Any) -> str:
    """Tells the binder's results apart, within one process."""
    return f"{specialization}{options}"


def serialize_specialization_data(
    name: str, signature: Any, constants: Any, attrs: Any, options: Any, key: Any, target: Any = None
) -> NoReturn:
    """Libraries wrap this. Despina never calls it."""
    raise NotImplementedError("Despina has no `preload` to read this: call `warmup`, which fills the disk cache")


def _compile_ahead(src: ASTSource, target: Any = None, options: Any = None) -> Any:
    return compile(src, target, {**(options or {}), "standalone": False})


def _new_cache(fn: JITFunction[Any]) -> tuple[Any, ...]:
    target = driver.active.get_current_target()
    return {}, {}, target, make_backend(target), partial(_bind, fn)


def extend_jit_functions() -> None:
    kind: Any = JITFunction
    kind.ASTSource, kind.compile = ASTSource, staticmethod(_compile_ahead)
    kind.create_binder, kind._pack_args = _new_cache, _pack_args
    kind.device_caches = cached_property(lambda fn: defaultdict(partial(_new_cache, fn)))
    kind.device_caches.__set_name__(kind, "device_caches")
    vars(jit).update(compute_cache_key=compute_cache_key, serialize_specialization_data=serialize_specialization_data)

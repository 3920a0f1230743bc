"""The steps of Triton's `JITFunction.run`, for tuners such as Helion's that take them one by one to compile ahead.

Despina's own launches take none of these steps, and find the result in the disk cache.
"""

from collections import defaultdict
from functools import cached_property, partial
from typing import Any

from ..compiler import ASTSource, compile, make_backend
from ..runtime.driver import driver
from ..runtime.jit import JITFunction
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
    return f"={value}" if type(value) is int else None


def _compile_ahead(src: ASTSource, target: Any = None, options: Any = None) -> Any:
    return compile(src, target, {**(options or {}), "standalone": False})


def _new_cache(fn: JITFunction[Any]) -> tuple[Any, ...]:
    target = driver.active.get_current_target()
    return {}, {}, target, make_backend(target), partial(_bind, fn)


def extend_jit_functions() -> None:
    kind: Any = JITFunction
    kind.ASTSource, kind.compile = ASTSource, staticmethod(_compile_ahead)
    kind.device_caches = cached_property(lambda fn: defaultdict(partial(_new_cache, fn)))
    kind.device_caches.__set_name__(kind, "device_caches")

"""The hooks of `knobs.runtime`. The native launch knows only whether any is set, so that none costs nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

from . import _native

Hook = Callable[..., Any]

hooks: dict[str, Any] = {}
"""By the name of the knob: a HookChain, a plain function, or None."""


class HookChain:
    """Functions that are called in turn, with the same arguments. It is false while there are none."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Hook] = []
        self.reversed = reversed

    def add(self, func: Hook) -> None:
        if func not in self.calls:
            self.calls.append(func)
        _tell_launchers()

    def remove(self, func: Hook) -> None:
        if func in self.calls:
            self.calls.remove(func)
        _tell_launchers()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for call in self.calls[:: -1 if self.reversed else 1]:
            call(*args, **kwargs)

    def __bool__(self) -> bool:
        return bool(self.calls)


def set_hook(name: str, hook: Any) -> None:
    hooks[name] = hook
    _tell_launchers()


def _tell_launchers() -> None:
    _native.observe_launches(_observe if any(hooks.values()) else None)


def _observe(
    compiled: Any, grid: tuple[int, int, int] | None, stream: int, arguments: dict[str, Any]
) -> Callable[[], Any] | None:
    if (details := compiled._take_news(is_warmup=grid is None)) and (hook := hooks["jit_post_compile_hook"]):
        hook(**details)
    if grid is None or 0 in grid:
        return None
    metadata = compiled.launch_metadata(grid, stream, *arguments.values())
    if before := hooks["launch_enter_hook"]:
        before(metadata)
    return partial(after, metadata) if (after := hooks["launch_exit_hook"]) else None

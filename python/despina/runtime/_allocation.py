"""Triton's hook for scratch memory."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

Allocator = Callable[[int, int, int | None], Any]


class NullAllocator:
    """Libraries look for this, to learn that the program has set no allocator."""

    def __call__(self, size: int, alignment: int, stream: int | None) -> NoReturn:
        raise RuntimeError("no allocator has been set")


_NONE_SET = NullAllocator()
_allocator: ContextVar[Allocator] = ContextVar("_allocator", default=_NONE_SET)


def set_allocator(allocator: Allocator) -> None:
    """Keeps the allocator that Triton needs for tensor descriptors. Despina's kernels need no scratch memory."""
    _allocator.set(allocator)

"""Triton's hook for scratch memory."""

from collections.abc import Callable
from typing import Any


def set_allocator(allocator: Callable[[int, int, int | None], Any]) -> None:
    """Accepts the allocator that Triton needs for tensor descriptors. Despina's kernels need no scratch memory."""

"""Names the targets. Despina has no plug-in back ends."""

from . import compiler

backends: dict[str, object] = {}

__all__ = ["backends", "compiler"]

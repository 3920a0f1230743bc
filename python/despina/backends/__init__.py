"""Names the targets. Despina has no plug-in back ends."""

from . import compiler

__all__ = ["compiler"]

"""The math functions of the language."""

from ._declarations import members as _members

globals().update(_members("language", "math", "arithmetic"))

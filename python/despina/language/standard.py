"""Triton's place for the builtins that it writes in the language itself."""

from ._declarations import members as _members

globals().update(_members("language"))

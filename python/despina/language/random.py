"""The random numbers of the language."""

from ._declarations import members as _members

globals().update(_members("language", "random"))

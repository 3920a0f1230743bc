"""Triton's place for `num_warps` and its like."""

from ..._declarations import members as _members

globals().update(_members("hip"))

"""Triton's place for `num_warps`, `smid` and their like."""

from ..._declarations import members as _members

globals().update(_members("cuda"))

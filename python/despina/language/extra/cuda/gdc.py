"""Triton's place for `gdc_wait` and `gdc_launch_dependents`."""

from ..._declarations import members as _members

globals().update(_members("cuda"))

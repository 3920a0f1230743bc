"""What exists only to look like Triton's internals, to those who reach into them. PyTorch is the chief of those.

`_C` and `_utils` here are `triton._C` and `triton._utils`.
"""

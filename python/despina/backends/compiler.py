"""What a kernel is compiled for."""

from typing import NamedTuple


class GPUTarget(NamedTuple):
    backend: str  # "cuda" or "cpu"
    arch: int | str  # a compute capability such as 90, or a processor
    warp_size: int

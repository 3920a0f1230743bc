"""The processor of this machine."""

from .compiler import BaseBackend


class CPUBackend(BaseBackend):
    name = "cpu"

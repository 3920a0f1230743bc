"""Benchmarks take their baseline from Triton's binding of cuBLAS. This one reaches it through PyTorch."""

from types import SimpleNamespace
from typing import Any


class CublasLt:
    def __init__(self, workspace: Any) -> None:
        import torch

        self._torch: Any = torch
        self._one = torch.ones((), device=workspace.device)

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        """c[M, N] = a[M, K] @ b[N, K].T"""
        if a.element_size() == 1:
            self._torch._scaled_mm(a, b.T, self._one, self._one, out_dtype=c.dtype, out=c)
        else:
            self._torch.mm(a, b.T, out=c)


cublas = SimpleNamespace(CublasLt=CublasLt)

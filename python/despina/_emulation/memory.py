"""Which memory counts as the GPU's.

The mark is on the storage, as a real device is, so views, parameters and saved tensors need no care. PyTorch keeps a
storage's Python object for as long as the memory lives.
"""

import threading
from typing import Any

import torch

from .. import _devices

GPU = torch.device("cuda", 0)

_MARK = "_despina_allocation"
_PINNED = "_despina_is_pinned"
_BLOCK_BYTES = 512


class Allocation:
    """Counts a storage's bytes while it lives, in blocks as PyTorch's allocator does."""

    total = 0
    peak = 0

    def __init__(self, size: int) -> None:
        self.size = -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
        Allocation.total += self.size
        if Allocation.total > capacity():
            raise torch.OutOfMemoryError(
                f"CUDA out of memory. Tried to allocate {size / 2**30:.2f} GiB. The emulated GPU has "
                f"{capacity() / 2**30:.2f} GiB, of which {(Allocation.total - self.size) / 2**30:.2f} GiB is in use."
            )
        Allocation.peak = max(Allocation.peak, Allocation.total)

    def __del__(self) -> None:
        type(self).total -= self.size


class _LatestGradient(threading.local):
    """Where autograd is at work, and so where the zeros belong that it makes from nothing."""

    is_on_gpu = False


latest_gradient = _LatestGradient()


def capacity() -> int:
    return int(_devices.properties_of(0)["total_memory"])


def means_gpu(device: Any) -> bool:
    """Whether a `device` argument names the GPU. It is an error to name a second one."""
    index = device
    if not isinstance(device, int):
        device = torch.device(device)
        if device.type != "cuda":
            return False
        index = device.index
    if index:
        raise RuntimeError(f"CUDA error: invalid device ordinal: there is one emulated GPU, so no cuda:{index}")
    return True


def storage_of(tensor: torch.Tensor) -> Any:
    """None for a tensor that is on neither the host nor the GPU, such as a meta tensor."""
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        if not tensor.is_cpu or tensor.is_mkldnn:
            return None
        if tensor.layout not in (torch.strided, torch.jagged):
            tensor = tensor._values() if tensor.is_sparse else tensor.values()
        return tensor.untyped_storage()


def is_marked(storage: Any) -> bool:
    return hasattr(storage, _MARK)


def mark(storage: Any, on_gpu: bool = True) -> None:
    if storage is None or is_marked(storage) == on_gpu:
        return
    if on_gpu:
        setattr(storage, _MARK, Allocation(storage.nbytes()))
    else:
        delattr(storage, _MARK)


def is_on_gpu(tensor: torch.Tensor) -> bool:
    return is_marked(storage_of(tensor))


def pin(tensor: torch.Tensor) -> torch.Tensor:
    setattr(storage_of(tensor), _PINNED, True)
    return tensor


def is_pinned(tensor: torch.Tensor, device: Any = None) -> bool:
    return hasattr(storage_of(tensor), _PINNED)

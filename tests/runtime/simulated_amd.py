"""For scripts that use the AMD simulator as HIP, with no redirection: arrays on its GPU, and its state."""

import ctypes
import os
from types import SimpleNamespace

import numpy as np

hip = ctypes.CDLL(os.environ["DESPINA_HIP_RUNTIME"])
hip.simulatorTakeLog.restype = ctypes.c_char_p


class RocmArray:
    """Offers DLPack, and notes the stream that it is told of. `host` is the same memory."""

    def __init__(self, host, device_type=10):
        self.host, self.device_type = host, device_type
        hip.simulatorRegisterMemory(ctypes.c_void_p(host.ctypes.data), ctypes.c_size_t(host.nbytes))

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, max_version, stream=None):
        self.stream = stream
        capsule = self.host.__dlpack__()
        find = ctypes.pythonapi.PyCapsule_GetPointer
        find.restype = ctypes.POINTER(ctypes.c_int)
        find(ctypes.py_object(capsule), b"dltensor")[2] = self.device_type
        return capsule


def ones(size=8, device_type=10):
    return RocmArray(np.ones(size, "float32"), device_type)


def log():
    return hip.simulatorTakeLog().decode().splitlines()


def set_conditions(largest_allocation=-1, is_capturing=False, is_busy=False):
    hip.simulatorSetConditions(ctypes.c_size_t(largest_allocation), is_capturing, is_busy)


def torch_for_rocm(stream):
    """PyTorch, passing for its build for ROCm, with this as its current stream."""
    import torch

    torch.version.hip, torch.version.cuda = "7.1", None
    torch.cuda.is_available = lambda: True
    torch.cuda.current_device = lambda: 0
    torch.cuda.current_stream = lambda device=None: SimpleNamespace(cuda_stream=stream)
    return torch


def as_tensor(array):
    """A real tensor on "cuda" over a vector's memory. PyTorch itself cannot compute with it."""
    import torch

    host, device = array.host, torch.device("cuda", 0)
    storage = torch._C._construct_storage_from_data_pointer(host.ctypes.data, device, host.nbytes)
    layout = dict(size=host.shape, stride=(1,), storage_offset=0, dtype=torch.float32, device=device)
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout, storage)

"""Tensors from any library. Plain PyTorch tensors and NumPy arrays are read natively, and seldom come here."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _devices, _native
from ._devices import CPU, current_stream

_TYPES = {
    "bool": "i1",
    "int1": "i1",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


_LEGACY_STREAM = 1  # the protocols' name for the default stream, since 0 could mean either of CUDA's two
_DLPACK_CUDA, _DLPACK_ROCM, _DLPACK_CUDA_MANAGED = 2, 10, 13

Span = tuple[int, int]
"""An address and a number of bytes. Both are 0 if they are not known."""


class Description(NamedTuple):
    address: int
    element_type: str
    gpu: int | None  # an index, CPU, or None where it is not known
    reach: Span = (0, 0)  # the memory that a kernel may reach through the tensor
    extent: Span = (0, 0)  # the tensor's own part of it
    read_only: bool = False
    stream: int | None = None  # where the tensor is in use, unless it is PyTorch's
    is_torch: bool = False
    capsule: Any = None  # what keeps the memory alive, if the tensor itself may not
    is_hip: bool = False  # whether the GPU is AMD's


class Imaginary:
    """A tensor that has no memory, for compiling alone."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.dtype = description.element_type

    def data_ptr(self) -> int:
        return self.description.address


class TensorWrapper:
    """A tensor that kernels see as having another dtype. Its other attributes are the tensor's."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        if name == "base" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.base, name)

    def data_ptr(self) -> int:
        return int(self.base.data_ptr())

    def cpu(self) -> "TensorWrapper":
        return TensorWrapper(self.base.cpu(), self.dtype)

    def clone(self) -> "TensorWrapper":
        return TensorWrapper(self.base.clone(), self.dtype)

    def to(self, device: Any) -> "TensorWrapper":
        return TensorWrapper(self.base.to(device), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> "TensorWrapper":
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: "TensorWrapper") -> None:
        self.base.copy_(other.base)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def type_name(dtype: Any) -> str:
    """A PyTorch, NumPy or language dtype, as signatures spell it."""
    name = str(dtype).removeprefix("torch.")
    return _TYPES.get(name, name)


def describe(tensor: Any) -> Description | str:
    """Where the tensor lies, or why it cannot be an argument."""
    if isinstance(tensor, Imaginary):
        return tensor.description
    if isinstance(tensor, TensorWrapper):
        base = describe(tensor.base)
        return base if isinstance(base, str) else base._replace(element_type=type_name(tensor.dtype))
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor):
        return _describe_torch(tensor)
    if (cupy := sys.modules.get("cupy")) and isinstance(tensor, cupy.ndarray):
        return _describe_cupy(cupy, tensor)
    if (numpy := sys.modules.get("numpy")) and isinstance(tensor, numpy.ndarray):
        address = tensor.ctypes.data
        extent = _extent(address, tensor.itemsize, tensor.shape, tensor.strides)
        return Description(address, type_name(tensor.dtype), CPU, extent=extent, read_only=not tensor.flags.writeable)
    if hasattr(tensor, "data_ptr") and hasattr(tensor, "dtype"):
        gpu = _gpu_of(getattr(tensor, "device", None))
        return Description(tensor.data_ptr(), type_name(tensor.dtype), gpu, is_hip=_devices.is_hip(gpu))
    if hasattr(tensor, "__dlpack__"):
        return _describe_dlpack(tensor)
    if interface := getattr(tensor, "__cuda_array_interface__", None):
        return _describe_cuda_array(interface)
    return f"is of type {type(tensor).__name__}, which a kernel can take only as a tl.constexpr"


def axes_of(tensor: Any) -> list[tuple[int, int]]:
    """For the checker, each size with its stride in bytes. There are none unless it is an array or a plain tensor."""
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor) and not tensor.is_nested:
        return list(zip(tensor.shape, (stride * tensor.element_size() for stride in tensor.stride()), strict=True))
    is_array = hasattr(tensor, "itemsize") and hasattr(tensor, "strides")
    return list(zip(tensor.shape, tensor.strides, strict=True)) if is_array else []


def _extent(address: int, item_bytes: int, shape: Sequence[int], strides: Sequence[int] | None) -> Span:
    """From the lowest element to the highest. Strides count bytes, and are None for a dense tensor."""
    if strides is None or 0 in shape:
        return address, item_bytes * math.prod(shape)
    steps = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return address + sum(step for step in steps if step < 0), item_bytes + sum(map(abs, steps))


def _gpu_of(device: Any) -> int | None:
    kind = getattr(device, "type", None)
    return {"cpu": CPU, "cuda": CPU if _devices.emulated else device.index or 0}.get(kind) if kind else None


def _describe_torch(tensor: Any) -> Description | str:
    if (gpu := _gpu_of(tensor.device)) is None:
        return f"is on {tensor.device}, but kernels run on the CPU and on CUDA devices"
    if tensor.is_neg() or tensor.is_conj():
        mend = "resolve_neg" if tensor.is_neg() else "resolve_conj"
        return f"is a lazily negated or conjugated view, whose memory holds other values: pass its {mend}()"
    try:
        address, storage, size = tensor.data_ptr(), tensor.untyped_storage(), tensor.element_size()
        reach = extent = storage.data_ptr(), storage.nbytes()
        if not tensor.is_nested:
            extent = _extent(address, size, tensor.shape, [stride * size for stride in tensor.stride()])
    except RuntimeError as error:
        return f"is a tensor with no plain memory: {error}"
    if extent[1] > 0 and (address == 0 or reach[0] == 0):
        return f"is a {type(tensor).__name__} with no memory of its own"
    if extent[1] > 0 and sum(extent) > sum(reach):
        return f"is a tensor whose storage has been cut to {reach[1]} bytes, which no longer hold it"
    return Description(address, type_name(tensor.dtype), gpu, reach, extent, is_torch=True, is_hip=_devices.is_hip(gpu))


def _describe_cupy(cupy: Any, array: Any) -> Description:
    address, memory = array.data.ptr, array.data.mem
    extent = _extent(address, array.itemsize, array.shape, array.strides)
    with array.device:
        stream = cupy.cuda.get_current_stream().ptr
    reach, is_hip = (memory.ptr, memory.size), cupy.cuda.runtime.is_hip
    return Description(address, type_name(array.dtype), array.device.id, reach, extent, stream=stream, is_hip=is_hip)


def _describe_dlpack(tensor: Any) -> Description | str:
    kind, index = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (None, 0)
    # The producer makes the data ready on the stream that it is told of. Other memory takes none.
    stream = None
    if kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED):
        stream = current_stream(index, False) or _LEGACY_STREAM
    elif kind == _DLPACK_ROCM:
        stream = current_stream(index, True)  # here the default stream is 0, and 1 is forbidden
    options = {} if stream is None else {"stream": stream}
    try:
        capsule = tensor.__dlpack__(**options, max_version=(1, 0))
    except TypeError:  # from before DLPack had versions
        capsule = tensor.__dlpack__(**options)
    address, element_type, gpu, is_hip, extent, read_only = _native.view_dlpack(capsule)
    if address == 0 and extent[1] > 0:
        return f"is a {type(tensor).__name__} with no memory of its own"
    if gpu != CPU:
        stream = stream or _LEGACY_STREAM
    return Description(address, element_type, gpu, extent, extent, read_only, stream, capsule=capsule, is_hip=is_hip)


def _describe_cuda_array(interface: dict[str, Any]) -> Description | str:
    code, (address, read_only), stream = interface["typestr"], interface["data"], interface.get("stream")
    order, kind, size = code[0], code[1], code[2:]
    if kind not in "biuf" or (order == ">" and size != "1"):
        return f"has elements of type {code}, which Despina does not support"
    if interface.get("mask") is not None:
        return "is a masked array, whose mask a kernel cannot see"
    if stream == 0:
        return "names the stream 0, which the CUDA Array Interface forbids as ambiguous"
    element_type = (
        "i1" if kind == "b" else type_name({"i": "int", "u": "uint", "f": "float"}[kind] + str(8 * int(size)))
    )
    extent = _extent(address, int(size), interface["shape"], interface.get("strides"))
    if extent[1] == 0:
        return Description(0, element_type, None, read_only=read_only)
    if (owner := _native.gpu_of(address)) is None:
        return f"offers the CUDA Array Interface, but no GPU knows its address {address:#x}"
    gpu, is_hip = owner
    return Description(address, element_type, gpu, extent, extent, bool(read_only), stream, is_hip=is_hip)


def fill_with_zeros(tensor: Any) -> None:
    if hasattr(tensor, "zero_"):
        tensor.data.zero_()
    else:
        tensor[...] = 0


def copy_of(tensor: Any) -> Any:
    return tensor.clone() if hasattr(tensor, "clone") else tensor.copy()


def overwrite(tensor: Any, source: Any) -> None:
    if hasattr(tensor, "copy_"):
        # Through `data`, as a kernel's own writes are unseen by autograd too.
        (tensor.data if hasattr(tensor, "requires_grad") else tensor).copy_(source)
    else:
        tensor[...] = source

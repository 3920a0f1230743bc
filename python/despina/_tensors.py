"""Tensors from any library. Plain PyTorch tensors and NumPy arrays are read natively, and seldom come here."""

import sys
from typing import Any, NamedTuple

from . import _native

CPU = -1

_TYPES = {
    "bool": "i1",
    "int1": "i1",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


class Description(NamedTuple):
    address: int
    element_type: str
    gpu: int | None  # an index, CPU, or None where it is not known
    storage: int = 0  # the memory that a kernel may reach through the tensor, if it is known
    storage_bytes: int = 0
    read_only: bool = False
    stream: int | None = None


def type_name(dtype: Any) -> str:
    """A PyTorch, NumPy or language dtype, as signatures spell it."""
    name = str(dtype).removeprefix("torch.")
    return _TYPES.get(name, name)


def describe(tensor: Any) -> Description | str:
    """Where the tensor lies, or why it cannot be an argument."""
    from .runtime.jit import TensorWrapper

    if isinstance(tensor, TensorWrapper):
        base = describe(tensor.base)
        return base if isinstance(base, str) else base._replace(element_type=type_name(tensor.dtype))
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor):
        return _describe_torch(tensor)
    if (cupy := sys.modules.get("cupy")) and isinstance(tensor, cupy.ndarray):
        memory, stream = tensor.data.mem, cupy.cuda.get_current_stream().ptr
        return Description(
            tensor.data.ptr, type_name(tensor.dtype), tensor.device.id, memory.ptr, memory.size, False, stream
        )
    if (numpy := sys.modules.get("numpy")) and isinstance(tensor, numpy.ndarray):
        return Description(tensor.ctypes.data, type_name(tensor.dtype), CPU, read_only=not tensor.flags.writeable)
    if hasattr(tensor, "data_ptr") and hasattr(tensor, "dtype"):
        return Description(tensor.data_ptr(), type_name(tensor.dtype), _gpu_of(getattr(tensor, "device", None)))
    if hasattr(tensor, "__dlpack__"):
        return _describe_dlpack(tensor)
    if interface := getattr(tensor, "__cuda_array_interface__", None):
        return _describe_cuda_array(interface)
    return f"is of type {type(tensor).__name__}, which a kernel can take only as a tl.constexpr"


def _gpu_of(device: Any) -> int | None:
    kind = getattr(device, "type", None)
    return {"cpu": CPU, "cuda": device.index or 0}.get(kind) if kind else None


def _describe_torch(tensor: Any) -> Description | str:
    if (gpu := _gpu_of(tensor.device)) is None:
        return f"is on {tensor.device}, but kernels run on the CPU and on CUDA devices"
    try:
        address, storage = tensor.data_ptr(), tensor.untyped_storage()
        if address == 0 and tensor.numel() > 0:
            return f"is a {type(tensor).__name__} with no memory of its own"
        return Description(address, type_name(tensor.dtype), gpu, storage.data_ptr(), storage.nbytes())
    except RuntimeError as error:
        return f"is a tensor with no plain memory: {error}"


def _describe_dlpack(tensor: Any) -> Description:
    try:
        capsule, read_only = tensor.__dlpack__(), False
    except BufferError:  # only the versioned protocol can export what is read-only
        capsule, read_only = tensor.__dlpack__(max_version=(1, 0)), True
    # Told of no stream, the producer makes the data ready on the default one.
    return Description(*_native.view_dlpack(capsule), read_only=read_only, stream=0)


def _describe_cuda_array(interface: dict[str, Any]) -> Description:
    from .runtime.driver import default_device

    code = interface["typestr"]
    name = {"i": "int", "u": "uint", "f": "float"}.get(code[1], code) + str(8 * int(code[2:]))
    address, read_only = interface["data"]
    element_type = "i1" if code == "|b1" else type_name(name)
    return Description(
        address, element_type, max(default_device(), 0), read_only=read_only, stream=interface.get("stream")
    )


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

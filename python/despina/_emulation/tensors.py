"""Keeps track of which tensors are on the GPU, through each call that Python makes to PyTorch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from .autocast import autocast
from .memory import GPU, is_marked, is_on_gpu, is_pinned, latest_gradient, mark, means_gpu, pin, storage_of
from .nested import tensors_in
from .operators import CudaKernels, is_custom

Function = Callable[..., Any]

_CONSTRUCTORS = frozenset(default_device._device_constructors())

_MAY_MIX = frozenset(
    """__deepcopy__ __getitem__ __set__ __setitem__ _foreach_copy_ _has_compatible_shallow_copy_type
    _nested_view_from_jagged _pack_padded_sequence _pad_packed_sequence backward copy_ ctc_loss expand_as grad gru
    index_put index_put_ is_same_size is_set_to lstm module_load new_tensor reshape_as resize_as_ result_type rnn_relu
    rnn_tanh tensor_split view_as""".split()
)
"""Functions that take tensors from the host and from the GPU together."""


class Placement(TorchFunctionMode):  # type: ignore[misc]
    """PyTorch takes a mode off its stack during each call, so its own code sees the CPU tensors for what they are."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _QUERIES:
            return func(*args, **kwargs)
        if special := _SPECIAL.get(func):
            return special(*args, **kwargs)
        if kwargs.get("device") is not None or func in _CONSTRUCTORS:
            return _create(func, *args, **kwargs)
        return _compute(func, *args, **kwargs)


def is_tracking() -> bool:
    return any(isinstance(mode, Placement) for mode in torch.overrides._get_current_function_mode_stack())


def tracking() -> AbstractContextManager[Any]:
    """For the program's own code, where PyTorch calls it back."""
    return nullcontext() if is_tracking() else Placement()


def _compute(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """New results lie where the operands do."""
    operands = tensors_in((*args, *kwargs.values()))
    storages = [storage_of(operand) for operand in operands]
    if not any(map(is_marked, storages)):
        return func(*args, **kwargs)
    name = getattr(func, "__name__", "").partition(".")[0]
    if is_custom(func):
        with CudaKernels(tracking):
            result = func(*args, **kwargs)
    else:
        # A tensor with no axes passes for a number on either side.
        places = {
            is_marked(s) for operand, s in zip(operands, storages, strict=True) if s is not None and operand.dim()
        }
        if places == {False}:
            return func(*args, **kwargs)
        if len(places) > 1 and (name not in _MAY_MIX or (name == "__getitem__" and not is_marked(storages[0]))):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found at least two devices, cuda:0 and cpu!"
            )
        args, kwargs = autocast(name, args, kwargs)
        result = func(*args, **kwargs)
    for storage in map(storage_of, tensors_in((result,))):
        if not any(storage is old for old in storages):
            mark(storage)
    return result


def _create(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that takes a `device`."""
    source = args[0] if args and isinstance(args[0], Tensor) else None
    device = kwargs.get("device")
    if device is None:
        device = default_device.CURRENT_DEVICE
    if device is None and source is not None and func in (torch.tensor, torch.as_tensor, torch.asarray):
        device = _device(source)
    if device is None and func is torch.sparse_coo_tensor:
        return _compute(func, *args, **kwargs)
    to_gpu, is_to_be_pinned = device is not None and means_gpu(device), kwargs.pop("pin_memory", False)
    result = func(*args, **kwargs | ({"device": "cpu"} if to_gpu else {}))
    if not isinstance(result, Tensor):
        return result
    return pin(result) if is_to_be_pinned else _deliver(result, source, to_gpu)


def _deliver(result: Tensor, source: Tensor | None, to_gpu: bool) -> Tensor:
    """Puts on one side what has been made from `source`. Crossing makes a copy, and the gradient crosses back."""
    storage = storage_of(result)
    if storage is None:
        return result
    is_borrowed = storage is storage_of(source) if source is not None else not storage.resizable()
    if is_borrowed and is_marked(storage) != to_gpu:
        result = result.clone()
    mark(storage_of(result), to_gpu)
    if source is not None and result.grad_fn is not None and is_on_gpu(source) != to_gpu:
        result.grad_fn.register_hook(partial(_return_gradients, _device(source)))
    return result


def _return_gradients(device: torch.device, gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...]:
    latest_gradient.is_on_gpu = device == GPU
    return tuple(gradient if gradient is None else gradient.to(device) for gradient in gradients)


def _device(tensor: Tensor) -> torch.device:
    return GPU if is_on_gpu(tensor) else tensor.device


def _spelt_out(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments of `to`, with a device in place of a tensor or of a GPU's number."""
    if args and isinstance(args[0], Tensor):
        return _device(args[0]), args[0].dtype, *args[1:]
    return (f"cuda:{args[0]}", *args[1:]) if args and type(args[0]) is int else args


def _to(tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    args = _spelt_out(args)
    if args and isinstance(args[0], (str, torch.device)):
        return _create(lambda source, device: source.to(device, *args[1:], **kwargs), tensor, device=args[0])
    return (_compute if kwargs.get("device") is None else _create)(Tensor.to, tensor, *args, **kwargs)


def _parse_to(*args: Any, **kwargs: Any) -> Any:
    if type(kwargs.get("device")) is int:
        kwargs["device"] = f"cuda:{kwargs['device']}"
    return torch._C._nn._parse_to(*_spelt_out(args), **kwargs)


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    return _to(tensor, GPU if device is None else device, **kwargs)


def _type(tensor: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Takes and gives names such as "torch.cuda.FloatTensor"."""
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda." if is_on_gpu(tensor) else "torch.")
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _deliver(tensor.type(name.replace(".cuda", "")), tensor, ".cuda" in name)


def _grad(tensor: Tensor) -> Tensor | None:
    if (gradient := tensor.grad) is not None:
        mark(storage_of(gradient), is_on_gpu(tensor))
    return gradient


def _as_array(func: Function, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    if not is_on_gpu(tensor):
        return func(tensor, *args, **kwargs)
    if kwargs.get("force"):
        return func(tensor.clone(), *args, **kwargs)
    raise TypeError(
        "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
    )


def _attention(*args: Any, **kwargs: Any) -> Any:
    """The program may have allowed only kernels that the CPU lacks."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        return _compute(torch.nn.functional.scaled_dot_product_attention, *args, **kwargs)


def _repr(tensor: Tensor, **kwargs: Any) -> str:
    with Placement():
        return str(torch._tensor_str._str(tensor, **kwargs))


def _format(tensor: Tensor, spec: str) -> str:
    return _repr(tensor) if tensor.dim() and not spec else format(tensor, spec)


def _getter(name: str) -> Any:
    return getattr(Tensor, name).__get__


_QUERIES = frozenset(
    [_getter(name) for name in ("dtype", "ndim", "requires_grad", "shape")]
    + [Tensor.data_ptr, Tensor.dim, Tensor.is_contiguous, Tensor.numel, Tensor.size, Tensor.stride]
)
"""The commonest calls of those that give no tensor, which are passed on at once."""

_SPECIAL: dict[Any, Function] = {
    _getter("device"): _device,
    _getter("is_cuda"): is_on_gpu,
    _getter("is_cpu"): lambda tensor: tensor.is_cpu and not is_on_gpu(tensor),
    _getter("grad"): _grad,
    Tensor.get_device: lambda tensor: 0 if is_on_gpu(tensor) else -1,
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **kwargs: _to(tensor, "cpu", **kwargs),
    Tensor.type: _type,
    Tensor.type_as: lambda tensor, other: _to(tensor, other),
    Tensor.pin_memory: lambda tensor, device=None: tensor if is_pinned(tensor) else pin(tensor.clone()),
    Tensor.is_pinned: is_pinned,
    Tensor.numpy: partial(_as_array, Tensor.numpy),
    Tensor.__array__: partial(_as_array, Tensor.__array__),
    Tensor.__repr__: _repr,
    Tensor.__format__: _format,
    torch.nn.functional.scaled_dot_product_attention: _attention,
    torch.device: lambda *args, **kwargs: torch.device(*_spelt_out(args), **kwargs),
    torch._C._nn._parse_to: _parse_to,
}

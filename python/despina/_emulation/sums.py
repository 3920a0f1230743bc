"""PyTorch's own sums, as exact as on a GPU, which keeps those of 16-bit floats in float32.

On the CPU these operators round each partial sum, or take a hundred times as long, and the products have no
`out_dtype`. They are caught at the last dispatch key before the CPU's, so autograd and the program's modes see them
as they were called.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

from .nested import cast_floats, tensors_in

_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")
_OTHERS = (
    "convolution",
    "convolution_backward",
    "embedding_dense_backward",
    "mv",
    "native_group_norm_backward",
    "native_layer_norm",
    "native_layer_norm_backward",
    "nll_loss_forward",
)

_library = torch.library.Library("aten", "IMPL")  # what it registers lasts as long as it does


def register() -> None:
    for name in _PRODUCTS + _OTHERS:
        packet = getattr(torch.ops.aten, name)
        wanted = {"default", "out", "dtype", "dtype_out"} if name in _PRODUCTS else {"default"}
        for overload in wanted & set(packet.overloads()):
            operator = getattr(packet, overload)
            _library.impl(operator, partial(_run, packet.default, operator), "BackendSelect", with_keyset=True)
    _library.impl("_log_softmax_backward_data", _log_softmax_gradient, "BackendSelect")


def _log_softmax_gradient(gradient: Tensor, output: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    """The CPU's adds in turn, which over a vocabulary loses two digits. Its `sum` adds by a tree."""
    with torch._C.DisableTorchFunction():
        wide = torch.promote_types(output.dtype, torch.float32)
        total = gradient.sum(dim, keepdim=True, dtype=wide)
        return output.to(wide, copy=True).exp_().mul_(-total).add_(gradient).to(dtype).contiguous()


def _run(plain: Any, operator: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        names_dtype = operator._overloadname.startswith("dtype")
        dtype, operands = (args[-1], args[:-1]) if names_dtype else (_narrow_type(plain, args), args)
        if dtype is None:
            return operator.redispatch(keys.remove(DispatchKey.BackendSelect), *args, **kwargs)
        out = kwargs.pop("out", None)
        is_in_order = plain is torch.ops.aten.mm.default and _is_small_product(*operands)
        result = (_product_in_order if is_in_order else plain)(*cast_floats(operands, torch.float32), **kwargs)
        if out is not None:
            return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)
        if plain is torch.ops.aten.native_layer_norm.default:
            return result[0].to(dtype), *result[1:]  # its statistics stay in float32
        return cast_floats(result, dtype)


def _narrow_type(operator: Any, args: tuple[Any, ...]) -> torch.dtype | None:
    """That of the operands, if they are plain CPU tensors of one 16-bit type."""
    operands = [tensor for tensor in tensors_in(args) if tensor.is_floating_point()]
    if operator is torch.ops.aten.native_layer_norm_backward.default:
        del operands[2:4]  # the statistics
    dtypes = {tensor.dtype for tensor in operands}
    is_plain = all(tensor.is_cpu and tensor.layout == torch.strided for tensor in operands)
    return dtypes.pop() if is_plain and dtypes in ({torch.float16}, {torch.bfloat16}) else None


def _is_small_product(a: Tensor, b: Tensor) -> bool:
    """Whether `_product_in_order` takes a tenth of a second or so at most."""
    is_product = a.dtype == torch.float16 and a.dim() == b.dim() == 2 and a.shape[1] == len(b)
    return bool(is_product and len(b) * max(len(a) * b.shape[1], 1 << 14) <= 1 << 28)


def _product_in_order(a: Tensor, b: Tensor) -> Tensor:
    """Adds along K in turn, as a kernel's `dot` does. On a GPU cuBLAS tends to as well, so programs compare the two
    more finely than one rounding. A BLAS for CPUs adds in another order."""
    total = a.new_zeros(len(a), b.shape[1])
    for column, row in zip(a.T, b.contiguous(), strict=True):
        total.addcmul_(column[:, None], row)
    return total

"""The types in which a GPU computes. PyTorch's rules for CUDA pass over CPU tensors, so they are applied here."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from .memory import tensors_in

_PRODUCTS = frozenset(
    """__rmatmul__ addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d conv_transpose3d convolution einsum linalg_matmul linalg_multi_dot linalg_vecdot linear matmul mm
    mv scaled_dot_product_attention""".split()
)
_AUTOCAST_DOWN = _PRODUCTS | frozenset(
    """gru gru_cell lstm lstm_cell multi_head_attention_forward prelu rnn_relu rnn_relu_cell rnn_tanh
    rnn_tanh_cell""".split()
)
_AUTOCAST_UP = frozenset(
    """__rdiv__ __rpow__ acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss interpolate kl_div
    l1_loss layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp
    margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss norm normalize
    pdist poisson_nll_loss pow prod reciprocal renorm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin
    softplus sum tan triplet_margin_loss""".split()
)
_AUTOCAST_TO_WIDEST = frozenset(
    "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot vdot".split()
)
_SUM_IN_FLOAT32 = _PRODUCTS | {"addmm_", "baddbmm_", "embedding", "group_norm", "layer_norm", "nll_loss", "tensordot"}
"""On the CPU, with 16-bit floats, these or their gradients round each partial sum, or take a hundred times as long."""

_MOST_STEPS_IN_ORDER = 1 << 30


def _is_eligible(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _dtypes(args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[torch.dtype]:
    operands = tensors_in((*args, *(value for key, value in kwargs.items() if key != "out")))
    return {operand.dtype for operand in operands if operand.is_floating_point()}


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_cast(item, dtype) for item in value)
    if type(value) is dict:
        return {key: _cast(item, dtype) for key, item in value.items()}
    return value.to(dtype) if _is_eligible(value) else value


def _autocast(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    narrow = torch.get_autocast_dtype("cuda")
    if name in _AUTOCAST_TO_WIDEST:
        return _cast((args, kwargs), reduce(torch.promote_types, _dtypes(args, kwargs) - {torch.float64}, narrow))
    if name in _AUTOCAST_DOWN or name in _AUTOCAST_UP:
        return _cast((args, kwargs), narrow if name in _AUTOCAST_DOWN else torch.float32)
    return args, kwargs


def _is_small_plain_product(a: Any = None, b: Any = None, *others: Any) -> bool:
    if others or not all(
        type(x) is Tensor and x.dim() == 2 and not x.requires_grad and x.dtype == torch.float16 for x in (a, b)
    ):
        return False
    return bool(a.shape[1] == b.shape[0] and a.numel() * b.shape[1] <= _MOST_STEPS_IN_ORDER)


def _product_in_order(a: Tensor, b: Tensor) -> Tensor:
    """Adds along K in turn, as a kernel's `dot` does. On a GPU cuBLAS tends to as well, so programs compare the
    two more finely than one rounding. A BLAS for CPUs adds in another order."""
    total = torch.zeros(len(a), b.shape[1], dtype=torch.float32, device="cpu")
    for column, row in zip(a.float().T, b.float().contiguous(), strict=True):
        total = total.addcmul(column[:, None], row)
    return total.half()


def call_as_on_gpu(func: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if torch.is_autocast_enabled("cuda") and kwargs.get("out") is None:
        args, kwargs = _autocast(name, args, kwargs)
    if name not in _SUM_IN_FLOAT32 or kwargs.get("max_norm") is not None:  # with which `embedding` changes its operand
        return func(*args, **kwargs)
    if name in ("matmul", "mm") and not kwargs and _is_small_plain_product(*args):
        return _product_in_order(*args)
    # Only CUDA's products take a type for their result.
    kwargs = dict(kwargs)
    asked = kwargs.pop("out_dtype", None)
    if args and isinstance(args[-1], torch.dtype):
        args, asked = args[:-1], args[-1]
    dtypes = _dtypes(args, kwargs)
    if asked is None and dtypes not in ({torch.float16}, {torch.bfloat16}):
        return func(*args, **kwargs)
    out = args[0] if name in ("addmm_", "baddbmm_") else kwargs.pop("out", None)
    result = func(*_cast(args, torch.float32), **_cast(kwargs, torch.float32))
    if out is None:
        return result.to(asked or dtypes.pop())
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)

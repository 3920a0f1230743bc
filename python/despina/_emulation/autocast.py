"""What `torch.autocast("cuda")` does to a call's arguments. PyTorch's own rules for it pass over CPU tensors."""

from functools import reduce
from typing import Any

import torch

from .nested import cast_floats, tensors_in

_NARROW = frozenset(
    """__rmatmul__ addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d conv_transpose3d convolution einsum gru gru_cell linalg_matmul linalg_multi_dot linalg_vecdot
    linear lstm lstm_cell matmul mm multi_head_attention_forward mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
    scaled_dot_product_attention""".split()
)
_FLOAT32 = frozenset(
    """__rdiv__ __rpow__ acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss interpolate kl_div
    l1_loss layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp
    margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss norm normalize
    pdist poisson_nll_loss pow prod reciprocal renorm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin
    softplus sum tan triplet_margin_loss""".split()
)
_WIDEST = frozenset("addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot vdot".split())


def autocast(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The positional and the keyword arguments that the function of that name is to get."""
    if not torch.is_autocast_enabled("cuda") or kwargs.get("out") is not None or "out_dtype" in kwargs:
        return args, kwargs
    narrow = torch.get_autocast_dtype("cuda")
    if name in _WIDEST:
        dtypes = {tensor.dtype for tensor in tensors_in((*args, *kwargs.values())) if tensor.is_floating_point()}
        return cast_floats((args, kwargs), reduce(torch.promote_types, dtypes - {torch.float64}, narrow))
    if name in _NARROW or name in _FLOAT32:
        return cast_floats((args, kwargs), narrow if name in _NARROW else torch.float32)
    return args, kwargs

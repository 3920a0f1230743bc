"""The elements and the scales of the OCP's microscaling formats, each held in a byte of a PyTorch tensor."""

import math
from collections.abc import Sequence
from typing import Any

import torch

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_SIGN = 8
_E8M0_BIAS = 127
_E8M0_NAN = 255


class _Encoded:
    def __init__(self, data: Any = None, size: Any = None, device: Any = None) -> None:
        """From float32 values, or with just a size for `random`."""
        if data is None and size is None:
            raise ValueError(f"{type(self).__name__} needs `data` or `size`")
        self.device = device if data is None else data.device
        self.size = data.shape if data is not None else (size,) if isinstance(size, int) else tuple(size)
        self.data: Any = None if data is None else self._from_float(data).to(torch.uint8)

    def _from_float(self, values: Any) -> Any:
        raise NotImplementedError


class MXFP4Tensor(_Encoded):
    """E2M1: a sign, and one of eight magnitudes."""

    def _from_float(self, values: Any) -> Any:
        """Rounds to the nearest, and a tie to the even code. Infinities and NaN get the largest magnitude."""
        size = values.abs().nan_to_num(nan=_E2M1[-1])
        code = torch.signbit(values) * _SIGN
        for upper in range(1, len(_E2M1)):
            middle = (_E2M1[upper - 1] + _E2M1[upper]) / 2
            code += size > middle if upper % 2 else size >= middle
        return code

    def random(self) -> "MXFP4Tensor":
        self.data = torch.randint(2 * _SIGN, self.size, dtype=torch.uint8, device=self.device)
        return self

    def to(self, dtype: Any) -> Any:
        table = torch.tensor([*_E2M1, *(-size for size in _E2M1)], dtype=dtype, device=self.data.device)
        return table[self.data.long()]

    def to_packed_tensor(self, dim: int) -> Any:
        """Two neighbours along `dim` in each byte, the first in the low bits."""
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., 0::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(self, packed_tensor: Any, dim: int, original_shape: Sequence[int]) -> Any:
        packed = packed_tensor.movedim(dim, -1)
        codes = torch.stack([packed & 15, packed >> 4], -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).contiguous()


class MXScaleTensor(_Encoded):
    """E8M0: a power of two, or NaN."""

    def _from_float(self, values: Any) -> Any:
        """Rounds down. What is not positive and finite becomes NaN."""
        code = (torch.frexp(values).exponent - 1 + _E8M0_BIAS).clamp(0, _E8M0_NAN - 1)
        return torch.where((values > 0) & values.isfinite(), code, _E8M0_NAN)

    def random(self, low: float | None = None, high: float | None = None) -> "MXScaleTensor":
        least = 0 if low is None else max(int(math.log2(low)) + _E8M0_BIAS, 0)
        most = _E8M0_NAN - 1 if high is None else min(int(math.log2(high)) + _E8M0_BIAS, _E8M0_NAN - 1)
        self.data = torch.randint(least, most + 1, self.size, dtype=torch.uint8, device=self.device)
        return self

    def to(self, dtype: Any) -> Any:
        return fp8e8m0_to_float32(self.data).to(dtype)


def fp8e8m0_to_float32(scale: Any) -> Any:
    """From a tensor of E8M0 codes."""
    codes = scale.view(torch.uint8)
    return torch.where(codes == _E8M0_NAN, math.nan, torch.exp2(codes.double() - _E8M0_BIAS)).float()

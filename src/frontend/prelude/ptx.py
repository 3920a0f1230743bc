"""What PTX's instructions mean, where there is no NVIDIA GPU. A modifier arrives as a keyword; `.ftz` is ignored."""

import despina.language as tl
from despina.language.extra import libdevice


def _double(x):
    return x.to(tl.get_int_dtype(2 * x.dtype.primitive_bitwidth, signed=x.dtype.is_int_signed()))


def _saturated(x, sat):
    if sat and x.dtype.is_int():
        raise ValueError("saturating integer arithmetic in inline PTX can only run on an NVIDIA GPU")
    return tl.clamp(x, 0.0, 1.0).to(x.dtype) if sat else x


def _add(a, b, rn=False, sat=False):
    return _saturated(a + b, sat)


def _sub(a, b, rn=False, sat=False):
    return _saturated(a - b, sat)


def _mul(a, b, rn=False, sat=False, lo=False, hi=False, wide=False):
    if hi:
        return tl._operation("mul_high", a, b)
    if wide:
        return _double(a) * _double(b)
    # With `.rn` the product must be rounded by itself, and not fused into an addition.
    return _saturated(tl.fma(a, b, tl.cast(-0.0, a.dtype)) if rn else a * b, sat)


def _fma(a, b, c, rn=False, sat=False):
    return _saturated(tl.fma(a, b, c), sat)


def _mad(a, b, c, rn=False, lo=False, hi=False):
    return _mul(a, b, hi=True) + c if hi else tl.fma(a, b, c)


def _div(a, b, rn=False, approx=False, full=False):
    if a.dtype.is_int():
        return a // b
    return a / b if (approx or full) and tl._is_gpu() else tl.div_rn(a, b)


def _rem(a, b):
    return a % b


def _neg(a):
    return -a


def _abs(a):
    return tl.abs(a)


def _extreme(which, a, b, NaN, xorsign, abs):
    if xorsign != abs:
        raise ValueError(f"PTX's `{which}` of two operands takes `.xorsign` and `.abs` only together")
    if not abs:
        return tl._operation(which, a, b, propagate_nan=NaN)
    size = tl._operation(which, tl.abs(a), tl.abs(b), propagate_nan=NaN)
    differ = libdevice.signbit(a) != libdevice.signbit(b)
    return tl.where(differ & (size == size), -size, size)


def _min(a, b, NaN=False, xorsign=False, abs=False):
    return _extreme("min", a, b, NaN, xorsign, abs)


def _max(a, b, NaN=False, xorsign=False, abs=False):
    return _extreme("max", a, b, NaN, xorsign, abs)


def _copysign(sign, size):
    return libdevice.copysign(size, sign)


def _rcp(a, rn=False, approx=False):
    return 1.0 / a if approx and tl._is_gpu() else tl.div_rn(1.0, a)


def _sqrt(a, rn=False, approx=False):
    return tl.sqrt(a) if approx and tl._is_gpu() else tl.sqrt_rn(a)


def _rsqrt(a, approx=False):
    return tl.rsqrt(a)


def _ex2(a, approx=False):
    return tl.exp2(a)


def _lg2(a, approx=False):
    return tl.log2(a)


def _sin(a, approx=False):
    return tl.sin(a)


def _cos(a, approx=False):
    return tl.cos(a)


def _tanh(a, approx=False):
    return tl.tanh(a)


def _and(a, b):
    return a & b


def _or(a, b):
    return a | b


def _xor(a, b):
    return a ^ b


def _not(a):
    return ~a


def _lop3(a, b, c, table):
    result = tl.zeros_like(a)
    for row in tl.static_range(8):
        if table >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _shl(a, count):
    return a << tl.minimum(count, 64).to(a.dtype)


def _shr(a, count):
    return a >> tl.minimum(count, 64).to(a.dtype)


def _shf(low, high, count, l=False, r=False, wrap=False, clamp=False):  # noqa: E741
    both = _double(high) << 32 | low
    count = count & 31 if wrap else tl.minimum(count, 32)
    return (both << count >> 32 if l else both >> count).to(tl.uint32)


def _bfe(a, position, length):
    width = a.dtype.primitive_bitwidth
    spare = width - tl.minimum(length & 255, width)
    return tl.where(spare == width, 0, _shr(_shl(_shr(a, position & 255), spare), spare))


def _bfi(field, base, position, length):
    mask = _shl(_shl(tl.cast(1, base.dtype), length & 255) - 1, position & 255)
    return base & ~mask | _shl(field, position & 255) & mask


def _prmt(low, high, selectors):
    both = _double(high) << 32 | low
    result = tl.zeros_like(low)
    for place in tl.static_range(4):
        selector = selectors >> 4 * place
        byte = (both >> 8 * (selector & 7)).to(tl.uint32) & 255
        result = result | tl.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place
    return result


def _popc(a):
    return libdevice.popc(a)


def _clz(a):
    return libdevice.clz(a)


def _brev(a):
    return libdevice.brev(a)


def _setp(a, b, eq=False, ne=False, lt=False, le=False, gt=False, ge=False):
    return ((lt or le or ne) and a < b) or ((gt or ge or ne) and a > b) or ((eq or le or ge) and a == b)


def _selp(a, b, condition):
    return tl.where(condition, a, b)


def _cvt(a, dtype, rn=False, rz=False, rni=False, rzi=False, rmi=False, rpi=False, satfinite=False):
    if (rz and a.dtype.is_int()) or (satfinite and not dtype.is_fp8()):
        raise ValueError("this `cvt` in inline PTX can only run on an NVIDIA GPU")
    if rni or rzi or rmi or rpi:
        a = tl._round(a, "nearest" if rni else "zero" if rzi else "down" if rmi else "up")
    return a.to(dtype, "rtz" if rz else None)

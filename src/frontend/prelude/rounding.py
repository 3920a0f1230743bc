"""libdevice's float32 arithmetic in a direction of rounding: "rz" is towards zero, "rd" down and "ru" up.

Each takes float32 values that have been widened. It rounds to the nearest, and steps back if that went the wrong way.
"""

import despina.language as tl


def _rounded(wide, lost, direction, dtype=tl.float32):
    """The exact result is `wide + lost`."""
    nearest = wide.to(dtype)
    excess = (nearest.to(tl.float64) - wide) - lost
    bits = nearest.to(tl.get_int_dtype(dtype.primitive_bitwidth, signed=True), bitcast=True)
    is_negative = bits < 0
    if direction == "rz":
        step = -tl.where(is_negative, excess < 0.0, excess > 0.0).to(tl.int32)
    elif direction == "ru":
        step = tl.where(excess < 0.0, tl.where(is_negative, -1, 1), 0)
    else:
        step = tl.where(excess > 0.0, tl.where(is_negative, 1, -1), 0)
    return (bits + step).to(dtype, bitcast=True)


def _rounded_conversion(direction, x, dtype):
    """Of any number."""
    if x.dtype not in (tl.int64, tl.uint64):
        return _rounded(x.to(tl.float64), 0.0, direction, dtype)
    return _rounded(*tl._two_sum((x >> 32 << 32).to(tl.float64), x.to(tl.uint32).to(tl.float64)), direction, dtype)


def _rounded_add(direction, x, y):
    if direction == "rd":  # in which opposites add up to a negative zero
        return _sign_flipped(_rounded_add("ru", _sign_flipped(x), _sign_flipped(y)).to(tl.float64)).to(tl.float32)
    total = x + y
    part = total - x
    return _rounded(total, (x - (total - part)) + (y - part), direction)


def _sign_flipped(x):
    return (x.to(tl.int64, bitcast=True) ^ -(2**63)).to(tl.float64, bitcast=True)


def _rounded_sub(direction, x, y):
    return _rounded_add(direction, x, _sign_flipped(y))


def _rounded_fma(direction, x, y, z):
    return _rounded_add(direction, x * y, z)


def _rounded_mul(direction, x, y):
    return _rounded(x * y, 0.0, direction)


def _rounded_div(direction, x, y):
    """Stays in float32, where a fused multiply-add tells on which side the exact quotient lies."""
    dividend, divisor = tl.cast(x, tl.float32), y.to(tl.float32)
    nearest = tl.div_rn(dividend, divisor)
    bits = nearest.to(tl.int32, bitcast=True)
    is_too_large = _is_below_zero(tl._fma(-tl.abs(nearest), tl.abs(divisor), tl.abs(dividend)))
    inward = bits - is_too_large.to(tl.int32)
    if direction == "rz":
        return inward.to(tl.float32, bitcast=True)
    is_too_small = _is_below_zero(tl._fma(tl.abs(nearest), tl.abs(divisor), -tl.abs(dividend)))
    goes_outward = bits < 0 if direction == "rd" else bits >= 0
    return tl.where(goes_outward, bits + is_too_small.to(tl.int32), inward).to(tl.float32, bitcast=True)


def _is_below_zero(residual):
    """Counts -0.0, which is a negative residual that has underflowed, but not NaN."""
    return residual.to(tl.int32, bitcast=True) <= -0x800000


def _rounded_rcp(direction, x):
    return _rounded_div(direction, 1.0, x)


def _rounded_sqrt(direction, x):
    """The root of a float32 is never so near to a float32 that float64 would round it to one."""
    return _rounded(tl._operation("sqrt", x), 0.0, direction)

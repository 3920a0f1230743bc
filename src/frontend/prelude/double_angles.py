"""Trigonometry in float64, in the manner of double_math.py."""

import despina.language as tl

_PI_PAIR = (3.141592653589793, 1.2246467991473532e-16)

# fmt: off
# In x * x: (sin(x) - x) / x**3 and (cos(x) - 1 + x**2 / 2) / x**4 up to pi / 4, and (atan(x) - x) / x**3 up to a half.
_SIN_TAIL = (
    -0.16666666666666666, 0.008333333333333331, -0.0001984126984126506, 2.7557319219335457e-06, -2.5052106231132076e-08,
    1.6058531406898902e-10, -7.586684440210022e-13,
)
_COS_TAIL = (
    0.041666666666666664, -0.0013888888888887395, 2.480158729876363e-05, -2.755731727061801e-07, 2.0876146029590015e-09,
    -1.1382614811253895e-11,
)
_ATAN_TAIL = (
    -0.3333333333333333, 0.1999999999999951, -0.14285714285603243, 0.11111111101218353, -0.09090908631869019,
    0.07692294974053462, -0.06666439433808748, 0.058796139661525026, -0.05240323840202828, 0.04628960510483861,
    -0.038091290434468725, 0.02504413334455908, -0.009240823931354782,
)
# The bits of 1 / (2 * pi), with the binary point after the first word.
_TURN_WORDS = (
    0x0000000000000000, 0x28BE60DB9391054A, 0x7F09D5F47D4D3770, 0x36D8A5664F10E410, 0x7F9458EAF7AEF158,
    0x6DC91B8E909374B8, 0x01924BBA82746487, 0x3F877AC72C4A69CF, 0xBA208D7D4BAED121, 0x3A671C09AD17DF90,
    0x4E64758E60D4CE7D, 0x272117E2EF7E4A0E, 0xC7FE25FFF7816603, 0xFBCBC462D6829B47, 0xDB4D9FB3C9F2C26D,
    0xD3D18FD9A797FA8B, 0x5D49EEB1FAF97C5E, 0xCF41CE7DE294A4BA, 0x9AFED7EC47E35742, 0x1580CC11BF1EDAEA,
)
# fmt: on


def _turns_per_unit(exponent):
    """The fraction of `2**exponent / (2 * pi)`, as three words. A barrel shifter picks them, in place of a table."""
    place = exponent + 64
    words = [tl.full((), word, tl.uint64) for word in _TURN_WORDS]
    for step in (16, 8, 4, 2, 1):
        skips = (place & 64 * step) != 0
        words = [tl.where(skips, words[min(i + step, len(words) - 1)], words[i]) for i in range(step + 3)]
    shift = (place & 63).to(tl.uint64)
    return [words[i] << shift | words[i + 1] >> (64 - shift) for i in range(3)]


def _reduce_angle(size):
    """Payne and Hanek's reduction: a count of quarter turns, and as a pair the radians that remain."""
    bits = size.to(tl.uint64, bitcast=True)
    mantissa = bits & (2**52 - 1) | 2**52
    first, second, third = _turns_per_unit((bits >> 52).to(tl.int32) - 1075)
    carried = tl.umulhi(mantissa, third)
    lower = mantissa * second + carried
    upper = mantissa * first + tl.umulhi(mantissa, second) + (lower < carried)
    # Those are the fraction of a turn in 128 bits. Less the nearest quarter, it is cut into three exact doubles.
    quarters = ((upper + 2**61) >> 62).to(tl.int32)
    rest = (upper << 2).to(tl.int64) >> 2
    middle = ((upper & 0xFFFFF) << 32 | lower >> 32).to(tl.float64) * 2.0**-95
    high, low = tl._two_sum((rest >> 20).to(tl.float64) * 2.0**-43, middle)
    halves = (high, tl._fma(lower.to(tl.uint32).to(tl.float64), 2.0**-127, low))
    high, low = tl._two_sum(*tl._pair_times(halves, _PI_PAIR))
    is_small = size < 0.75
    high = tl.where(size < tl._INFINITY, high, float("nan"))
    return tl.where(is_small, 0, quarters), tl.where(is_small, size, high), tl.where(is_small, 0.0, low)


def _reduce_half_turns(x):
    """The same for the angle `pi * x`."""
    within = tl._fma(tl._nearest(x * 0.5), -2.0, x)
    quarters = tl._nearest(within * 2.0)
    return (quarters.to(tl.int32), *tl._times(tl._fma(quarters, -0.5, within), _PI_PAIR))


def _reduced_sine(quarters, high, low):
    square = high * high
    sine = high + tl._fma(high * square, tl._polynomial(square, _SIN_TAIL), tl._fma(low * square, -0.5, low))
    cosine = 1.0 + tl._fma(square, tl._fma(square, tl._polynomial(square, _COS_TAIL), -0.5), -high * low)
    value = tl.where(quarters & 1, cosine, sine)
    return tl.where(quarters & 2, -value, value)


def _as_odd(value, x):
    """An odd function, from its value at the size of `x`."""
    return tl.where(tl._wide_bits(x) < 0, -value, value)


def _double_sin(x):
    return _as_odd(_reduced_sine(*_reduce_angle(tl.abs(x))), x)


def _double_cos(x):
    quarters, high, low = _reduce_angle(tl.abs(x))
    return _reduced_sine(quarters + 1, high, low)


def _double_tan(x):
    quarters, high, low = _reduce_angle(tl.abs(x))
    return _as_odd(_reduced_sine(quarters, high, low) / _reduced_sine(quarters + 1, high, low), x)


def _double_sinpi(x):
    return _as_odd(tl.where(tl._nearest(x) - x == 0.0, 0.0, _reduced_sine(*_reduce_half_turns(tl.abs(x)))), x)


def _double_cospi(x):
    quarters, high, low = _reduce_half_turns(x)
    value = _reduced_sine(quarters + 1, high, low)
    return tl.where(value == 0.0, 0.0, value)


def _double_atan2(y, x):
    rise, run = tl.abs(y), tl.abs(x)
    is_steep = rise > run
    lesser, greater = tl.where(is_steep, run, rise), tl.where(is_steep, rise, run)
    scale = tl.where(greater > 2.0**1000, 0.25, 1.0)  # so that their sum cannot overflow
    is_near_diagonal = 2.0 * lesser > greater
    above = tl.where(is_near_diagonal, (lesser - greater) * scale, lesser)
    slope = above / tl.where(is_near_diagonal, lesser * scale + greater * scale, greater)
    slope = tl.where(rise == run, 0.0, slope)  # of two zeros or two infinities too
    angle = tl._fma(slope * (slope * slope), tl._polynomial(slope * slope, _ATAN_TAIL), slope)

    # The result is a share of pi, plus or minus that angle.
    share = tl.where(is_near_diagonal | (lesser == tl._INFINITY), 0.25, 0.0)
    share = tl.where(is_steep, 0.5 - share, share)
    is_behind = tl._wide_bits(x) < 0
    share = tl.where(is_behind, 1.0 - share, share).to(tl.float64)
    angle = tl.where(is_steep != is_behind, -angle, angle)
    return tl._signed_like(tl._fma(share, _PI_PAIR[0], tl._fma(share, _PI_PAIR[1], angle)), y)


def _double_atan(x):
    return _double_atan2(x, tl.full((), 1.0, tl.float64))


def _double_asin(x):
    return _double_atan2(x, tl._wide_sqrt(tl._fma(-x, x, 1.0)))


def _double_acos(x):
    return _double_atan2(tl._wide_sqrt(tl._fma(-x, x, 1.0)), x)

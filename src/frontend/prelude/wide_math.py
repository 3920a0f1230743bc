"""libdevice's functions of float32 without NVIDIA's library, written out so that they vectorise and fuse.

Each takes float32 values that have been widened, and gives a float64 that is right to more than eight digits. So
nothing overflows on the way, and the result is within an ulp once it is rounded. The polynomials are Chebyshev fits.
"""

import despina.language as tl

_PI = 3.141592653589793
_LN10 = 2.302585092994046
_INFINITY = float("inf")
_WHOLE_IN_LOW_BITS_WIDE = 1.5 * 2.0**52

# fmt: off
_EXPM1_WIDE = (
    0.9999999999954646, 0.49999999999954664, 0.1666666678719516, 0.04166666678715188, 0.00833328329295277,
    0.001388883886493708, 0.00019907732801207004, 2.486803358817772e-05,
)
_LOG_WIDE = (
    1.9999999999999472, 0.6666666667958537, 0.39999994889888124, 0.28572166357462264, 0.2217424066085398,
    0.196082353787879,
)
_ATAN_WIDE = (
    0.9999999993706711, -0.33333306873799395, 0.19998182002716527, -0.14239513423957814, 0.10569685283640824,
    -0.06025934885056124,
)
_SIN_WIDE = (
    0.9999999999956678, -0.1666666663155718, 0.008333328779154625, -0.00019839201212632133, 2.717336426606539e-06,
)
_COS_WIDE = (
    0.9999999999524318, -0.49999999614484625, 0.04166661665626887, -0.0013886616902631912, 2.4379729656850133e-05,
)
_ERFCX_WIDE = (
    0.3580023024300833, -0.2944648177042781, 0.19674277909492316, -0.10348908916824348, 0.03984269367880322,
    -0.008942381286912302, -0.0004047890121638844, 0.0010111680145737235, -0.00018085760237929568,
    -9.17045522764028e-05, 3.289799779251613e-05, 9.25284643709367e-06, -3.4293870727889755e-06,
    -8.309067962824488e-07,
)
_ERFINV_WIDE = (
    0.47216279955137813, 0.5295124311803591, 0.056673400795209196, -0.21848613915067658, 0.734273328340133,
    -1.6991280882860618, -0.5847358296705767, 15.694083540310437, -23.344862742879734, -92.81747026855005,
    266.32439942150495, 477.8204319369802, -1958.1742400993633, -2515.5225406094614, 10994.81921827095,
    14134.17119783466, -47031.34930822025, -74415.8416627172, 142810.34711412917, 314676.77235070337,
    -251636.54867585478, -964016.4791125748, -7881.807815323293, 1944594.2468137564, 1294847.8149048905,
    -2118019.796854852, -3192112.905103391, 158909.9321721648, 3197036.627202353, 2198649.745800102,
    -492339.7362443302, -1523262.334404075, -943912.6746771851, -271702.4568920584, -31628.029065554874,
)
_ERFINV_NUMERATOR = (
    0.8862269254352068, 0.18131174791028537, 0.028487355184935104, 0.003356700623565744, 0.000306757050570079,
    3.150793173024995e-05, 3.862131644389299e-06, 3.498294272513808e-07, -3.321635453798887e-09,
)
_ERFINV_DENOMINATOR = (
    1.0, -0.05721098980923375, 0.03409031332919749, -0.0017567721619028485, 0.00035559735112189336,
    -5.7578986906367465e-06, 2.3083392047995943e-06, 4.8968922862163176e-09, -2.3353648089347354e-10,
)
_I0_WIDE = (
    0.573727127871562, -0.30765090384929134, 0.250487775262453, -0.2307566543805552, 0.22967464764303136,
    -0.24484052606310916, 0.27545692056429083, -0.30911396411067854, 0.30750747368636716, -0.2157767186684276,
    0.03025132538489283, 0.12583794787016056, -0.10147388180362522, -0.03931617962520946, 0.07563934955202195,
    0.007218218667107817, -0.037980056412845326, -0.0001656420351596887, 0.012290114713302415,
    -0.00017805007481342294, -0.001896144448687192,
)
_I1_WIDE = (
    1.0731399447453982, -1.4938208841581426, 1.709679335245333, -1.79059360258475, 1.751911543704217,
    -1.5843304806149503, 1.2663331114673315, -0.7942617642193565, 0.24039958974009318, 0.19886599923353032,
    -0.2904567103209182, 0.05093405402740699, 0.15229648540339308, -0.07439712526201571, -0.06319547756401728,
    0.0414445273385219, 0.01927089168298009, -0.013021489059694353, -0.0030538991806291025, 0.0017970835996206317,
)
# fmt: on


def _wide_bits(x):
    return x.to(tl.int64, bitcast=True)


def _signed_like(magnitude, x):
    return (_wide_bits(magnitude) | _wide_bits(x) & -(2**63)).to(tl.float64, bitcast=True)


def _at_least(x, limit):
    return tl._operation("max", x, limit, propagate_nan=True)


def _wide_sqrt(x):
    return tl._operation("sqrt", x)


def _split_exponential(x):
    """A power of two, and what `exp(x)` exceeds it by, as a share. Past 200, float32 results are at a limit."""
    bounded = _at_least(tl._at_most(x, 200.0), -200.0)
    shifted = tl._fma(bounded, tl._LOG2_E, _WHOLE_IN_LOW_BITS_WIDE)
    rest = tl._fma(shifted - _WHOLE_IN_LOW_BITS_WIDE, -tl._LN2, bounded)
    power = ((_wide_bits(shifted) + 1023) << 52).to(tl.float64, bitcast=True)
    return power, rest * tl._polynomial(rest, _EXPM1_WIDE)


def _wide_exp(x):
    power, excess = _split_exponential(x)
    return tl._fma(power, excess, power)


def _wide_expm1(x):
    power, excess = _split_exponential(x)
    return _signed_like(tl._fma(power, excess, power - 1.0), x)


def _logarithm(x, x_less_one):
    """Near one, the second operand has the digits that the first has lost."""
    exponent = ((_wide_bits(x) >> 32).to(tl.int32) - 0x3FE6A09E) >> 20
    mantissa = (_wide_bits(x) - (exponent.to(tl.int64) << 52)).to(tl.float64, bitcast=True)
    whole = exponent.to(tl.float64)
    f = tl.where(whole == 0.0, x_less_one, mantissa - 1.0)
    s = f / (2.0 + f)
    return tl._with_logarithm_limits(tl._fma(whole, tl._LN2, s * tl._polynomial(s * s, _LOG_WIDE)), x)


def _wide_log(x):
    return _logarithm(x, x - 1.0)


def _wide_log1p(x):
    return _signed_like(_logarithm(1.0 + x, x), x)


def _wide_log10(x):
    return _wide_log(x) * (1.0 / _LN10)


def _wide_exp10(x):
    return _wide_exp(x * _LN10)


def _wide_pow(x, y):
    size = tl.abs(x)
    return _with_sign_of_power(_wide_exp(tl.where(_has_power_of_one(x, size, y), 0.0, y * _wide_log(size))), x, y)


def _has_power_of_one(x, size, y):
    return (size == 1.0) & ((y == y) | (x == 1.0)) | (y == 0.0)


def _with_sign_of_power(power, x, y):
    """`x**y`, from `abs(x)**y`."""
    is_whole = tl._nearest(y) == y
    is_odd = is_whole & (tl._nearest(y * 0.5) != y * 0.5)
    has_no_root = (x < 0.0) & (x > -_INFINITY) & ~is_whole
    return tl.where(has_no_root, float("nan"), tl.where(is_odd, _signed_like(power, x), power))


def _wide_cbrt(x):
    return _signed_like(_wide_exp(_wide_log(tl.abs(x)) * (1.0 / 3.0)), x)


def _wide_hypot(x, y):
    is_infinite = (tl.abs(x) == _INFINITY) | (tl.abs(y) == _INFINITY)
    return tl.where(is_infinite, _INFINITY, _wide_sqrt(tl._fma(x, x, y * y)))


def _wide_sinh(x):
    excess = _wide_expm1(tl.abs(x))
    return _signed_like(0.5 * (excess + excess / (excess + 1.0)), x)


def _wide_cosh(x):
    power = _wide_exp(x)
    return 0.5 * (power + 1.0 / power)


def _wide_asinh(x):
    size = tl.abs(x)
    return _signed_like(_wide_log1p(size + (_wide_sqrt(tl._fma(size, size, 1.0)) - 1.0)), x)


def _wide_acosh(x):
    return tl.where(x < 1.0, float("nan"), _wide_log(x + _wide_sqrt(tl._fma(x, x, -1.0))))


def _wide_atanh(x):
    size = tl.abs(x)
    return _signed_like(0.5 * _wide_log1p(2.0 * size / (1.0 - size)), x)


def _wide_atan2(y, x):
    # Infinities become equal numbers beyond any float32, and two zeros a quotient of zero.
    rise, run = tl._at_most(tl.abs(y), 1e300), tl._at_most(tl.abs(x), 1e300)
    is_steep = rise > run
    lesser, greater = tl.where(is_steep, run, rise), _at_least(tl.where(is_steep, rise, run), 1e-300)
    is_near_diagonal = lesser > greater * 0.41421356
    slope = tl.where(is_near_diagonal, lesser - greater, lesser) / tl.where(is_near_diagonal, lesser + greater, greater)
    angle = slope * tl._polynomial(slope * slope, _ATAN_WIDE)
    angle = tl.where(is_near_diagonal, angle + _PI / 4, angle)
    angle = tl.where(is_steep, _PI / 2 - angle, angle)
    return _signed_like(tl.where(_wide_bits(x) < 0, _PI - angle, angle), y)


def _wide_atan(x):
    return _wide_atan2(x, tl.full((), 1.0, tl.float64))


def _wide_asin(x):
    return _wide_atan2(x, _wide_sqrt(tl._fma(-x, x, 1.0)))


def _wide_acos(x):
    return _wide_atan2(_wide_sqrt(tl._fma(-x, x, 1.0)), x)


def _wide_tan(x):
    high, low = tl._turns_per_radian(tl.abs(x), tl._TURNS_FROM)
    turns = tl._fma(x, high, -tl._nearest(x * high))
    quarters = tl._nearest(tl._fma(x, low, turns) * 4.0)
    rest = tl._fma(x, low, tl._fma(quarters, -0.25, turns)) * tl._TWO_PI
    sine, cosine = rest * tl._polynomial(rest * rest, _SIN_WIDE), tl._polynomial(rest * rest, _COS_WIDE)
    is_odd = tl._nearest(quarters * 0.5) != quarters * 0.5
    return tl.where(x == 0.0, x, tl.where(is_odd, -cosine, sine) / tl.where(is_odd, sine, cosine))


def _scaled_tail(size):
    """`erfcx` of a number that is not negative."""
    share = 3.0 / (size + 3.0)
    return share * tl._polynomial(tl._fma(share, -2.0, 1.0), _ERFCX_WIDE)


def _wide_erfc(x):
    tail = _scaled_tail(tl.abs(x)) * _wide_exp(-x * x)
    return tl.where(x < 0.0, 2.0 - tail, tail)


def _wide_erfcx(x):
    tail = _scaled_tail(tl.abs(x))
    return tl.where(x < 0.0, 2.0 * _wide_exp(x * x) - tail, tail)


def _wide_normcdf(x):
    return 0.5 * _wide_erfc(x * -(0.5**0.5))


def _inverse_error(x, one_less_square):
    """The second operand keeps the digits that `x` loses near its limits."""
    spread = _wide_sqrt(-_wide_log(one_less_square)) + 3.0
    growth = spread * tl._polynomial(1.0 - 6.0 / spread, _ERFINV_WIDE)
    return x * tl.where(one_less_square == 0.0, _INFINITY, growth)


def _wide_erfinv(x):
    """A rational function of `-log(1 - x * x)`, which is below 16 and needs only a float32's digits."""
    narrow = x.to(tl.float32)
    exponent, rest = tl._split_logarithm(tl._fma(-narrow, narrow, 1.0))
    depth = tl._fma(exponent.to(tl.float64), -tl._LN2, (-rest).to(tl.float64))
    growth = tl._polynomial(depth, _ERFINV_NUMERATOR) / tl._polynomial(depth, _ERFINV_DENOMINATOR)
    limit = tl.where(tl.abs(narrow) == 1.0, narrow * _INFINITY, float("nan"))
    return tl.where(tl.abs(narrow) < 1.0, (x * growth).to(tl.float32), limit)


def _wide_erfcinv(x):
    return _inverse_error(1.0 - x, x * (2.0 - x))


def _wide_normcdfinv(x):
    return _inverse_error(2.0 * x - 1.0, 4.0 * x * (1.0 - x)) * 2.0**0.5


def _bessel(x, coefficients):
    """`i0`, or `i1` over the second result, which rises from 0 towards 1."""
    size = tl._at_most(tl.abs(x), 200.0)
    share = 1.0 / (size + 8.0)
    return _wide_exp(size) * _wide_sqrt(share) * tl._polynomial(tl._fma(share, -16.0, 1.0), coefficients), size * share


def _wide_cyl_bessel_i0(x):
    return _bessel(x, _I0_WIDE)[0]


def _wide_cyl_bessel_i1(x):
    value, share = _bessel(x, _I1_WIDE)
    return _signed_like(value * share, x)

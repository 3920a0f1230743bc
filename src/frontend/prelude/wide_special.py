"""The Bessel functions and `lgamma` of float32, in the manner of wide_math.py.

They have zeros that no float32 falls on. Beside those a result is within 1e-12, where that is more than an ulp.
"""

import despina.language as tl

_EULER_GAMMA = 0.5772156649015329

# fmt: off
# Up to 8, in x * x: J / x**order, and the same of Y without its logarithm and its pole.
_J0_NEAR = (
    0.9999999999999992, -0.24999999999999448, 0.015624999999993566, -0.00043402777777481143, 6.781684027061221e-06,
    -6.781684017348278e-08, 4.709502697928388e-10, -2.4028069028345082e-12, 9.385937152686968e-15,
    -2.896804394028807e-17, 7.239884758966251e-20, -1.4922488699741705e-22, 2.548379393485915e-25,
    -3.4401172592693036e-28, 2.861668363417903e-31,
)
_J1_NEAR = (
    0.4999999999999985, -0.06249999999999098, 0.0026041666666574946, -5.425347221854726e-05, 6.78168402008855e-07,
    -5.651403260025465e-09, 3.363929784608545e-11, -1.5017503787893771e-13, 5.214258512857005e-16,
    -1.4479943129366849e-18, 3.2831311715268002e-21, -6.1172643015257886e-24, 8.94782040858433e-27,
    -8.015045341158882e-30,
)
_Y0_NEAR = (
    -0.07380429510868552, 0.1776060168690552, -0.016073968025924482, 0.0005386026668552263, -9.495005203668556e-06,
    1.0358476011022988e-07, -7.693079686009736e-10, 4.1435643346180755e-12, -1.693265048873228e-14,
    5.4308459831496403e-17, -1.403355952000118e-19, 2.9782945061886307e-22, -5.216562621757524e-25,
    7.188505995164877e-28, -6.067815288554263e-31,
)
_Y1_NEAR = (
    -0.19605709064623578, 0.054348688160490884, -0.002955305336060156, 7.164268749185505e-05, -9.926740602926846e-07,
    8.931879414249271e-09, -5.648022867599282e-11, 2.649472192974115e-13, -9.59112682301494e-16, 2.7606538870251397e-18,
    -6.457578647131031e-21, 1.23594288842806e-23, -1.84757432701414e-26, 1.68060770190542e-29,
)
# From 8 on, in 1 / (x * x): the modulus times sqrt(x), and x times what the phase exceeds its asymptote by, in turns.
_MODULUS0 = (
    0.7978845594258961, -0.04986494444182842, 0.08164851327910187, -0.3262883169911936,
)
_MODULUS1 = (
    0.7978845626744908, 0.14959949588933555, -0.1529977138348614, 0.49862232703239784,
)
_PHASE0 = (
    -0.019894367886432947, 0.010361649496231792, -0.033353536023899864, 0.26037289616378817, -3.6436849341691095,
    70.26393054761675, -1282.9335120375747, 13254.998592805723,
)
_PHASE1 = (
    0.05968310365945249, -0.026111357764893362, 0.0590301688418891, -0.3769971089648435, 4.836617726135663,
    -96.9796808616623, 2275.489229871496, -43896.96390437404, 443902.7737543187,
)
# sin(pi * x) / x up to a half, in x * x.
_SINPI = (
    3.1415926535897927, -5.1677127800497855, 2.5501640398618677, -0.599264528825224, 0.08214587881631043,
    -0.0073703643265304155, 0.0004659870158043378, -2.113362735205297e-05,
)
# gamma(x + 1) * exp(x) / (x + 2)**(x + 0.5), in 1 - 4 / (x + 2).
_STIRLING = (
    0.46181600618316565, -0.1635013868975805, 0.05454260777664905, -0.01816342175299976, 0.0060554581277583695,
    -0.0020186419636206597, 0.0006728353678993782, -0.00022428068319799963, 7.476167591484177e-05,
    -2.4921987380248988e-05, 8.307382280554666e-06, -2.764203385438189e-06, 9.213883048483059e-07,
    -3.1474229517989634e-07, 1.0491423082035072e-07, -2.8013299115922037e-08, 9.337981078820932e-09,
    -6.591467586389309e-09, 2.1971322488617996e-09,
)
# fmt: on


def _sinpi(x):
    """For `x` within a half of zero."""
    return x * tl._polynomial(x * x, _SINPI)


def _wave(size, order, lag):
    """J from 8 on, as modulus times the cosine of a phase. Y lags it by a quarter of a turn."""
    inverse = 1.0 / size
    square = inverse * inverse
    phase = tl._fma(inverse, tl._polynomial(square, (_PHASE0, _PHASE1)[order]), -0.125 - 0.25 * order - lag)
    high, low = tl._turns_per_radian(size, tl._TURNS_FROM)
    turns = tl._fma(size, low, tl._fma(size, high, -tl._nearest(size * high))) + phase
    cosine = _sinpi(tl._fma(tl.abs(turns - tl._nearest(turns)), -2.0, 0.5))
    modulus = tl._wide_sqrt(inverse) * tl._polynomial(square, (_MODULUS0, _MODULUS1)[order])
    return tl.where(size == tl._INFINITY, 0.0, modulus * cosine)


def _wide_j0(x):
    size = tl.abs(x)
    return tl.where(size < 8.0, tl._polynomial(x * x, _J0_NEAR), _wave(size, 0, 0.0))


def _wide_j1(x):
    size = tl.abs(x)
    value = tl.where(size < 8.0, size * tl._polynomial(x * x, _J1_NEAR), _wave(size, 1, 0.0))
    return (tl._wide_bits(value) ^ tl._wide_bits(x) & -(2**63)).to(tl.float64, bitcast=True)


def _wide_y0(x):
    singular = tl._wide_log(x) * tl._polynomial(x * x, _J0_NEAR)
    near = tl._fma(singular, 2.0 / tl._PI, tl._polynomial(x * x, _Y0_NEAR))
    return tl.where(x < 8.0, near, _wave(x, 0, 0.25))


def _wide_y1(x):
    singular = tl._fma(tl._wide_log(x) * x, tl._polynomial(x * x, _J1_NEAR), -(1.0 / x))
    near = tl._fma(singular, 2.0 / tl._PI, x * tl._polynomial(x * x, _Y1_NEAR))
    return tl.where(x < 8.0, tl.where(x == 0.0, -tl._INFINITY, near), _wave(x, 1, 0.25))


def _wide_lgamma(x):
    size = tl.abs(x)
    leading = tl._fma(size + 0.5, tl._wide_log(size + 2.0), -size)
    correction = tl._polynomial(1.0 - 4.0 / (size + 2.0), _STIRLING)
    # By reflection, |gamma(-size)| is pi / (|sin(pi * size)| * gamma(size + 1)).
    factor = tl.where(x < 0.0, _sinpi(tl.abs(x - tl._nearest(x))) * (1.0 / tl._PI), 1.0 / size)
    total = leading + tl._wide_log(correction * factor)
    value = tl.where(size == tl._INFINITY, size, tl.where(x < 0.0, -total, total))

    # The two terms cancel at 1 and at 2, so Taylor's series takes over there.
    is_lower = x < 1.5
    step = x - tl.where(is_lower, 1.0, 2.0)
    at_one = tl._fma(step, tl._PI**2 / 12.0, -_EULER_GAMMA)
    at_two = tl._fma(step, tl._PI**2 / 12.0 - 0.5, 1.0 - _EULER_GAMMA)
    series = tl._fma(step, tl.where(is_lower, at_one, at_two), 0.0)
    return tl.where(tl.abs(step) < 2.0**-14, series, value)

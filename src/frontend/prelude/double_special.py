"""The error, gamma and Bessel functions in float64, in the manner of double_math.py.

Each is within some 10 ulp. Near the zeros of J and Y, and of `lgamma` below 0, only the absolute error stays small.
"""

import despina.language as tl

_HALF_ROOT_PI = 0.886226925452758
_HALF_LOG_TWO_PI = 0.9189385332046728

# fmt: off
# erf(x) / x - 1 up to 1, in x * x.
_ERF_TAIL = (
    0.12837916709551256, -0.37612638903183543, 0.1128379167094513, -0.026866170643256995, 0.005223977607269946,
    -0.0008548325982543225, 0.00012055295112667001, -1.4924740785377576e-05, 1.6447471190594618e-06,
    -1.6208829856810202e-07, 1.3721520406351094e-08, -7.798543850549947e-10,
)
# (x + 0.5) * erfcx(x), in (x - 4) / (x + 4).
_ERFCX_DOUBLE = (
    0.6164975593127763, -0.06981055842028115, 0.007689826051309802, 0.03404852712733454, -0.05051953301815028,
    0.0468664174995472, -0.033165182906093486, 0.018583757763277836, -0.008098867029899632, 0.0025159850338287446,
    -0.0003788866306865478, -9.962857330545594e-05, 7.531074500620235e-05, -1.2198873211218208e-05,
    -5.610643506176743e-06, 2.853302207447867e-06, 1.459866688981506e-07, -4.105469521280284e-07, 3.873496363508971e-08,
    5.316927809297442e-08, -1.02803246378496e-08, -6.173433021911765e-09, 1.5847940957824086e-09, 4.655872489116286e-10,
    -1.3297998451213446e-10,
)
# lgamma(2 + t) / t, within a half of zero.
_LGAMMA_AT_TWO = (
    0.42278433509846713, 0.32246703342411326, -0.0673523010531956, 0.020580808427780335, -0.007385551028937974,
    0.002890510331036772, -0.0011927539009204018, 0.0005096695153484373, -0.00022315497868931946, 9.945767440096764e-05,
    -4.492371708374659e-05, 2.0505584372896933e-05, -9.456338120610123e-06, 4.3847319318293745e-06,
    -1.9741884532905586e-06, 9.199898075671394e-07, -5.812501250599261e-07, 2.7880013392491846e-07,
)
# From 7.5 on, in 1 / (x * x): x times what lgamma(x) exceeds Stirling's formula by.
_STIRLING_TAIL = (
    0.08333333333333333, -0.0027777777777699985, 0.0007936507865804684, -0.0005952356755975411, 0.0008413536761298011,
    -0.0018835714552358062, 0.004917485809044395,
)
# I / x**order up to 8, in x * x; and I * sqrt(x) / exp(x) from there on, in 16 / x - 1.
_I0_NEAR = (
    1.0, 0.25, 0.015625000000000007, 0.00043402777777777445, 6.78168402777882e-06, 6.781684027758072e-08,
    4.709502797313533e-10, 2.402807547397442e-12, 9.385967122738159e-15, 2.896902786535184e-17, 7.24227907083928e-20,
    1.4962821580600773e-22, 2.598786220717598e-25, 3.8293884542786716e-28, 5.032875772398412e-31, 4.600650617496926e-34,
    8.489079967240371e-37,
)
_I1_NEAR = (
    0.5, 0.06250000000000001, 0.0026041666666666574, 5.425347222222714e-05, 6.781684027764253e-07,
    5.6514033567062535e-09, 3.3639305668839624e-11, 1.5017547368904685e-13, 5.21442511666455e-16,
    1.4484555512565449e-18, 3.2918255700128937e-21, 6.2370262972245455e-24, 9.956903092564813e-27,
    1.408977785612294e-29, 1.380579477192139e-32, 2.717003032172177e-35,
)
_I0_FAR = (
    0.4021765094450081, 0.0033605519836678614, 0.00013621607438984735, 1.1143033790932038e-05, 1.4838476651250266e-06,
    2.9735985885673923e-07, 8.872034383314144e-08, 3.932584334552952e-08, 2.1566251453104354e-08, 7.554691881248808e-09,
    -6.8493381882867694e-09, -1.340891754008974e-08, -5.0381064879032845e-09, 7.552583062123384e-09,
    6.560138746917057e-09, -3.5059665308793316e-09, -4.575553424534973e-09, 1.5200816953924227e-09,
    2.1968921378829006e-09, -5.715843864202707e-10, -6.633287112547084e-10, 1.5279202694981558e-10,
    9.36508689281819e-11, -2.026060428741361e-11,
)
_I1_FAR = (
    0.38939845902587233, -0.009749577193235737, -0.0002192357638317243, -1.5038547200567216e-05,
    -1.8349102358955385e-06, -3.483855761044295e-07, -1.000109565963654e-07, -4.312917729178349e-08,
    -2.339250374801858e-08, -8.427766093735185e-09, 6.8401389977069586e-09, 1.4034238782067183e-08,
    5.59337010179061e-09, -7.64239413436356e-09, -6.983839624895866e-09, 3.4262341490077958e-09, 4.810597405089944e-09,
    -1.4387250533041011e-09, -2.297004161885201e-09, 5.295625441161259e-10, 6.917089294193807e-10,
    -1.4011625179770617e-10, -9.752397204138194e-11, 1.851511882885294e-11,
)
# As in wide_special.py, but up to 8 in x * x / 32 - 1, and with the phase in half turns.
_J0_DOUBLE = (
    0.04582966485981377, 0.9303012472958572, -0.6484692830871837, -0.8080888076696872, 1.0383794611437211,
    -0.5074680458471, 0.14598884856759264, -0.028472718610882047, 0.004058078989140991, -0.0004435459224311503,
    3.8473197855944365e-05, -2.717749223632098e-06, 1.5956109104549218e-07, -7.91532308295207e-09,
    3.3634475788173604e-10, -1.243301171273326e-11, 4.0037632815796753e-13,
)
_J1_DOUBLE = (
    -0.05814382795599107, 0.08105866038589796, 0.15151665143806636, -0.2595948652859303, 0.15858376432721838,
    -0.05474581821284722, 0.012456814392263375, -0.0020290394945705996, 0.0002494945813597261, -2.404574865968694e-05,
    1.8684526037206013e-06, -1.196708186787801e-07, 6.431190177265836e-09, -2.943013798001659e-10,
    1.1658972367678622e-11, -4.0045728425886457e-13,
)
_Y0_DOUBLE = (
    -0.382250654459425, -0.8284358903604587, 1.6470964788745466, 0.14412632369302475, -1.0775477338215995,
    0.6721770783431679, -0.21895747096171628, 0.046367047681375125, -0.00702574105727097, 0.000806158605961636,
    -7.279541882454115e-05, 5.3213188103997145e-06, -3.2185078445935923e-07, 1.6390875014077404e-08,
    -7.13046146536789e-10, 2.6926938054524057e-11, -8.840112096073101e-13,
)
_Y1_DOUBLE = (
    0.07075985882118005, -0.24337743079193114, 0.023367571720993584, 0.23507209206669755, -0.19639839859930425,
    0.07854786922242532, -0.019628756833099423, 0.0034224907399188495, -0.00044381734351149876, 4.467433012646365e-05,
    -3.600999874357815e-06, 2.3804930420514178e-07, -1.3153322551127247e-08, 6.169688029066965e-10,
    -2.4887509903377128e-11, 8.760001143977853e-13, -2.695138958384033e-14,
)
_MODULUS0_DOUBLE = (
    0.7978845608028653, -0.04986778504988001, 0.08259351803236241, -0.4331277706128634, 4.665777494848126,
    -84.95640443478536, 2281.093985662612, -76641.58125177801, 2611163.3997923317, -73075253.78826477,
    1363768271.7103884, -12151184728.320383,
)
_MODULUS1_DOUBLE = (
    0.7978845608028654, 0.1496033551501992, -0.15427845891772007, 0.6425333516529039, -6.174676134580735,
    105.56001035382134, -2729.027062306398, 89664.53280688223, -3017394.7483468656, 83884925.49626993,
    -1559711122.5570266, 13866368963.404612,
)
_PHASE0_DOUBLE = (
    -0.03978873577297378, 0.02072329988076645, -0.06670829913866365, 0.5214085124596594, -7.469646971947038,
    169.39297927912912, -5379.211753947562, 202932.17280127684, -7420992.29906065, 216368312.61245027,
    -4136616905.6427746, 37413027755.93071,
)
_PHASE1_DOUBLE = (
    0.11936620731892145, -0.05222271570090932, 0.11806063583593138, -0.7541981863019989, 9.744861153081837,
    -208.57870747676148, 6398.469315608576, -236579.54341674698, 8556768.919607341, -248000434.72983083,
    4725392022.242227, -42650860188.24298,
)
# fmt: on


def _positive_erfcx(size):
    bounded = tl._at_most(size, 2.0**60)
    return tl._polynomial((bounded - 4.0) / (bounded + 4.0), _ERFCX_DOUBLE) / (size + 0.5)


def _times_gaussian(factor, x, rate):
    """`factor * exp(rate * x * x)`, for a rate that is a power of two."""
    fraction, power = tl._exponential(*tl._two_product(x * rate, x))
    return tl._ldexp(factor * fraction, power)


def _small_erf(x):
    return tl._fma(x, tl._polynomial(x * x, _ERF_TAIL), x)


def _double_erfc(x):
    tail = _times_gaussian(_positive_erfcx(tl.abs(x)), x, -1.0)
    return tl.where(x < 0.0, 2.0 - tail, tail)


def _double_erf(x):
    size = tl.abs(x)
    return tl._signed_like(tl.where(size < 1.0, _small_erf(size), 1.0 - _double_erfc(size)), x)


def _double_erfcx(x):
    tail = _positive_erfcx(tl.abs(x))
    return tl.where(x < 0.0, _times_gaussian(2.0, x, 1.0) - tail, tail)


def _double_normcdf(x):
    tail = _times_gaussian(0.5 * _positive_erfcx(tl.abs(x) * 0.5**0.5), x, -0.5)
    return tl.where(x > 0.0, 1.0 - tail, tail)


def _double_inverse_error(x, tail):
    """`erfinv(x)` by Newton's method, where `tail` is `1 - abs(x)` with the digits that `x` loses near its limits."""
    size = tl.abs(x)
    depth = -tl._double_log(tail)
    asymptote = tl._wide_sqrt(depth - 0.5 * tl._wide_log(tl._PI * depth))
    guess = tl.where(depth > 100.0, asymptote, tl._inverse_error(size, tail * (2.0 - tail)))
    near = guess - (_small_erf(guess) - size) * tl._wide_exp(guess * guess) * _HALF_ROOT_PI
    far = guess
    for _ in tl.static_range(2):  # on the logarithm of `erfc`
        scaled = _positive_erfcx(far)
        far = tl._fma((tl._fma(-far, far, depth) + tl._double_log(scaled)) * scaled, _HALF_ROOT_PI, far)
    return tl._signed_like(tl.where(tail == 0.0, tl._INFINITY, tl.where(size < 0.75, near, far)), x)


def _double_erfinv(x):
    return _double_inverse_error(x, 1.0 - tl.abs(x))


def _double_erfcinv(x):
    return _double_inverse_error(1.0 - x, tl.where(x > 1.0, 2.0 - x, x))


def _double_normcdfinv(x):
    return _double_inverse_error(2.0 * x - 1.0, 2.0 * tl.where(x > 0.5, 1.0 - x, x)) * 2.0**0.5


def _gamma_parts(size):
    """The gamma function of a positive number, as `exp(high + low) * above / below`."""
    nearest = tl._nearest(size)
    t = size - nearest
    is_small = size < 7.5
    above = 1.0
    for n in tl.static_range(3, 8):
        above = tl.where(is_small & (nearest >= n), above * (t + (n - 1)), above)
    below = tl.where(nearest == 0.0, tl._fma(size, size, size), tl.where(nearest == 1.0, size, 1.0))

    # Stirling's formula, as (size - 0.5) * (log(size) - 1) and a constant, which cannot overflow too soon.
    logarithm, logarithm_low = tl._log_pair(size)
    high, low = tl._pair_times(tl._two_sum(size, -0.5), (logarithm - 1.0, logarithm_low))
    inverse = 1.0 / size
    low = low + tl._fma(inverse, tl._polynomial(inverse * inverse, _STIRLING_TAIL), _HALF_LOG_TWO_PI - 0.5)
    total, low = tl._two_sum(high, low)
    is_finite = high < tl._INFINITY
    high = tl.where(is_small, t * tl._polynomial(t, _LGAMMA_AT_TWO), tl.where(is_finite, total, size * tl._INFINITY))
    return high, tl.where(is_small, 0.0, low), above, below


def _double_lgamma(x):
    size = tl.abs(x)
    high, _, above, below = _gamma_parts(size)
    # By reflection, |gamma(-size)| is pi / (|sin(pi * size)| * size * gamma(size)).
    reflection = tl.abs(tl._double_sinpi(size)) / tl._PI * (size / below) * above
    is_reflected = x < -(2.0**-70)
    logarithm = tl._double_log(tl.where(is_reflected, reflection, tl.where(size < 2.0, below, above)))
    value = tl.where(is_reflected, -(high + logarithm), tl.where(size < 2.0, high - logarithm, high + logarithm))
    return tl.where((size == tl._INFINITY) | (reflection == 0.0) & is_reflected, tl._INFINITY, tl._fma(value, 1.0, 0.0))


def _double_tgamma(x):
    size = tl.abs(x)
    high, low, above, below = _gamma_parts(size)
    is_negative = x < 0.0
    fraction, power = tl._exponential(tl.where(is_negative, -high, high), tl.where(is_negative, -low, low))
    reflection = below / (size * above) * tl._PI / tl._double_sinpi(x)
    value = tl._ldexp(fraction * tl.where(is_negative, reflection, above / tl._signed_like(below, x)), power)
    return tl.where(is_negative & (tl._nearest(x) == x), float("nan"), value)


def _modified_bessel(size, order):
    near = tl._polynomial(size * size, (_I0_NEAR, _I1_NEAR)[order])
    bounded = tl._at_most(size, 1000.0)
    fraction, power = tl._exponential(bounded)
    scaled = tl._polynomial(16.0 / bounded - 1.0, (_I0_FAR, _I1_FAR)[order]) / tl._wide_sqrt(bounded)
    return tl.where(size < 8.0, near * size if order else near, tl._ldexp(fraction * scaled, power))


def _double_cyl_bessel_i0(x):
    return _modified_bessel(tl.abs(x), 0)


def _double_cyl_bessel_i1(x):
    return tl._signed_like(_modified_bessel(tl.abs(x), 1), x)


def _double_wave(size, order, lag):
    """J from 8 on, as modulus times the cosine of a phase. Y lags it by half of pi."""
    inverse = 1.0 / size
    square = inverse * inverse
    quarters, radians, _ = tl._reduce_angle(size)
    phase = tl._fma(inverse, tl._polynomial(square, (_PHASE0_DOUBLE, _PHASE1_DOUBLE)[order]), radians / tl._PI) - 0.25
    more_quarters, high, low = tl._reduce_half_turns(phase)
    cosine = tl._reduced_sine(quarters + more_quarters + (1 - order - lag), high, low)
    modulus = tl._polynomial(square, (_MODULUS0_DOUBLE, _MODULUS1_DOUBLE)[order]) / tl._wide_sqrt(size)
    return tl.where(size == tl._INFINITY, 0.0, modulus * cosine)


def _bessel_series(x, coefficients):
    return tl._polynomial(tl._fma(x, x * (1.0 / 32.0), -1.0), coefficients)


def _double_j0(x):
    size = tl.abs(x)
    return tl.where(size < 8.0, _bessel_series(x, _J0_DOUBLE), _double_wave(size, 0, 0))


def _double_j1(x):
    size = tl.abs(x)
    return tl._as_odd(tl.where(size < 8.0, size * _bessel_series(x, _J1_DOUBLE), _double_wave(size, 1, 0)), x)


def _double_y0(x):
    near = tl._fma(tl._double_log(x) * _bessel_series(x, _J0_DOUBLE), 2.0 / tl._PI, _bessel_series(x, _Y0_DOUBLE))
    return tl.where(x < 8.0, near, _double_wave(x, 0, 1))


def _double_y1(x):
    regular = tl._fma(tl._double_log(x) * _bessel_series(x, _J1_DOUBLE), 2.0 / tl._PI, _bessel_series(x, _Y1_DOUBLE))
    near = tl._fma(x, regular, (-2.0 / tl._PI) / x)
    return tl.where(x < 8.0, tl.where(x == 0.0, -tl._INFINITY, near), _double_wave(x, 1, 1))

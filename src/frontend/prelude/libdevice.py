"""libdevice: `tl.extra.libdevice`. Float operands meet as float64 if one of them is, and otherwise as float32. The
functions that `tl` has too are the same code, except that `exp` and `sqrt` never approximate, and the `fast_` ones are
a GPU's own instructions. The rest are NVIDIA's on its GPUs; elsewhere they are computed in float64 and rounded once,
which for float32 on a CPU is inline and vectorised for all but a few, such as `tgamma` and `jn`. AMD's GPUs need no
library; they lack `jn`, `yn`, and float64 arithmetic that rounds in a direction, such as `add_rz`."""

import despina.language as tl


def _floats(operands):
    dtype = tl.float64 if any(isinstance(x, tl.tensor) and x.dtype == tl.float64 for x in operands) else tl.float32
    return [tl.cast(x, dtype) for x in operands]


def _real(name, result=None):
    return lambda *args: tl._math(name, *_floats(args), dtype=result)


def _inline(name, in_float64):
    """A function that is computed inline for float32, unless NVIDIA's library has it."""

    def apply(*args):
        operands = _floats(args)
        if tl._is_nvidia() or operands[0].dtype == tl.float64:
            return tl._math(name, *operands)
        return in_float64(*[x.to(tl.float64) for x in operands]).to(tl.float32)

    return apply


def _directed(name, rounded):
    return _inline(name, lambda *args: rounded(name[-2:], *args))


def _whole(name, result=None):
    return lambda *args: tl._math(name, *[tl._comparing(tl.to_tensor(x)) for x in args], dtype=result)


def _scaling(name):
    return lambda arg0, arg1: tl._math(name, tl._floating(arg0), tl.cast(arg1, tl.int32))


def _of_order(name):
    return lambda arg0, arg1: tl._math(
        name, tl.cast(arg0, tl.int32), tl._floating(arg1), dtype=tl._floating(arg1).dtype
    )


def _wide(function):
    return lambda *args: function(*_floats(args))


def _rounding(direction):
    return lambda arg0: tl._operation("round", tl._floating(arg0), rounding=direction)


def _to_integer(dtype, direction):
    """As in Triton, the result's type is signed even where its bits are not."""
    signed = tl.get_int_dtype(dtype.primitive_bitwidth, signed=True)
    return lambda arg0: _rounding(direction)(arg0).to(dtype).to(signed)


def _converting(source, target, name=None):
    """To the nearest, or else by the function of that name."""

    def apply(arg0):
        x = tl.cast(arg0, source)
        if not name:
            return x.to(target)
        return tl._rounded_conversion(name[-2:], x, target) if tl._is_amd() else tl._math(name, x, dtype=target)

    return apply


def _reinterpreting(source, target):
    return lambda arg0: tl.cast(arg0, source).to(target, bitcast=True)


def _fast(name, otherwise):
    """NVIDIA's own instruction."""
    return lambda arg0: (
        tl._math(name, tl.cast(arg0, tl.float32), approximate=True)
        if tl._is_nvidia()
        else otherwise(tl.cast(arg0, tl.float32))
    )


def _bits(x):
    x = tl._floating(x)
    return x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, signed=True), bitcast=True)


def exp(arg0):
    x = tl._floating(arg0)
    if not tl._is_gpu() or x.dtype == tl.float64:
        return tl.exp(x)
    # Unlike tl.exp, this makes up for what rounding the scaled argument loses.
    scaled = x * 1.4426950216293335
    lost = tl.fma(x, 1.9259630335000111e-08, tl.fma(x, 1.4426950216293335, -scaled))
    power = tl.exp2(scaled)
    return tl.where(tl.abs(scaled) < 128, tl.fma(power, lost * 0.6931471805599453, power), power)


def isnan(arg0):
    return tl._floating(arg0) != arg0


def isinf(arg0):
    return tl.abs(tl._floating(arg0)) == float("inf")


def finitef(arg0):
    return tl.abs(tl._floating(arg0)) < float("inf")


def signbit(arg0):
    return (_bits(arg0) < 0).to(tl.int32)


def copysign(arg0, arg1):
    size, sign = _floats((arg0, arg1))
    return tl.where(_bits(sign) < 0, -tl.abs(size), tl.abs(size))


def nextafter(arg0, arg1):
    x, target = _floats((arg0, arg1))
    stepped = tl.where(x == 0.0, _bits(copysign(x, target)) + 1, _bits(x) + tl.where((x < target) == (x > 0.0), 1, -1))
    is_unordered = (x != x) | (target != target)
    return tl.where(is_unordered, x + target, tl.where(x == target, target, stepped.to(x.dtype, bitcast=True)))


def round(arg0):
    x = tl._floating(arg0)
    whole = trunc(x)
    return tl.where(tl.abs(x - whole) >= 0.5, whole + copysign(1.0, x), whole)


def llround(arg0):
    return round(arg0).to(tl.int64)


def saturatef(arg0):
    return tl.clamp(tl._floating(arg0), 0.0, 1.0)


def rsqrt_rn(arg0):
    x = tl._floating(arg0)
    return tl.rsqrt(x) if x.dtype == tl.float64 else tl._math("rsqrt_rn", x)


def mulhi(arg0, arg1):
    if not (arg0.dtype.is_int() and arg1.dtype.is_int()):
        raise ValueError(f"libdevice.mulhi takes integers, not {arg0.dtype} and {arg1.dtype}")
    return tl._operation("mul_high", tl._comparing(arg0), tl._comparing(arg1))


def double2hiint(arg0):
    return (double_as_longlong(arg0) >> 32).to(tl.int32)


def double2loint(arg0):
    return double_as_longlong(arg0).to(tl.int32)


def hiloint2double(arg0, arg1):
    return longlong_as_double(tl.cast(arg0, tl.int64) << 32 | tl.cast(arg1, tl.uint32))


def fast_expf(arg0):
    return tl.exp(tl.cast(arg0, tl.float32))


def fast_exp10f(arg0):
    return tl.exp2(tl.cast(arg0, tl.float32) * 3.321928094887362)


def fast_logf(arg0):
    return fast_log2f(arg0) * 0.6931471805599453


def fast_log10f(arg0):
    return fast_log2f(arg0) * 0.3010299956639812


def fast_powf(arg0, arg1):
    return tl.exp2(fast_log2f(arg0) * tl.cast(arg1, tl.float32))


def fast_tanf(arg0):
    return fast_sinf(arg0) / fast_cosf(arg0)


fast_sinf = _fast("sin", tl.sin)
fast_cosf = _fast("cos", tl.cos)
fast_log2f = _fast("log2", tl.log2)
fast_tanhf = _fast("tanh", tl.tanh)
fast_dividef = _wide(tl.fdiv)
isfinited = finitef
abs = tl.abs

exp2 = _wide(tl.exp2)
log = _wide(tl.log)
log2 = _wide(tl.log2)
sin = _wide(tl.sin)
cos = _wide(tl.cos)
tanh = _wide(tl.tanh)
erf = _wide(tl.erf)
rsqrt = _wide(tl.rsqrt)
floor = _wide(tl.floor)
ceil = _wide(tl.ceil)
fma = _wide(tl.fma)
div_rn = _wide(tl.div_rn)
sqrt_rn = _wide(tl.sqrt_rn)
sqrt = sqrt_rn
fma_rn = fma
fmod = _wide(lambda x, y: x % y)
rcp_rn = _wide(lambda x: tl.div_rn(1.0, x))
trunc = _rounding("zero")
rint = _rounding("nearest")
nearbyint = rint
llrint = _to_integer(tl.int64, "nearest")

acos = _inline("acos", tl._wide_acos)
acosh = _inline("acosh", tl._wide_acosh)
asin = _inline("asin", tl._wide_asin)
asinh = _inline("asinh", tl._wide_asinh)
atan = _inline("atan", tl._wide_atan)
atan2 = _inline("atan2", tl._wide_atan2)
atanh = _inline("atanh", tl._wide_atanh)
cbrt = _inline("cbrt", tl._wide_cbrt)
cosh = _inline("cosh", tl._wide_cosh)
cospi = _real("cospi")
cyl_bessel_i0 = _inline("cyl_bessel_i0", tl._wide_cyl_bessel_i0)
cyl_bessel_i1 = _inline("cyl_bessel_i1", tl._wide_cyl_bessel_i1)
erfc = _inline("erfc", tl._wide_erfc)
erfcinv = _inline("erfcinv", tl._wide_erfcinv)
erfcx = _inline("erfcx", tl._wide_erfcx)
erfinv = _inline("erfinv", tl._wide_erfinv)
exp10 = _inline("exp10", tl._wide_exp10)
expm1 = _inline("expm1", tl._wide_expm1)
fdim = _real("fdim")
hypot = _inline("hypot", tl._wide_hypot)
j0 = _inline("j0", tl._wide_j0)
j1 = _inline("j1", tl._wide_j1)
lgamma = _inline("lgamma", tl._wide_lgamma)
log10 = _inline("log10", tl._wide_log10)
log1p = _inline("log1p", tl._wide_log1p)
logb = _real("logb")
norm3d = _real("norm3d")
norm4d = _real("norm4d")
normcdf = _inline("normcdf", tl._wide_normcdf)
normcdfinv = _inline("normcdfinv", tl._wide_normcdfinv)
pow = _inline("pow", tl._wide_pow)
rcbrt = _real("rcbrt")
rcp64h = _real("rcp64h")
remainder = _real("remainder")
rhypot = _real("rhypot")
rnorm3d = _real("rnorm3d")
rnorm4d = _real("rnorm4d")
sinh = _inline("sinh", tl._wide_sinh)
sinpi = _real("sinpi")
tan = _inline("tan", tl._wide_tan)
tgamma = _real("tgamma")
y0 = _inline("y0", tl._wide_y0)
y1 = _inline("y1", tl._wide_y1)
ilogb = _real("ilogb", tl.int32)
ldexp = _scaling("ldexp")
scalbn = _scaling("scalbn")
jn = _of_order("jn")
yn = _of_order("yn")

add_rn = _wide(lambda x, y: tl.fma(x, 1.0, y))  # these must not be fused with their neighbours
add_rz = _directed("add_rz", tl._rounded_add)
add_rd = _directed("add_rd", tl._rounded_add)
add_ru = _directed("add_ru", tl._rounded_add)
sub_rn = _wide(lambda x, y: tl.fma(y, -1.0, x))
sub_rz = _directed("sub_rz", tl._rounded_sub)
sub_rd = _directed("sub_rd", tl._rounded_sub)
sub_ru = _directed("sub_ru", tl._rounded_sub)
mul_rn = _wide(lambda x, y: tl.fma(x, y, -0.0))
mul_rz = _directed("mul_rz", tl._rounded_mul)
mul_rd = _directed("mul_rd", tl._rounded_mul)
mul_ru = _directed("mul_ru", tl._rounded_mul)
div_rz = _directed("div_rz", tl._rounded_div)
div_rd = _directed("div_rd", tl._rounded_div)
div_ru = _directed("div_ru", tl._rounded_div)
fma_rz = _directed("fma_rz", tl._rounded_fma)
fma_rd = _directed("fma_rd", tl._rounded_fma)
fma_ru = _directed("fma_ru", tl._rounded_fma)
rcp_rz = _directed("rcp_rz", tl._rounded_rcp)
rcp_rd = _directed("rcp_rd", tl._rounded_rcp)
rcp_ru = _directed("rcp_ru", tl._rounded_rcp)
sqrt_rz = _directed("sqrt_rz", tl._rounded_sqrt)
sqrt_rd = _directed("sqrt_rd", tl._rounded_sqrt)
sqrt_ru = _directed("sqrt_ru", tl._rounded_sqrt)

clz = _whole("clz", tl.int32)
ffs = _whole("ffs", tl.int32)
popc = _whole("popc", tl.int32)
brev = _whole("brev")
byte_perm = _whole("byte_perm")
hadd = _whole("hadd")
rhadd = _whole("rhadd")
mul24 = _whole("mul24")
sad = _whole("sad")

float2int_rn = _to_integer(tl.int32, "nearest")
float2int_rz = _to_integer(tl.int32, "zero")
float2int_rd = _to_integer(tl.int32, "down")
float2int_ru = _to_integer(tl.int32, "up")
float2uint_rn = _to_integer(tl.uint32, "nearest")
float2uint_rz = _to_integer(tl.uint32, "zero")
float2uint_rd = _to_integer(tl.uint32, "down")
float2uint_ru = _to_integer(tl.uint32, "up")
float2ll_rn = _to_integer(tl.int64, "nearest")
float2ll_rz = _to_integer(tl.int64, "zero")
float2ll_rd = _to_integer(tl.int64, "down")
float2ll_ru = _to_integer(tl.int64, "up")
float2ull_rn = _to_integer(tl.uint64, "nearest")
float2ull_rz = _to_integer(tl.uint64, "zero")
float2ull_rd = _to_integer(tl.uint64, "down")
float2ull_ru = _to_integer(tl.uint64, "up")
double2int_rn = _to_integer(tl.int32, "nearest")
double2int_rz = _to_integer(tl.int32, "zero")
double2int_rd = _to_integer(tl.int32, "down")
double2int_ru = _to_integer(tl.int32, "up")
double2uint_rn = _to_integer(tl.uint32, "nearest")
double2uint_rz = _to_integer(tl.uint32, "zero")
double2uint_rd = _to_integer(tl.uint32, "down")
double2uint_ru = _to_integer(tl.uint32, "up")
double2ll_rn = _to_integer(tl.int64, "nearest")
double2ll_rz = _to_integer(tl.int64, "zero")
double2ll_rd = _to_integer(tl.int64, "down")
double2ll_ru = _to_integer(tl.int64, "up")
double2ull_rn = _to_integer(tl.uint64, "nearest")
double2ull_rz = _to_integer(tl.uint64, "zero")
double2ull_rd = _to_integer(tl.uint64, "down")
double2ull_ru = _to_integer(tl.uint64, "up")

double2float_rn = _converting(tl.float64, tl.float32)
double2float_rz = _converting(tl.float64, tl.float32, "double2float_rz")
double2float_rd = _converting(tl.float64, tl.float32, "double2float_rd")
double2float_ru = _converting(tl.float64, tl.float32, "double2float_ru")
int2float_rn = _converting(tl.int32, tl.float32)
int2float_rz = _converting(tl.int32, tl.float32, "int2float_rz")
int2float_rd = _converting(tl.int32, tl.float32, "int2float_rd")
int2float_ru = _converting(tl.int32, tl.float32, "int2float_ru")
int2double_rn = _converting(tl.int32, tl.float64)
uint2float_rn = _converting(tl.uint32, tl.float32)
uint2float_rz = _converting(tl.uint32, tl.float32, "uint2float_rz")
uint2float_rd = _converting(tl.uint32, tl.float32, "uint2float_rd")
uint2float_ru = _converting(tl.uint32, tl.float32, "uint2float_ru")
uint2double_rn = _converting(tl.uint32, tl.float64)
ll2float_rn = _converting(tl.int64, tl.float32)
ll2float_rz = _converting(tl.int64, tl.float32, "ll2float_rz")
ll2float_rd = _converting(tl.int64, tl.float32, "ll2float_rd")
ll2float_ru = _converting(tl.int64, tl.float32, "ll2float_ru")
ll2double_rn = _converting(tl.int64, tl.float64)
ll2double_rz = _converting(tl.int64, tl.float64, "ll2double_rz")
ll2double_rd = _converting(tl.int64, tl.float64, "ll2double_rd")
ll2double_ru = _converting(tl.int64, tl.float64, "ll2double_ru")
ull2float_rn = _converting(tl.uint64, tl.float32)
ull2float_rz = _converting(tl.uint64, tl.float32, "ull2float_rz")
ull2float_rd = _converting(tl.uint64, tl.float32, "ull2float_rd")
ull2float_ru = _converting(tl.uint64, tl.float32, "ull2float_ru")
ull2double_rn = _converting(tl.uint64, tl.float64)
ull2double_rz = _converting(tl.uint64, tl.float64, "ull2double_rz")
ull2double_rd = _converting(tl.uint64, tl.float64, "ull2double_rd")
ull2double_ru = _converting(tl.uint64, tl.float64, "ull2double_ru")
float_as_int = _reinterpreting(tl.float32, tl.int32)
int_as_float = _reinterpreting(tl.int32, tl.float32)
float_as_uint = float_as_int
uint_as_float = _reinterpreting(tl.uint32, tl.float32)
double_as_longlong = _reinterpreting(tl.float64, tl.int64)
longlong_as_double = _reinterpreting(tl.int64, tl.float64)

"""Arithmetic."""

import despina.language as tl
from despina.language.extra import libdevice


def _operation(name, *operands, approximate=False, propagate_nan=False, rounding=None):
    """The IR's "min", "max", "abs", "fma", "mul_high", "div", "round" or "sqrt", on promoted operands.
    A rounding is "nearest", "zero", "down" or "up"."""


def _math(name, *operands, approximate=False, dtype=None):
    """The IR's `math` operation. The operands keep their types, and the result has the first one's unless given.
    What an AMD GPU has no instruction for is written out; see double_math.py."""


def _evaluate(name, *operands):
    """A function of `_math` on compile-time floats."""


def _floating(x):
    """`x` as float32 or float64, the types that math is done in."""
    x = tl.to_tensor(x)
    return x if x.dtype == tl.float64 else x.to(tl.float32)


def _like(result, x):
    """A result of math on `x`, back in the type of `x` if that is a narrower float."""
    return result.to(x.dtype) if x.dtype.is_floating() else result


def _without_bfloat16(x):
    x = tl.to_tensor(x)
    return x.to(tl.float32) if x.dtype == tl.bfloat16 else x


def _combine(operator, x, y):
    """Two numbers meet as tensors."""
    if isinstance(x, tl.tensor) or isinstance(y, tl.tensor):
        return operator(x, y)
    return operator(tl.to_tensor(x), tl.to_tensor(y))


def add(x, y, sanitize_overflow=True):
    """`x + y`. Integers wrap."""
    return _combine(lambda a, b: a + b, x, y)


def sub(x, y, sanitize_overflow=True):
    """`x - y`."""
    return _combine(lambda a, b: a - b, x, y)


def mul(x, y, sanitize_overflow=True):
    """`x * y`."""
    return _combine(lambda a, b: a * b, x, y)


def cdiv(x, div):
    """The quotient of positive integers, rounded up. Of two numbers too, it is a tensor in Triton 3.6."""
    quotient = (x + (div - 1)) // div
    return quotient if tl._option("returns_constants") else tl.to_tensor(quotient)


def umulhi(x, y):
    """The upper half of the double-width product of two integers, read as unsigned."""
    common = (tl.to_tensor(x) * tl.to_tensor(y)).dtype
    if not common.is_int():
        raise ValueError(f"tl.umulhi takes integers, not {common}")
    unsigned = tl.get_int_dtype(common.primitive_bitwidth, signed=False)
    return _operation("mul_high", tl.cast(x, unsigned), tl.cast(y, unsigned)).to(common)


def abs(x):
    """The absolute value."""
    x = tl.to_tensor(x)
    if x.dtype in (tl.float8e4b8, tl.float8e5b16):  # whose NaN is a sign bit alone
        bits = x.to(tl.uint8, bitcast=True)
        return tl.where(bits == 0x80, bits, bits & 0x7F).to(x.dtype, bitcast=True)
    if x.dtype.is_fp8():
        return (x.to(tl.uint8, bitcast=True) & 0x7F).to(x.dtype, bitcast=True)
    return x if x.dtype.is_int_unsigned() else _operation("abs", x)


def minimum(x, y, propagate_nan=tl.PropagateNan.NONE):
    """The lesser of each pair. A NaN is ignored unless `propagate_nan` is `ALL`."""
    return _operation("min", _without_bfloat16(x), _without_bfloat16(y), propagate_nan=propagate_nan)


def maximum(x, y, propagate_nan=tl.PropagateNan.NONE):
    """The greater of each pair. A NaN is ignored unless `propagate_nan` is `ALL`."""
    return _operation("max", _without_bfloat16(x), _without_bfloat16(y), propagate_nan=propagate_nan)


def clamp(x, min, max, propagate_nan=tl.PropagateNan.NONE):
    """`x` brought into the range from `min` to `max`."""
    if x.dtype.is_fp8():  # the bounds meet first, which only with an 8-bit float gives another type
        min = tl.cast(min, (_without_bfloat16(min) + _without_bfloat16(max)).dtype)
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def fma(x, y, z):
    """`x * y + z`, rounded once."""
    x, y, z = tl.to_tensor(x), tl.to_tensor(y), tl.to_tensor(z)
    if x.dtype.is_floating() or y.dtype.is_floating() or z.dtype.is_floating():
        return _operation("fma", x, y, z)
    return x * y + z


def fdiv(x, y, ieee_rounding=False):
    """`x / y`, on a GPU within two units in the last place unless `ieee_rounding`."""
    quotient = div_rn(x, y) if ieee_rounding else tl.to_tensor(x) / y
    return _like(quotient, tl.to_tensor(x)) if x.dtype == y.dtype else quotient


def div_rn(x, y):
    """`x / y`, correctly rounded."""
    return _operation("div", _floating(x), _floating(y))


def sqrt(x):
    """The square root; for float32 on a GPU, the hardware's approximation."""
    wide = _floating(x)
    return _like(
        _operation("sqrt", wide, approximate=tl._is_gpu() and wide.dtype == tl.float32),
        x,
    )


def sqrt_rn(x):
    """The square root, correctly rounded."""
    return _like(_operation("sqrt", _floating(x)), x)


def _round(x, rounding):
    x = tl.to_tensor(x)
    return _like(_operation("round", _floating(x), rounding=rounding), x) if x.dtype.is_floating() else x


def floor(x):
    """Rounds down to a whole number."""
    return _round(x, "down")


def ceil(x):
    """Rounds up to a whole number."""
    return _round(x, "up")


def _power(base, exponent):
    """`base ** exponent`, where at least one is a tensor."""
    exponent = tl.constexpr(exponent)
    if isinstance(exponent, float) and -64 <= exponent <= 64 and exponent == int(exponent):
        return _power(base * 1.0, int(exponent))
    if isinstance(exponent, int):
        if exponent < 0:
            return 1.0 / _power(base * 1.0, -exponent)
        if exponent <= 1:
            return base if exponent == 1 else tl.full(base.shape, 1, base.dtype)
        half = _power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    product = tl.to_tensor(base * exponent)
    if product.dtype.is_floating():
        wide = _floating(product).dtype
        return libdevice.pow(tl.cast(base, wide), tl.cast(exponent, wide)).to(product.dtype)
    return _integer_power(tl.cast(base, product.dtype), exponent)


def _integer_power(base, exponent):
    """By squaring. A negative exponent gives the quotient truncated, as `//` does."""
    result = tl.cast(1, base.dtype)
    square = base
    for bit in tl.static_range(exponent.dtype.primitive_bitwidth):
        result = tl.where((exponent >> bit) & 1, result * square, result)
        square = square * square
    return tl.where((exponent < 0) & (abs(base) != 1), 0, result)


def _on_elements(function, *arguments):
    """Calls a function with its branches turned into selections, so that its conditions may be tiles."""


def map_elementwise(scalar_fn, *args, pack=1):
    """Applies a function of scalars to each element; it may branch and loop. With `pack`, it takes that many
    neighbouring elements of each tile at once, and returns as many for each result."""
    shaped = args[0]
    for arg in args:
        shaped, _ = tl.broadcast(shaped, arg)
    if pack & (pack - 1) or shaped.numel % pack:
        raise ValueError(f"`pack` must be a power of two that divides the {shaped.numel} elements, not {pack}")
    lanes = [lane for arg in args for lane in _deal(tl.broadcast_to(arg, shaped.shape), pack)]
    results = _on_elements(scalar_fn, *lanes)
    if not isinstance(results, tuple):
        results = (results,)
    results = [tl.broadcast_to(result, lanes[0].shape) for result in results]
    tiles = [_collect(results[i : i + pack]).reshape(shaped.shape) for i in range(0, len(results), pack)]
    return tiles[0] if len(tiles) == 1 else tiles


def _deal(x, hands):
    if hands == 1:
        return (x,)
    even, odd = tl.split(tl.reshape(x, -1, 2))
    return [lane for pair in zip(_deal(even, hands // 2), _deal(odd, hands // 2), strict=True) for lane in pair]


def _collect(lanes):
    return lanes[0] if len(lanes) == 1 else tl.interleave(_collect(lanes[::2]), _collect(lanes[1::2]))


def inline_asm_elementwise(asm, constraints, args, dtype, is_pure, pack):
    """Applies PTX to `pack` neighbouring elements of each argument. `dtype` is the result's, or a tuple for several.
    On a CPU or an AMD GPU, only straight-line arithmetic, bit operations and conversions on registers work."""


def extern_elementwise(lib_name, lib_path, args, arg_type_symbol_dict, is_pure):
    """Calls the symbol that the dictionary gives for the arguments' dtypes. Only libdevice's symbols are known."""
    dtypes = [arg.dtype for arg in args]
    if dtypes not in arg_type_symbol_dict:
        raise ValueError(f"the external function has no form for arguments of the types {dtypes}")
    symbol, dtype = arg_type_symbol_dict[dtypes]
    for candidate in _names_for(symbol):
        if hasattr(libdevice, candidate):
            return getattr(libdevice, candidate)(*args).to(dtype)
    raise ValueError(f"the external function {symbol} is not supported: only those of `tl.extra.libdevice` are")


def _names_for(symbol):
    """What libdevice may call a symbol such as NVIDIA's `__nv_erff` or AMD's `__ocml_erf_f32`."""
    if symbol.startswith("__nv_"):
        return symbol[len("__nv_") :], symbol[len("__nv_") : -1]
    is_of_floats = symbol.startswith("__ocml_") and symbol[-len("_f32") :] in ("_f16", "_f32", "_f64")
    return (symbol[len("__ocml_") : -len("_f32")],) if is_of_floats else ()

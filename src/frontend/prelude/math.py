"""Math functions. Narrower floats are computed in float32 and converted back."""

import despina.language as tl


def _hardware(name, x):
    """On a GPU, its own approximate instruction where it has one."""
    wide = tl._floating(x)
    return tl._like(
        tl._math(name, wide, approximate=tl._is_gpu() and wide.dtype == tl.float32), x
    )


def _exact(name, x):
    return tl._like(tl._math(name, tl._floating(x)), x)


def exp2(x):
    """Two to the power `x`."""
    return _hardware("exp2", x)


def exp(x):
    """e to the power `x`."""
    wide = tl._floating(x)
    if tl._is_gpu() and wide.dtype == tl.float32:
        return tl._like(exp2(wide * 1.4426950408889634), x)
    return _exact("exp", x)


def rsqrt(x):
    """One over the square root."""
    return _hardware("rsqrt", x)


def log(x):
    """The natural logarithm."""
    return _exact("log", x)


def log2(x):
    """The logarithm to base 2."""
    return _exact("log2", x)


def sin(x):
    """The sine."""
    return _exact("sin", x)


def cos(x):
    """The cosine."""
    return _exact("cos", x)


def tanh(x):
    """The hyperbolic tangent."""
    return _exact("tanh", x)


def erf(x):
    """The error function."""
    return _exact("erf", x)


def sigmoid(x):
    """`1 / (1 + exp(-x))`."""
    return tl._like(1.0 / (1.0 + exp(-tl._floating(x))), x)

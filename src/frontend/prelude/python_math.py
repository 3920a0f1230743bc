"""Python's `math` module, for kernel files that are compiled with no Python present."""

import despina.language as tl

e = 2.718281828459045
pi = 3.141592653589793
tau = 2 * pi
inf = float("inf")
nan = float("nan")


def sqrt(x):
    return tl._evaluate("sqrt", x)


def exp(x):
    return tl._evaluate("exp", x)


def log(x, base=e):
    return tl._evaluate("log", x) / tl._evaluate("log", base)


def log2(x):
    return tl._evaluate("log2", x)


def floor(x):
    return x + 0 if isinstance(x, int) else int(tl._evaluate("floor", x))


def ceil(x):
    return -floor(-x)


def pow(x, y):
    return tl._evaluate("pow", x, y)

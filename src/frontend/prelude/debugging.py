"""Hints and debugging."""


def assume(cond):
    """Promises the compiler that a condition holds."""


def multiple_of(input, values):
    """Promises, for each axis, that every run of consecutive values starts at a multiple; of bytes, for pointers."""


def max_contiguous(input, values):
    """Promises, for each axis, that the elements count up by one in runs of that length."""


def max_constancy(input, values):
    """Promises, for each axis, that the elements are equal in runs of that length."""


def debug_barrier():
    """Waits for all threads of the program. Its loads and stores keep their order even without this."""


def static_print(*values, sep=" ", end="\n", file=None, flush=False):
    """Prints while the kernel compiles; for a tensor, its type."""


def static_assert(cond, msg=""):
    """Refuses to compile unless a compile-time condition holds."""


def device_print(prefix, *args, hex=False):
    """Prints each element at run time, with its program and index."""


def device_assert(cond, msg="", mask=None):
    """Stops the launch if the condition fails in a live element. Like `assert`, it is checked only with
    `debug=True`, and by the checker."""


def expect_zero(x, mask):
    """Gives `x`. With `debug=True` it asserts that `x` is zero wherever `mask` holds."""
    device_assert(x == 0, "expect_zero: a value is not zero", mask)
    return x

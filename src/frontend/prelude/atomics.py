"""Atomics. Each gives what was in memory before. `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed",
and `scope` is "gpu" (the default), "cta" or "sys". A tile of values may go through one pointer."""


def _atomic(kind, pointer, val, mask, sem, scope, cmp=None):
    """Any of the below."""


def atomic_add(pointer, val, mask=None, sem=None, scope=None):
    """Adds `val` to memory."""
    return _atomic("add", pointer, val, mask, sem, scope)


def atomic_min(pointer, val, mask=None, sem=None, scope=None):
    """Keeps the lesser of memory and `val`."""
    return _atomic("min", pointer, val, mask, sem, scope)


def atomic_max(pointer, val, mask=None, sem=None, scope=None):
    """Keeps the greater of memory and `val`."""
    return _atomic("max", pointer, val, mask, sem, scope)


def atomic_and(pointer, val, mask=None, sem=None, scope=None):
    """Keeps in memory the bits that `val` has too."""
    return _atomic("and", pointer, val, mask, sem, scope)


def atomic_or(pointer, val, mask=None, sem=None, scope=None):
    """Sets in memory the bits of `val`."""
    return _atomic("or", pointer, val, mask, sem, scope)


def atomic_xor(pointer, val, mask=None, sem=None, scope=None):
    """Flips in memory the bits of `val`."""
    return _atomic("xor", pointer, val, mask, sem, scope)


def atomic_xchg(pointer, val, mask=None, sem=None, scope=None):
    """Replaces memory by `val`."""
    return _atomic("xchg", pointer, val, mask, sem, scope)


def atomic_cas(pointer, cmp, val, sem=None, scope=None):
    """Replaces memory by `val` where it has the bits of `cmp`."""
    return _atomic("cas", pointer, val, None, sem, scope, cmp)

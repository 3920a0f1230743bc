"""Atomics. Each gives what was in memory before. `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed",
and `scope` is "gpu" (the default), "cta" or "sys". A tile of values may go through one pointer."""

import despina.language as tl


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


def atomic_load(pointer, mask=None, sem=None, scope=None):
    """Reads memory, with "acquire" (the default) or "relaxed". It is an atomic `or` of 0, so the memory must be
    writable."""
    dtype = pointer.dtype.element_ty
    bits = pointer.to(tl.pointer_type(tl.get_int_dtype(dtype.primitive_bitwidth, False)))
    return _atomic("or", bits, 0, mask, _one_way(sem, "acquire"), scope).to(dtype, bitcast=True)


def atomic_store(pointer, val, mask=None, sem=None, scope=None):
    """Writes memory, with "release" (the default) or "relaxed", and gives nothing."""
    _atomic("xchg", pointer, val, mask, _one_way(sem, "release"), scope)


def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    """Repeats `atomic_load` until each element has been seen to equal `expected_value`, or on an NVIDIA GPU until
    `timeout_ns` have passed. Gives which have."""
    start = None if timeout_ns is None else _now()
    seen = atomic_load(pointer, None, sem, scope) == expected_value
    while tl.min(tl.reshape(seen, [seen.numel]).to(tl.int32)) == 0:
        if timeout_ns is not None and _now() - start >= timeout_ns:
            break
        seen = seen | (atomic_load(pointer, ~seen, sem, scope) == expected_value)
    return seen


def _now():
    if tl.target_info.is_hip():
        raise ValueError("`timeout_ns` is not supported on an AMD GPU, whose clock a kernel cannot read")
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), tl.int64, is_pure=False, pack=1)


def _one_way(sem, default):
    if sem is not None and sem not in (default, "relaxed"):
        raise ValueError(f"`sem` must be '{default}' or 'relaxed', not '{sem}'")
    return default if sem is None else sem

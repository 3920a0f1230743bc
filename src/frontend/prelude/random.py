"""Random numbers. They depend only on the seed and the offset, and the integers are those that Triton gives."""

import despina.language as tl

# Philox's multipliers and key increments, by word size (Salmon and others, "Parallel random numbers: as easy as 1, 2,
# 3").
_MULTIPLIERS = {
    32: (0xD2511F53, 0xCD9E8D57),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157),
}
_KEY_STEPS = {
    32: (0x9E3779B9, 0xBB67AE85),
    64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    """The rounds of Philox on four counter words and two key words, all uint32 or all uint64."""
    bits = c0.dtype.primitive_bitwidth
    m0, m1 = [tl.cast(multiplier, c0.dtype) for multiplier in _MULTIPLIERS[bits]]
    step0, step1 = _KEY_STEPS[bits]
    for _ in tl.static_range(n_rounds):
        c0, c1, c2, c3 = (
            tl.umulhi(c2, m1) ^ c1 ^ k0,
            c2 * m1,
            tl.umulhi(c0, m0) ^ c3 ^ k1,
            c0 * m0,
        )
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


def philox(seed, c0, c1, c2, c3, n_rounds=10):
    """Four words of random bits from a seed and four counter words of 32 or 64 bits."""
    if not seed.dtype.is_int():
        raise ValueError(f"a seed is an integer, not {tl._describe(seed)}")
    key = tl.cast(seed, tl.uint64)
    word = tl.uint64 if c0.dtype.primitive_bitwidth == 64 else tl.uint32
    high = tl.cast(0 if word == tl.uint64 else key >> 32, word)
    return philox_impl(
        *[tl.cast(c, word, bitcast=True) for c in (c0, c1, c2, c3)],
        key.to(word),
        high,
        n_rounds,
    )


def randint4x(seed, offset, n_rounds=10):
    """Four random uint32 for each offset."""
    low = tl.cast(offset, tl.uint32)
    zero = tl.zeros_like(low)
    high = tl.cast(offset >> 32, tl.uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, low, high, zero, zero, n_rounds)


def randint(seed, offset, n_rounds=10):
    """A random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x):
    """Random bits, 32 or 64 of them, as a float32 in [0, 1)."""
    bits = x.dtype.primitive_bitwidth
    signed = x.to(tl.get_int_dtype(bits, signed=True), bitcast=True)
    # The scale is the float32 just below 2 ** (1 - bits), so that the result cannot round up to 1.
    return tl.where(signed < 0, ~signed, signed) * ((1 - 2.0**-24) * 2.0 ** (1 - bits))


def rand(seed, offset, n_rounds=10):
    """A uniform float32 in [0, 1) for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed, offsets, n_rounds=10):
    """Four uniform float32 for each offset."""
    return [uint_to_uniform_float(bits) for bits in randint4x(seed, offsets, n_rounds)]


def pair_uniform_to_normal(u1, u2):
    """Two normal values from two uniform ones, by the Box-Muller transform."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(u1, 1e-7)))
    angle = 6.283185307179586 * u2
    return radius * tl.cos(angle), radius * tl.sin(angle)


def randn(seed, offset, n_rounds=10):
    """A standard normal float32 for each offset."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


def randn4x(seed, offset, n_rounds=10):
    """Four standard normal float32 for each offset."""
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])

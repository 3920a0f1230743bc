"""Matrix products."""

import despina.language as tl


def dot(
    input,
    other,
    acc=None,
    input_precision=None,
    allow_tf32=None,
    max_num_imprecise_acc=None,
    out_dtype=None,
):
    """`acc + input @ other`, for tiles [M, K] and [K, N] of any size, after any equal batch axes. Floats accumulate in
    float32, unless they are float64, or float16 and float16 is asked for; 8-bit integers in int32.

    `input_precision` is the least that float32 operands may be given: "tf32" (the default on a GPU), "tf32x3" or "ieee"
    (the default on a CPU). With any `max_num_imprecise_acc`, products of 8-bit floats are summed in full float32."""


def _unpack_e2m1(packed, axis):
    """Two 4-bit floats from each byte, the low half first."""
    rank = len(packed.shape)
    bits = packed.to(tl.uint8, bitcast=True).to(tl.int32)
    pairs = tl.permute(tl.join(bits & 15, bits >> 4), (*range(axis + 1), rank, *range(axis + 1, rank)))
    codes = tl.reshape(pairs, (*packed.shape[:axis], 2 * packed.shape[axis], *packed.shape[axis + 1 :]))
    exponent, mantissa = (codes >> 1) & 3, codes & 1
    halves = tl.where(exponent == 0, mantissa, ((2 + mantissa) << exponent) >> 1)
    return tl.where(codes & 8, -0.5, 0.5) * halves


def _stored_as(x, format):
    dtypes = {
        "e2m1": tl.uint8,
        "e4m3": tl.float8e4nv,
        "e5m2": tl.float8e5,
        "bf16": tl.bfloat16,
        "fp16": tl.float16,
    }
    if format not in dtypes:
        raise ValueError(f"the formats of tl.dot_scaled are e2m1, e4m3, e5m2, bf16 and fp16, not {format}")
    return x.to(dtypes[format], bitcast=True)


def _decode(x, format, packed_axis):
    return _unpack_e2m1(x, packed_axis) if format == "e2m1" else _stored_as(x, format).to(tl.float32)


def _apply_scale(x, scale):
    """Scales each run along the last axis. An integer scale is a biased power of two, with 255 for NaN."""
    if scale is None:
        return x
    if scale.dtype.is_int():
        exponent = scale.to(tl.uint8, bitcast=True).to(tl.int32)
        bits = tl.where(
            exponent == 255,
            0x7FC00000,
            tl.where(exponent == 0, 1 << 22, exponent << 23),
        )
        scale = bits.to(tl.float32, bitcast=True)
    runs = tl.reshape(x, (*scale.shape, -1))
    return tl.reshape(runs * tl.expand_dims(scale.to(tl.float32), -1), x.shape)


def _dot_with_scales(input, other, acc, input_scales, other_scales):
    """The IR's `dot` with block scales."""


def _native_run(x, scale, format, depth_axis):
    """How many numbers share a scale, if tensor cores take this operand as it is; else 0."""
    if len(x.shape) != 2 or format not in ("e2m1", "e4m3", "e5m2") or x.dtype.primitive_bitwidth != 8:
        return 0
    lines, depth = x.shape[1 - depth_axis], x.shape[depth_axis] * (2 if format == "e2m1" else 1)
    if lines & (lines - 1) or depth & (depth - 1) or depth < 32:
        return 0
    if scale is None:
        return 32
    is_power = scale.dtype in (tl.uint8, tl.int8)
    run = 32 if is_power else 16 if scale.dtype == tl.float8e4nv and format == "e2m1" else 0
    return run if run and tuple(scale.shape) == (lines, depth // run) else 0


def _native_scales(scale, lines, runs):
    if scale is None:
        return tl.full((lines, runs), 127, tl.uint8)
    return scale.to(tl.uint8, bitcast=True) if scale.dtype.is_int() else scale


def _native_operand(x, format, depth_axis, other_format):
    """Beside an 8-bit float, a 4-bit one is widened."""
    if format == "e2m1" and other_format != "e2m1":
        return _unpack_e2m1(x, depth_axis).to(tl.float8e4nv)
    return _stored_as(x, format)


def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    """A product of tiles in microscaling formats: "e2m1" (two to a byte), "e4m3", "e5m2", "bf16" or "fp16". The scales,
    [M, K // run] and [N, K // run], may be None. Blackwell's tensor cores apply them to 4-bit and 8-bit floats, and
    take no sign from an e4m3 scale. Elsewhere the operands are expanded to 16-bit floats and multiplied by `dot`."""
    if tl._option("keeps_block_scales") and lhs_k_pack and rhs_k_pack:
        run = _native_run(lhs, lhs_scale, lhs_format, 1)
        if run and run == _native_run(rhs, rhs_scale, rhs_format, 0):
            a, b = _native_operand(lhs, lhs_format, 1, rhs_format), _native_operand(rhs, rhs_format, 0, lhs_format)
            runs = lhs.shape[1] * (2 if lhs_format == "e2m1" else 1) // run
            a_scales, b_scales = (
                _native_scales(lhs_scale, a.shape[0], runs),
                _native_scales(rhs_scale, b.shape[1], runs),
            )
            return _dot_with_scales(a, b, acc, a_scales, tl.trans(b_scales)).to(out_dtype)
    last = len(lhs.shape) - 1
    left = _apply_scale(_decode(lhs, lhs_format, last if lhs_k_pack else last - 1), lhs_scale)
    right = _decode(rhs, rhs_format, last - 1 if rhs_k_pack else last)
    right = tl.trans(_apply_scale(tl.trans(right), rhs_scale))
    dtype = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
    return dot(left.to(dtype), right.to(dtype), acc, out_dtype=tl.float32).to(out_dtype)

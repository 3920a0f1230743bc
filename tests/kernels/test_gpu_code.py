"""Each of the GPU's optimisations fires where it should, holds back where it must, and gives the right values."""

import ctypes
import re

import pytest
import torch
from snippets import compute, define

pytestmark = pytest.mark.devices("gpu")
hopper = pytest.mark.devices("sim90", "cuda")

MATMUL = """\
def matmul(A, B, C, depth):
    i, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for start in {loop}:
        a = tl.load(A + {rows}[:, None] * 256 + start + k)
        acc += tl.dot(a, tl.load(B + {inner}[:, None] * 64 + tl.arange(0, 64)))
        {extra}
    tl.store(C + i[:, None] * 64 + tl.arange(0, 64), acc)
"""


def whole_numbers(*shape, device):
    return torch.randint(-2, 3, shape, device=device).half()


def matmul(device, loop="range(0, depth, 32)", rows="i", inner="(start + k)", extra="", depth=256, **options):
    a, b = whole_numbers(128, 256, device=device), whole_numbers(256, 64, device=device)
    c = torch.empty(128, 64, device=device)
    kernel = define(MATMUL.format(loop=loop, rows=rows, inner=inner, extra=extra), "matmul")
    compiled = kernel[(2,)](a, b, c, depth, **options)
    assert torch.equal(c, a[:, :depth].float() @ b[:depth].float())
    return compiled


@hopper
def test_a_long_loop_of_boxes_gets_a_producer_and_multicast(device):
    ptx = matmul(device).asm["ptx"]
    assert "mbarrier" in ptx and ".multicast::cluster" in ptx


@hopper
@pytest.mark.parametrize(
    "change",
    [
        {"loop": "range(0, 64, 32)", "depth": 64},
        {"rows": "(i * depth // 256)", "inner": "((start + k) * depth // 256)"},
        {"extra": 'tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, False, 1)'},
    ],
    ids=["short loop", "no boxes", "inline PTX"],
)
def test_a_producer_that_would_not_pay_or_could_be_seen_is_left_out(device, change):
    assert "mbarrier" not in matmul(device, **change).asm["ptx"]


@pytest.mark.parametrize("change", [{"num_stages": 1}, {"loop": "tl.range(0, depth, 32, num_stages=1)"}])
@pytest.mark.reads_ptx
def test_one_stage_turns_pipelining_off(device, change):
    assert "cp.async" not in matmul(device, **change).asm["ptx"]


@pytest.mark.not_on_turing
@pytest.mark.reads_ptx
def test_a_loop_may_ask_for_its_own_stages(device):
    compiled = matmul(device, loop="tl.range(0, depth, 32, num_stages=2)", num_stages=4)
    assert set(re.findall(r"of (\d) slots", compiled.asm["pipeline"])) == {"2"}


SUM = """\
def total(X, Out, n):
    i = tl.arange(0, BLOCK)
    acc = tl.zeros((BLOCK,), tl.float32)
    for step in range(n):
        acc += tl.load(X + step * BLOCK + i)
        {extra}
    tl.store(Out + i, acc)
"""


@pytest.mark.parametrize("steps", [0, 2, 5])
def test_loads_are_pipelined_in_a_loop_with_no_dot(device, steps):
    x, out = whole_numbers(5, 128, device=device), torch.empty(128, device=device)
    compiled = define(SUM.format(extra=""), "total", BLOCK=128)[(1,)](x, out, steps)
    assert torch.equal(out, x[:steps].float().sum(0))
    assert "load_next" in compiled.asm["pipeline"]


@pytest.mark.reads_ptx
def test_what_the_loop_writes_is_only_prefetched_to_the_cache(device):
    x, out = whole_numbers(4, 1024, device=device), torch.empty(1024, device=device)
    first = x[0].float()
    kernel = define(SUM.format(extra="tl.store(X + (step + 1) * BLOCK + i, acc)"), "total", BLOCK=1024)
    compiled = kernel[(1,)](x, out, 3)
    assert torch.equal(out, 4 * first)
    assert "load_next" not in compiled.asm["pipeline"] and "prefetch.global.L2" in compiled.asm["ptx"]


WINDOW = """\
def window(X, Out, Seen):
    i = tl.arange(0, 2048)
    inside = (i >= BEGIN) & (i < END)
    x = tl.load(X + i, inside, other=-1.0)
    tl.store(Seen + i, x)
    tl.store(Out + i, x, inside)
"""


def copy_window(device, begin, end):
    """Each thread has four vectors of four elements, 512 apart."""
    x, out, seen = torch.arange(2048.0, device=device), *torch.zeros(2, 2048, device=device)
    compiled = define(WINDOW, "window", BEGIN=begin, END=end)[(1,)](x, out, seen)
    inside = (x >= begin) & (x < end)
    assert torch.equal(seen, x.where(inside, -1)) and torch.equal(out, x.where(inside, 0))
    return compiled


@pytest.mark.parametrize(
    ("begin", "end", "plain", "predicated"), [(0, 1536, 3, 0), (0, 1200, 2, 1), (512, 2048, 3, 0), (600, 1600, 1, 2)]
)
@pytest.mark.reads_ptx
def test_constant_bounds_predicate_only_the_vectors_that_straddle_them(device, begin, end, plain, predicated):
    predicates = re.findall(r"(@%p\d+ )?ld\.global", copy_window(device, begin, end).asm["ptx"])
    assert sorted(map(bool, predicates)) == plain * [False] + predicated * [True]


@pytest.mark.parametrize(("begin", "end"), [(0, 1), (0, 509), (0, 511), (0, 513), (1, 1023), (511, 513), (1533, 2047)])
def test_constant_bounds_may_cut_a_vector(device, begin, end):
    copy_window(device, begin, end)


@pytest.mark.parametrize(("offset", "barriers"), [("512 + i", 0), ("511 - i", 1), ("i", 0)])
@pytest.mark.reads_ptx
def test_only_accesses_that_may_meet_in_other_threads_get_a_barrier(device, offset, barriers):
    text = f"""\
def twice(X):
    i = tl.arange(0, 512)
    tl.store(X + i, 1.0)
    tl.store(X + ({offset}), i.to(tl.float32))
"""
    x, expected, i = torch.zeros(1024, device=device), torch.zeros(1024), torch.arange(512)
    expected[i] = 1
    expected[eval(offset)] = i.float()
    assert define(text, "twice")[(1,)](x).asm["ptx"].count("bar.sync") == barriers
    assert torch.equal(x.cpu(), expected)


@pytest.mark.reads_ptx
def test_a_layout_is_chosen_that_keeps_a_loops_reductions_within_warps(device):
    text = """\
def scores(X, Y, Out):
    i, j = tl.arange(0, 16), tl.arange(0, 512)
    x = tl.load(X + i[:, None] * 512 + j)
    for step in range(3):
        tl.store(Out + step * 16 + i, tl.sum(x * tl.load(Y + step * 512 + j)[None, :], 1))
"""
    x, y = whole_numbers(16, 512, device=device).float(), whole_numbers(3, 512, device=device).float()
    out = torch.empty(3, 16, device=device)
    assert "bar.sync" not in define(text, "scores")[(1,)](x, y, out).asm["ptx"]
    assert torch.equal(out, (y[:, None] * x).sum(2))


@pytest.mark.parametrize(
    ("block", "asked", "options", "value", "given"),
    [
        (256, 8, {}, "x", 4),
        (64, 2, {}, "x", 2),
        (4096, 8, {}, "x", 8),
        (256, 8, {"launch_cooperative_grid": True}, "x", 8),
        (256, 8, {}, "x + tl.sum(x - x)", 8),
    ],
    ids=["thin", "few already", "busy", "cooperative", "reduction"],
)
def test_a_pointwise_kernel_sheds_warps_that_have_little_to_do(device, block, asked, options, value, given):
    text = f"""\
def copy(X, Out, n):
    i = tl.program_id(0) * {block} + tl.arange(0, {block})
    x = tl.load(X + i, i < n)
    tl.store(Out + i, {value}, i < n)
"""
    x, out = torch.randn(2 * block, device=device), torch.zeros(2 * block, device=device)
    compiled = define(text, "copy")[(2,)](x, out, 2 * block - 3, num_warps=asked, **options)
    assert compiled.metadata.num_warps == given
    assert torch.equal(out[:-3], x[:-3]) and not out[-3:].any()


@pytest.mark.not_on_turing
def test_one_warp_multiplies_small_results_with_no_buffer(device):
    text = """\
def cube(X, Out):
    offsets = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    x = tl.load(X + offsets)
    tl.store(Out + offsets, tl.dot(x, tl.dot(x, x, input_precision="tf32x3"), input_precision="tf32x3"))
"""
    x, out = torch.randn(16, 16, device=device), torch.empty(16, 16, device=device)
    assert "by buffer" not in define(text, "cube")[(1,)](x, out, num_warps=1).asm["pipeline"]
    torch.testing.assert_close(out, x.double().matrix_power(3).float(), atol=2e-4, rtol=2e-5)


@pytest.mark.reads_ptx
def test_comparisons_of_truths_and_of_separate_ranges_take_no_instruction(device):
    text = """\
def order(X, Out):
    i = tl.arange(0, 128)
    a, b = tl.load(X + i) > 0, tl.load(X + 128 + i) > 0
    tl.store(Out + i, tl.where((a < b) & (tl.where(a, 1, 2) < 3), 1.0, 0.0))
"""
    x, out = torch.randn(2, 128, device=device), torch.empty(128, device=device)
    assert not re.search(r"setp\.\w+\.[us]32", define(text, "order")[(1,)](x, out).asm["ptx"])
    assert torch.equal(out, ((x[0] <= 0) & (x[1] > 0)).float())


@pytest.mark.reads_ptx
def test_sines_need_no_float64(device):
    x, out = torch.randn(128, device=device), torch.empty(128, device=device)
    text = "def sine(X, Out):\n    i = tl.arange(0, 128)\n    tl.store(Out + i, tl.sin(tl.load(X + i)))"
    assert "fma.rn.f64" not in define(text, "sine")[(1,)](x, out).asm["ptx"]
    torch.testing.assert_close(out, x.sin())


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("divisor", [2, -8, 3, 7, 641, 2**30, 2**31 - 1, None])
def test_division_truncates_at_every_limit(device, dtype, divisor):
    limits = torch.iinfo(dtype)
    edges = torch.tensor(
        [0, 1, -1, 6, -7, 2**31 - 1, 1 - 2**31, limits.max, limits.min + 1, limits.max // 2], dtype=dtype
    )
    x = torch.cat([edges, torch.randint(limits.min + 1, limits.max, (90,), dtype=dtype)])
    y = torch.tensor(divisor) if divisor else (x.flip(0) >> torch.arange(100) % limits.bits).to(dtype) | 1
    assert torch.equal(compute(device, "x // y", x, x=x, y=divisor or y).cpu(), x.div(y, rounding_mode="trunc"))
    assert torch.equal(compute(device, "x % y", x, x=x, y=divisor or y).cpu(), x.fmod(y))


@pytest.mark.parametrize("name", ["_", "A7", "WARP_SZ", "function_name", "inlined_at", "vprintf", "despina_anchor"])
def test_a_kernel_may_be_named_like_a_word_of_ptx(device, name):
    x = torch.zeros(1, device=device)
    define(f"def {name}(X):\n    tl.device_print('x', 1)\n    tl.store(X, 1.0)", name)[(1,)](x)
    assert x == 1


@pytest.mark.reads_ptx
def test_ptx_asks_for_no_later_version_than_it_needs(device):
    x = torch.zeros(1, device=device)
    plain = define("def one(X):\n    tl.store(X, 1.0)", "one")[(1,)](x)
    first = {"sim100": 8.6, "sim120": 8.7}.get(device.name, 8.0)
    for compiled in (plain, matmul(device)):
        assert float(re.search(r"\.version (\S+)", compiled.asm["ptx"])[1]) <= first


@pytest.mark.reads_ptx
def test_a_loads_eviction_policy_reaches_the_l2_cache(device):
    x, out = torch.randn(128, device=device), torch.empty(128, device=device)
    text = (
        "def copy(X, Y):\n    i = tl.arange(0, 128)\n    tl.store(Y + i, tl.load(X + i, eviction_policy='evict_first'))"
    )
    ptx = define(text, "copy")[(1,)](x, out).asm["ptx"]
    assert ("L2::evict_first" in ptx) == (not device.name.endswith("75"))
    assert torch.equal(out, x)


BACKWARD = """\
def backward(Q, K, V, Bias, Out, length):
    i, d = tl.arange(0, 64), tl.arange(0, 64)
    k, v = tl.load(K + i[:, None] * 64 + d), tl.load(V + i[:, None] * 64 + d)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, length, 64):
        q = tl.load(Q + (start + i)[:, None] * 64 + d)
        p = tl.clamp(tl.dot(k, q.T) - tl.load(Bias + start + i)[None, :], -2, 2)
        dp = tl.clamp(tl.dot(v, q.T), -2, 2)
        acc += tl.dot((p * dp).to(tl.float16), q)
    tl.store(Out + i[:, None] * 64 + d, acc)
"""


@hopper
def test_a_chains_independent_dots_start_together_and_its_vectors_come_from_the_producer(device):
    q, k, v = (whole_numbers(rows, 64, device=device) for rows in (320, 64, 64))
    bias, out = whole_numbers(320, device=device).float(), torch.empty(64, 64, device=device)
    compiled = define(BACKWARD, "backward")[(1,)](q, k, v, bias, out, 320)
    q, k, v = q.float(), k.float(), v.float()
    assert torch.equal(out, ((k @ q.T - bias).clamp(-2, 2) * (v @ q.T).clamp(-2, 2)) @ q)
    assert re.findall(r"= (dot|sub) .*\[64, 64\]", compiled.asm["hoist-dots"]) == ["dot", "dot", "sub", "dot"]
    assert "ld.global" not in compiled.asm["ptx"]


SPLIT = """\
def split(A, B, C, Log, depth, first, rows):
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(tl.program_id(0) * 32, depth, 64):
        acc += tl.dot(tl.load(A + i[:, None] * 256 + start + k), tl.load(B + (start + k)[:, None] * 64 + i))
    {before}
    old = tl.atomic_add(C + i[:, None] * 64 + i, acc, mask=((i >= first) & (i < rows))[:, None], {options})
    {after}
"""


def add_in_two_halves(device, dtype=torch.float32, first=0, before="", options="", after=""):
    """Gives whether TMA adds them."""
    a, b = whole_numbers(64, 256, device=device).sign(), whole_numbers(256, 64, device=device).sign()
    c = whole_numbers(64, 64, device=device).to(dtype)
    expected = c.clone()
    expected[first:50] += (a.float() @ b.float())[first:50].to(dtype)
    kernel = define(SPLIT.format(before=before, options=options, after=after), "split")
    compiled = kernel[(2,)](a, b, c, torch.empty(64, device=device), 256, first, 50)
    assert torch.equal(c, expected)
    return "cp.reduce.async.bulk.tensor" in compiled.asm["ptx"]


@hopper
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("first", [0, 5])
def test_atomic_sums_leave_by_tma(device, dtype, first):
    assert add_in_two_halves(device, dtype, first)


@hopper
@pytest.mark.parametrize(
    ("change", "is_by_tma"),
    [
        ({"before": "tl.store(Log + i, 1)"}, False),
        ({"before": "tl.store(Log + i, 1)", "options": "sem='relaxed'"}, True),
        ({"after": "tl.store(Log + i, 1)"}, True),
        ({"after": "tl.store(Log + i, tl.sum(old, 1))"}, False),
        ({"after": "tl.atomic_add(Log, 1)"}, False),
        ({"options": "scope='sys'"}, False),
        ({"dtype": torch.int32}, False),
    ],
    ids=["publishes", "relaxed", "stores later", "result used", "is published", "system scope", "integers"],
)
def test_only_a_sum_that_orders_nothing_leaves_by_tma(device, change, is_by_tma):
    assert add_in_two_halves(device, **change) == is_by_tma


@pytest.mark.devices("sim80", "sim90", "sim942")
def test_a_tile_is_printed_once_and_without_its_padding(device, capfd):
    tile = "tl.load(X + tl.arange(0, 3)[:, None] * 2 + tl.arange(0, 2))"
    define(f"def show(X):\n    tl.device_print('x', {tile})", "show")[(1,)](torch.arange(6.0))
    ctypes.CDLL(None).fflush(None)
    lines = sorted(capfd.readouterr().out.splitlines())
    assert lines == [f"pid (0, 0, 0) idx ({i // 2}, {i % 2}) x: {i}.000000" for i in range(6)]

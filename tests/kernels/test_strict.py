"""`--strict` refuses what Triton's front end refuses, and nothing else."""

import importlib
import mmap
import re
import textwrap

import pytest
import torch
from test_random_types import COUNT, FIRST, Ours, RandomExpression, Theirs
from triton_front_end import FrontEnd, run, triton

import despina

pytestmark = [pytest.mark.devices("eval"), pytest.mark.filterwarnings("ignore")]

PREAMBLE = """
import math
from typing import NamedTuple

PLAIN, WRAPPED, TYPE = 2.0, tl.constexpr(4), tl.float16

class Pair(NamedTuple):
    first: int
    second: int

def plain(x):
    return x + 1

@triton.constexpr_function
def half(x):
    return x // 2

@triton.jit
def plus(a, b):
    return a + b

@triton.jit
def first_of(*values):
    return values[0]

@triton.jit
def early(x, FLAG: tl.constexpr):
    if FLAG:
        return x.to(tl.float16)
    return x

@triton.jit
def either(x, FLAG: tl.constexpr):
    if FLAG:
        return x.to(tl.float16)
    else:
        return x
"""
START = """
    i = tl.arange(0, 16)
    x = tl.load(X + i)
    h, m = x.to(tl.float16), tl.load(X + i[:, None] * 16 + i[None, :])
"""
BLOCK = "tl.make_block_ptr(X, (n,), (1,), ({},), (16,), (0,))"

# A case is one line, in which `;;` starts another.
REFUSED = f"""
tl.arange(0, 100) | tl.arange(16) | tl.zeros((3, 4), tl.int32) | tl.histogram(i, 10)
x ** 2 | m @ m | +x | not x | n and n | 0 < n < 5 | B in (1, 2) | x if x > 0 else -x | 1 if n > 0 else 1.5
x[0] | x[:8] | m[..., None] | B[None] | x[3] = 1 | k = 0;;(x, h)[k] | (y := x) | a = b = x | a, *b = 1, 2, 3 | del x
tl.tanh(x) | tl.squeeze(x[None], 0) | tl.atomic_load(X) | x.maximum(0) | x.load | B.to(tl.int64) | one.to(tl.int64)
tl.exp(h) | tl.sigmoid(h) | tl.sqrt(i) | tl.clamp(i, 0, 3) | tl.sqrt_rn(x.to(tl.float64)) | tl.sum(n) | m[None].T
tl.cat(x, x) | tl.cumprod(x, dtype=tl.float32) | tl.topk(x, 2, descending=False) | abs(x) | int(n) | bool(B) | print(x)
PLAIN | plain(B) | k = 4;;math.sqrt(k) | triton.cdiv(n, 4) | first_of(x, x) | early(x, True) | sum((1, 2)) | max((1, 2))
k = B // 2;;tl.arange(0, k) | k = 2;;tl.zeros((k,), tl.int32) | k = 0;;tl.sum(x, k) | k = 1;;tl.static_assert(k == 1)
k = 2;;for j in tl.static_range(k): pass | k = 'text' | k = tl.exp | B: tl.constexpr = 2 | if 'text': pass
tl.dot(m.to(tl.int8), m.to(tl.int8)) | tl.dot(m.reshape(32, 8), m.reshape(8, 32))
tl.dot(m.to(tl.float16), m.to(tl.float16), m.to(tl.float16))
tl.load(X, other=0) | tl.load(X, i < n) | tl.load(X + i, i) | tl.store(X + i, x, n) | tl.atomic_add(X, x)
tl.atomic_add(X.to(tl.pointer_type(tl.int16)), 1) | tl.atomic_max(X.to(tl.pointer_type(tl.float16)), 1.0)
tl.store({BLOCK.format(0)}, h) | {BLOCK.format("n.to(tl.int64)")} | tl.make_block_ptr(X, (n,), (1,), (0,), (16,))
tl.load(tl.make_block_ptr(X, (n,), (1,), (0,), (12,), (0,))) | tl.make_tensor_descriptor(X, (n,), (1,), (2,))
for j in range(n): break | for j in range(n): continue | for j in (1, 2): pass | while True: break | while n: n -= 1
for j in range(n):;;    if j > 2: return | for j in range(n): x = h | s = 0;;for j in range(n): s += x
for j in range(n): B = B + 1 | s = None;;for j in range(n): s = x | if n > 0: x = h | if n > 0: B = 3
if n > 0: y = x;;else: y = h | k = 1;;if k == 0: tl.exp(h) | [j for j in range(2)]
(lambda: 1)() | {{1: 2}}[1] | (*x.shape, 1) | def inner(): pass | tl.load(X + i, i < n & i > 0)
libdevice.tanh(h) | libdevice.exp(i) | libdevice.atan2(x, 1) | tl.math.sigmoid(x) | tl.to_tensor(1) | X == X | x == None
m.reshape(-1) | tl.broadcast_to(x, (16, 16)) | tl.zeros(16, tl.int8) | tl.arange(-8, 8) | tl.flip(x) | tl.sort(m, 0)
tl.argmax(m, None) | tl.softmax(m.reshape(8, 32), 1) | tl.dot(m, m, 0.0) | tl.atomic_cas(X, 0, 1) | tl.assume(i > 0)
tl.load(X, eviction_policy='evict_normal') | print(f'{{n}}') | tl.static_assert(B) | x.to(tl.float8e5) * 2
"""
ACCEPTED = f"""
tl.arange(16, 32) | 2 ** B | x * WRAPPED + math.pi | x.to(TYPE) | tl.arange(0, half(B)) | triton.cdiv(B, 3) | m.T
n > 0 and not n > 5 | x if n > 0 else -x | x if B else h | x[:, None] | n[None] | (x, h)[1] | Pair(x, 1).first
k: tl.constexpr = B // 2;;tl.arange(0, k) | k = tl.float16 | k = None | k: tl.constexpr = 'text' | a, (b, c) = 1, (x, h)
tl.exp(h.to(tl.float32)) | libdevice.tanh(x) | tl.cast(one, tl.int64) | n.to(tl.int64) | one + 1 | tl.abs(h)
tl.softmax(h) | tl.cat(x, x, can_reorder=True) | tl.reduce(x, 0, plus) | either(x, True) | early(x, False) | min(n, 3)
float('inf') | int(B / 2) | print('x', x) | len(x.shape) | x.shape[0] | x.dtype.is_fp32() | X.dtype.element_ty
tl.dot(m, m, m) | tl.dot(m.reshape(8, 32), m.reshape(32, 8)) | tl.dot(m[None], m[None]) | tl.math.exp2(x)
tl.load(X + i[None, :], m > 0) | tl.store(X + i, 1, n > 0) | tl.atomic_add(X.to(tl.pointer_type(tl.float16)), 1.0)
tl.store(tl.advance({BLOCK.format("n")}, (16,)), x) | tl.make_tensor_descriptor(X, (n,), (1,), (4,)).load((0,))
p = {BLOCK.format(0)};;for j in range(n): p = tl.advance(p, (16,)) | [j + 1 for j in (1, 2)] | assert n > 0, 'text'
for j in tl.static_range(2): x = x.to(tl.float16) | for x in range(n): pass | while n > 0: n -= 1 | if n > 0: return
if n > 0: y = x | if B: x = h | if n: x += 1;;else: x -= 1 | for j in tl.range(n, num_stages=2): y = h
for j in range(n):;;    for k in tl.static_range(2): x += k | tl.static_assert(B == 16, f'{{B}}') | tl.debug_barrier()
tl.store(X, 1) if n > 0 else tl.store(X, 2) | one.dtype if hasattr(one, 'dtype') else 0
libdevice.pow(x, 2) | libdevice.popc(i) | tl.sort(m, 1) | tl.max(m) | tl.atomic_cas(X, 0.0, 1.0) | X is None | ...
"""


def cases(table):
    return [case.strip() for case in re.split(r" \| |\n", table) if case.strip()]


def kernel_of(package, body):
    scope = {"__name__": __name__, "triton": package, "tl": package.language}
    scope["libdevice"] = importlib.import_module(f"{package.__name__}.language.extra.libdevice")
    lines = textwrap.indent(body.replace(";;", "\n"), "    ")
    run(f"{PREAMBLE}\n@triton.jit\ndef kernel(X, n, one, B: tl.constexpr):{START}{lines}\n", scope)
    return scope["kernel"]


def compile_here(body, tensor=torch.float32):
    kernel_of(despina, body).warmup(tensor, 5, 1, 16, grid=(1,))


@pytest.fixture(scope="module")
def tritons_complaint():
    front_end, signature = FrontEnd(), {"X": "*fp32", "n": "i32", "one": "constexpr", "B": "constexpr"}
    return lambda body: front_end.complaint(kernel_of(triton, body), signature, {"one": 1, "B": 16})


@pytest.fixture(autouse=True)
def _strict(device, monkeypatch):
    monkeypatch.setenv("DESPINA_STRICT", "1")


@pytest.mark.parametrize("body", cases(REFUSED))
def test_refuses_with_the_line_and_a_way_round(body, tritons_complaint, monkeypatch):
    assert tritons_complaint(body)
    with pytest.raises(despina.CompilationError, match=r"(?s)>:\d+:\d+: Triton 3.6 refuses .*\nnote: ") as raised:
        compile_here(body)
    assert raised.value.diagnostic == "not-portable"
    monkeypatch.delenv("DESPINA_STRICT")
    compile_here(body)


@pytest.mark.parametrize("body", cases(ACCEPTED))
def test_accepts(body, tritons_complaint):
    assert tritons_complaint(body) is None
    compile_here(body)


def test_agrees_on_random_expressions():
    theirs, ours = Theirs(), Ours()
    disagreements = []
    for seed in range(FIRST, FIRST + COUNT):
        text = RandomExpression(seed).text
        if "tl.constexpr" in text:  # of a tensor, which Triton then takes or refuses by accident
            continue
        found = ours.types(text)
        if (theirs.types(text) is None) != isinstance(found, str):
            disagreements.append(f"seed {seed}: {theirs.complaint or found}\n{text}")
    assert not disagreements, "\n".join(disagreements)


@pytest.mark.parametrize(
    ("differs", "agrees", "words"),
    [
        ("tl.sum(h)", "tl.sum(h, dtype=tl.float32)", "rounds each partial sum"),
        ("tl.softmax(m, 1)", "tl.softmax(m, 1, keep_dims=True)", "wrong axis"),
        ("[j for j in (0, 1) if j]", "[j for j in (0, 1)]", "ignores the `if`"),
        ("tl.cast(0.1, tl.float64)", "tl.cast(0.5, tl.float64)", "rounds 0.1"),
        ("for j in range(n): pass;;x += j", "for j in range(n): x += j;;j = 1;;x += j", "after its loop"),
        ("tl.sum(2 * tl.load(X + i, i < n))", "tl.store(X + i, tl.load(X + i, i < n), i < n)", "masks off"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_warns_where_results_differ(differs, agrees, words):
    with pytest.warns(RuntimeWarning, match=words):
        compile_here(differs)
    compile_here(agrees)


def test_warns_of_offsets_that_triton_would_wrap():
    large = torch.frombuffer(mmap.mmap(-1, 2**33 + 4, flags=mmap.MAP_PRIVATE), dtype=torch.float32)
    with pytest.warns(RuntimeWarning, match="would wrap"):
        compile_here("tl.store(X + tl.program_id(0) * n, 1)", large)

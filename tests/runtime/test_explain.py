"""`despina explain`, and `python -m despina --explain`."""

import contextlib
import re
import textwrap
from html.parser import HTMLParser

import pytest
import torch
from test_docs import blocks_of, is_part_of

import despina
import despina.language as tl
from despina import _native

HEAD = """\
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def kernel(X, Y, Out, n, pitch):
    i, j = tl.arange(0, 64), tl.arange(0, 64)
    tile = i[:, None] * pitch + j
"""
ALIGNED = "*fp16:16:restrict, *fp16:16:restrict, *fp16:16:restrict, i32:16, i32:16"
COPY = "tl.store(Out + tile, tl.load({}))"
CUTOFF = "if tl.program_id(1) * 64 >= tl.load(X + tl.program_id(2)).to(tl.int32):\n    return"
STREAM = "for k in range(n):\n    " + COPY.format("X + k * 64 + tile")
PRODUCT = """
acc = tl.zeros((64, 64), tl.float32)
{loop}
    acc = tl.dot(tl.load({load}){convert}, tl.load(Y + k * 64 + tile){convert}, acc{options})
    {more}
tl.store(Out + tile, acc)
"""


def product(loop="for k in range(n):", load="X + k * 64 + tile", convert="", options="", more=""):
    return PRODUCT.format(**locals())


def words(text):
    return " ".join(text.split())


@pytest.fixture
def explain(project, build):
    """The kernel's own lines start at 9."""

    def run(body, target, *options, signature=ALIGNED, ptxas="", status=0):
        project.write("kernel.py", HEAD + textwrap.indent(body.strip(), "    ") + "\n")
        command = [build / "bin/despina", "explain", "kernel.py", "-t", target, "-s", signature, *options]
        done = project.run(*command, status=status, TRITON_PTXAS_PATH=str(ptxas), PATH="", CUDA_HOME="nowhere")
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    ("target", "body", "remarks"),
    [
        ("sm_80", COPY.format("X + tile"), ["> load from `X`, fp16[64, 64], a box: 16 bytes a thread, coalesced"]),
        ("sm_80", COPY.format("X + tl.load(Y + i).to(tl.int32)[:, None] * pitch + j"), ["rows by index: 16 bytes"]),
        ("sm_80", COPY.format("X + tl.trans(tile)"), ["4096 fp16 values change layout, through shared memory"]),
        ("sm_80", product(), ["mma.sync.aligned.m16n8k16", "copy it to shared memory, 16 bytes a thread, in 2 stages"]),
        ("sm_80", product(), ["2 stages, where num_stages asked for 3, to save shared memory"]),
        ("sm_100", product(), ["tcgen05.mma.cta_group::1.kind::f16", "a bulk tensor copy (TMA)"]),
        ("sm_90", product(), ["wgmma.mma_async.sync.aligned.m64n64k16", "a bulk tensor copy (TMA), in 3 stages"]),
        ("sm_90", product(), ["each block stays resident", "two blocks form a cluster"]),
        ("sm_90", product(), ["neighbouring programs are not fused: neighbours share no operand"]),
        ("sm_90", product(loop="for k in range(2):"), ["no warps are set aside to fetch, since its loops are short"]),
        ("sm_80", STREAM, ["it is issued an iteration early", "it is prefetched to the L2 cache"]),
        ("sm_90", CUTOFF + product(), ["return at once are skipped, if each index along axis 2 of the grid has"]),
        ("cpu:x86-64-v3", product(convert=".to(tl.int8)").replace("float32", "int32"), ["i16, 2 products to a lane"]),
        ("cpu:x86-64-v3", product(), ["contiguous along axis 1, in vectors of 8 elements", "keeps 6 x 16 sums"]),
    ],
)
def test_says_what_the_fast_path_is(explain, target, body, remarks):
    text = explain(body, target)
    assert all(remark in words(text) for remark in remarks), text
    assert "why:" not in text


@pytest.mark.parametrize(
    ("target", "body", "reason"),
    [
        ("sm_80", COPY.format("X + tile * n"), "its lanes step by `n` and `pitch` and by `n`, and no step is known"),
        ("sm_80", COPY.format("X + tile * tile % n"), "come through `%` on line 9"),
        ("sm_80", COPY.format("X + 1 + tile"), "need a start that is aligned"),
        ("sm_80", COPY.format("X + i[:, None] * 65 + j"), "need rows that are a multiple of 8 elements apart"),
        ("sm_80", COPY.format("X + tile, j % 3 == 0"), "masked alike"),
        ("sm_80", "tl.store(Out + i[:, None] * pitch + tl.arange(0, 2), 1)", "runs of only 4 bytes"),
        ("sm_80", "tl.store(Out + tl.arange(0, 96), 1)", "[96] is padded to [128] why: 25% of the lanes idle"),
        ("sm_80", product(convert=".to(tl.float32)", options=", 'ieee'"), "tensor cores take float32 only as TF32"),
        ("sm_80", product(loop="k = 0\nwhile k < n:", more="k += 1"), "only `for` loops"),
        ("sm_80", product(more="tl.store(X + k, 0)"), "line 12 may write the same memory, through `X`"),
        ("sm_90", product(load="X + k * 64 + tile, i[:, None] < n, 1"), "fills only with zero"),
        ("sm_90", product(load="X + k * 64 + tile, i[:, None] % 3 == 0"), "needs a rectangular mask"),
        ("sm_90", product(load="X + k * 64 + tile, j < n + 1"), "rows that end at a multiple of 8 elements"),
        ("sm_90", product(load="X + (i * i)[:, None] * pitch + k * 64 + j"), "these rows are picked by index"),
        ("sm_90", product(load="X + k * 64 + i[:, None] * k * pitch + j"), "follows from the arguments alone"),
        ("sm_90", product(load="X + k * 64 + i[:, None] * 65 + j"), "aligned chunks that are then shifted into place"),
        ("cpu", COPY.format("X + tile * 2"), "each element by itself why: its lanes step by `pitch` and by 2"),
        ("cpu", "tl.atomic_add(Out + i, 1)", "a processor has no atomics on vectors"),
        ("cpu", "tl.store(Out + i, libdevice.tgamma(i * 1.0))", "`tgamma` calls the C library for each element"),
    ],
)
def test_says_why_a_fast_path_was_missed(explain, target, body, reason):
    text = explain(body, target)
    assert reason in words(text), text


def test_names_the_argument_that_is_not_aligned(explain):
    text = explain(COPY.format("X + tile"), "sm_90", signature="*fp16:16, *fp16, *fp16:16, i32, i32")
    assert re.search(r"9 \| +tl\.store.*\n +! load from `X`", text)
    assert "(it depends on `pitch`)" in words(text)


def test_counts_registers_and_spills(explain, ptxas):
    assert "registers and spills are unknown" in explain(COPY.format("X + tile"), "sm_80")
    assert re.search(
        r"> [1-9]\d registers a thread, and no spills", explain(COPY.format("X + tile"), "sm_80", ptxas=ptxas)
    )
    heavy = (
        "x = tl.load(X + tl.arange(0, 16384)).to(tl.float32) + 1\ntl.store(Out + tl.arange(0, 16384), x * tl.sum(x))"
    )
    assert re.search(
        r"! \d+ registers a thread, and [1-9]\d+ bytes spilled", explain(heavy, "sm_80", "-w1", ptxas=ptxas)
    )


def test_too_much_shared_memory_points_at_the_largest_tile(explain):
    body = """
k = tl.arange(0, 1024)
a = tl.load(X + i[:, None] * pitch + k)
b = tl.load(Y + k[:, None] * pitch + tl.arange(0, 128))
tl.store(Out + i[:, None] * pitch + tl.arange(0, 128), tl.dot(a, b))
"""
    text = explain(body, "sm_80", status=1)
    assert re.search(r"kernel\.py:11:5?\d: `kernel` needs \d+ bytes of shared memory", text)
    assert "use smaller tiles: this one, fp16[1024, 128], takes 262144 bytes" in text


def test_ptx_names_the_line_of_each_access(project, build):
    project.write("kernel.py", HEAD + textwrap.indent(product(load="X + k * 64\n + tile").strip(), "    ") + "\n")
    ptx = project.run(build / "bin/despina", "compile", "kernel.py", "-t", "sm_80", "-s", ALIGNED).stdout
    assert '.file 1 "kernel.py"' in ptx

    def lines_of(opcode):
        return {int(stretch.split()[0]) for stretch in ptx.split(".loc 1 ")[1:] if opcode in stretch}

    assert (lines_of("cp.async.cg"), lines_of("mma.sync"), lines_of("st.global")) == ({11, 12}, {11}, {14})


@despina.jit
def add_rows(X, Rows, Out, rows, columns):
    i, j = tl.program_id(0) * 4 + tl.arange(0, 4), tl.arange(0, 8)
    live = (i < rows)[:, None] & (j < columns)
    source = tl.load(Rows + i, i < rows)[:, None] * columns + j
    target = Out + i[:, None] * columns + j
    tl.store(target, tl.load(target, live) + tl.load(X + source, live), live)


@contextlib.contextmanager
def explaining():
    _native.swap_report(report := _native.new_report())
    try:
        yield report
    finally:
        _native.swap_report(None)


@despina.jit
def fill_triangle(Out, n):
    i, j = tl.program_id(0) * 2 + tl.arange(0, 2)[:, None], tl.arange(0, 4)
    tl.store(Out + i * n + j, 1, j <= i)


def test_the_picture_of_a_mask_that_is_no_rectangle():
    with explaining() as report:
        fill_triangle[(2,)](torch.zeros(4, 5), 5)
    assert report.text().decode().split()[-4:] == ["0---.", "00--.", "111-.", "1111."]


@pytest.mark.devices("cpu", "sim90", "cuda")
def test_a_real_launch_is_timed_and_pictured(device):
    x, out = torch.ones(6, 5, device=device), torch.zeros(6, 5, device=device)
    rows = torch.tensor([0, 0, 0, 0, 2, 2], device=device)
    with explaining() as report:
        for _ in range(3):
            add_rows[(2,)](x, rows, out, 6, 5)
    assert (out == 3).all()
    text = report.text().decode()
    assert re.search(r"grid \(2, 1, 1\): [\d.]+ [nµm]?s, the fastest of 3 launches", text)
    assert f"memory: {10 * 4 + 6 * 8 + 2 * 30 * 4} B" in text
    assert "arithmetic: 64 FLOP" in text
    assert "53% of the lanes are masked off" in text
    picture = "00000---" * 4 + "11111---" * 2 + "--------" * 2
    assert picture in "".join(text.split("Out, written: rows of 5 elements, 1 x 1 to a cell")[1].split())


SCRIPT = """
import numpy as np, triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": size}) for size in (8, 16)], key=[])
@triton.jit
def halve(X, n, LABEL: tl.constexpr, BLOCK: tl.constexpr):
    # </div><img src=x onerror="document.title='broken'"> &amp; <script>document.title='broken'</script>
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + i, tl.load(X + i, mask=i < n) / 2, mask=i < n)

halve[lambda meta: (triton.cdiv(50, meta["BLOCK"]),)](np.ones(50, "f4"), 50, "<b id=label>")
raise SystemExit(3)
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def check(self):
        assert SCRIPT.splitlines()[6] in self.text
        assert "<b id=label>" in self.text
        assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in self.tags}
        assert all(attributes.get("href", "#").startswith("#") for _, attributes in self.tags)
        assert [tag for tag, _ in self.tags].count("section") == 1  # only the configuration that won
        assert {"roofline", "picture", "live", "masked"} <= {attributes.get("class") for _, attributes in self.tags}


@pytest.fixture
def page(project):
    project.despina("--explain", "report.html", project.write("script.py", SCRIPT), status=3)
    return project.folder / "report.html"


def test_the_page_keeps_source_as_text(page):
    Page(page.read_text()).check()


def test_the_page_in_a_browser(project, page):
    from matplotlib.image import imread

    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--user-data-dir=profile",
    ]
    shown = project.run(
        *browser, "--dump-dom", "--screenshot=page.png", "--window-size=1000,1600", page.as_uri()
    ).stdout
    Page(shown).check()
    assert "<title>Despina explains</title>" in shown
    colours = {
        tuple(pixel) for pixel in (imread(project.folder / "page.png")[::4, ::4, :3] * 255).round().reshape(-1, 3)
    }
    assert {(124, 173, 222), (222, 124, 144)} <= colours  # those of programs 0 and 1


def test_the_manual_shows_what_is_said(project, checkout):
    blocks = blocks_of(checkout / "docs/debugging.md")
    kernels = [block.text for block in blocks if "def add_bias" in block.text]
    excerpts = [block.text for block in blocks if block.language == "console" and "load from" in block.text]
    for kernel, excerpt in zip(kernels, excerpts, strict=True):
        script = project.write("script.py", "import numpy as np, triton, triton.language as tl\n" + kernel)
        text = project.despina("--explain", "-", script).stdout
        assert all(is_part_of(line, text) for line in excerpt.splitlines()), text


def test_explain_never_overwrites_the_script(project):
    script = project.write("script.py", "print('ran')")
    assert "needs the name of a file" in project.despina("--explain", script, script, status=2).stderr
    assert "cannot write" in project.despina("--explain", "missing/report.html", script, status=2).stderr
    assert project.despina("--explain", "-", script).stdout == "ran\nNo kernel was launched.\n"

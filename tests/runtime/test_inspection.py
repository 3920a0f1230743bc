"""`despina.check` and `despina.explain`."""

import html
import re

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def fill(Out, BLOCK: tl.constexpr):
    tl.store(Out, tl.sum(tl.arange(0, BLOCK)) + tl.program_id(0))


def test_one_launch_is_checked():
    out = np.zeros(1, "i4")
    with pytest.raises(RuntimeError, match="data race"):
        despina.check(fill[(2,)], out, BLOCK=4)
    with pytest.raises(RuntimeError, match="data race"), despina.check():
        fill[(2,)](out, 4)
    assert "llvm" in fill[(2,)](out, 4).asm


def test_one_launch_is_explained():
    out = np.zeros(1, "i4")
    with despina.explain() as outer:
        inner = despina.explain(fill[(1,)], out, BLOCK=4)
        fill[(1,)](out, 8)
    fill[(1,)](out, 16)
    assert [re.findall(r"BLOCK = (\d+)", str(each)) for each in (inner, outer)] == [["4"], ["8"]]
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', outer._repr_html_())[1]).startswith(outer.html())

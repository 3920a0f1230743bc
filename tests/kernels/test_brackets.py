"""The warning for comparisons that lack their brackets, which needs no flag."""

import numpy as np
import pytest
from snippets import define

pytestmark = pytest.mark.filterwarnings("error")


def launch(mask):
    text = f"def kernel(X, n):\n    i = tl.arange(0, 8)\n    low = i < 4\n    tl.store(X + i, 1, {mask})\n"
    define(text, "kernel")[(1,)](np.zeros(8, "i4"), 6)


@pytest.mark.parametrize(
    "mask", ["i < n & i > 0", "(i < n | i > 0)", "i < (n) & (i) > 0", "low & i < n", "i < n & low", "(i > 0) & i < n"]
)
def test_warns(mask):
    with pytest.warns(RuntimeWarning, match=r":4:\d+: warning: `.` binds more tightly"):
        launch(mask)


@pytest.mark.parametrize(
    "mask", ["(i < n) & (i > 0)", "i & 1 == 0", "0 < (i & 3) < n", "(low & i) < n", "low & low == low"]
)
def test_lets_pass(mask):
    launch(mask)

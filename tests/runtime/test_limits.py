"""No kernel crashes the compiler. bench/limits.py times the same cases."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "bench"))

from limits import PAST_A_LIMIT, compile_body, unrolled


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_the_error_names_it(build, name):
    body, target, words = PAST_A_LIMIT[name]
    outcome = compile_body(build / "bin/despina", body, target)
    assert outcome.status == 1
    assert words in outcome.message.splitlines()[0]


@pytest.mark.parametrize("link", ["n = n * n + j", "i = i * 3 + n"])
def test_a_long_chain_does_not_overflow_the_stack(build, link):
    outcome = compile_body(build / "bin/despina", unrolled(24_000, link) + "\nY += n", "sm_90")
    assert (outcome.status, outcome.message) == (0, "")

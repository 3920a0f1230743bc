"""Loads whose addresses depend on what their loop carries run ahead of it, unless the kernel could tell."""

import re

import pytest
import torch
from snippets import define

pytestmark = pytest.mark.devices("gpu")

PAGES = 8
WALK = """\
def walk(A, B, C, Table, steps):
    i = tl.arange(0, 32)
    square = i[:, None] * 32 + i
    b, acc = tl.load(B + square), tl.zeros((32, 32), tl.float32)
    page, other, flag = 1, 2, steps < 0
    for _ in range({rounds}):
        {before}
        for step in range({count}):
            acc += tl.dot(tl.load(A + ({rows})[:, None] * 32 + i), b)
            {advance}
        {after}
    tl.store(C + square, acc)
    tl.store(C + 1024, page)
"""


class Eager:
    """Just enough of the language to run a statement of `WALK` on a list."""

    def __init__(self, table):
        self.table = table

    def load(self, position):
        return torch.tensor(self.table)[position]

    def store(self, position, value):
        self.table[position] = int(value)

    @staticmethod
    def where(condition, first, second):
        return first if condition else second


def walk(
    device, advance, steps=7, count="steps", rows="page * 32 + i", rounds=1, before="pass", after="pass", **options
):
    """Checks the result, and says whether the tiles of `A` were copied ahead."""
    table = [(5 * position + 3) % PAGES for position in range(64)]
    a, b = (torch.randint(-2, 3, (pages * 32, 32)).half() for pages in (PAGES, 1))
    out = torch.empty(1025, device=device)
    text = WALK.format(count=count, rounds=rounds, before=before, rows=rows, advance=advance, after=after)
    arguments = a.to(device), b.to(device), out, torch.tensor(table, dtype=torch.int32, device=device), steps
    compiled = define(text, "walk")[(1,)](*arguments, **options)

    scope = {"tl": Eager(table), "Table": 0, "i": torch.arange(32), "page": 1, "other": 2, "flag": torch.tensor(False)}
    expected = torch.zeros(32, 32)
    for _ in range(rounds):
        exec(before, scope)
        for scope["step"] in range(steps):
            expected += a[eval(rows, scope)].float() @ b.float()
            exec(advance, scope)
        exec(after, scope)
    assert torch.equal(out[:-1].cpu(), expected.flatten()) and out[-1].item() == scope["page"]
    pipeline = compiled.asm["pipeline"]
    buffer = re.search(r"mma of (buffer \d+)", pipeline)
    return bool(buffer and re.search(rf"# {buffer[1]}: .* from (cp\.async|TMA)", pipeline))


LINKED = "page = tl.load(Table + page)"


@pytest.mark.not_on_turing
@pytest.mark.reads_ptx
@pytest.mark.parametrize(
    "advance",
    [
        LINKED,
        "page = (page + tl.load(Table + step)) % 8",
        "page, other = other, (page + other) % 8",
        "page, other = other, page",
        "flag = ~flag; page = tl.where(flag, (page + 3) % 8, page)",
    ],
    ids=["linked list", "loaded steps", "coupled", "swapped", "truth"],
)
@pytest.mark.parametrize("stages", [2, 4])
def test_a_recurrence_runs_ahead_with_the_copies(device, advance, stages):
    assert walk(device, advance, num_stages=stages)


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_a_loop_may_be_shorter_than_its_pipeline(device, steps):
    walk(device, LINKED, steps, num_stages=4)


@pytest.mark.not_on_turing
@pytest.mark.reads_ptx
@pytest.mark.parametrize(("steps", "count"), [(7, "steps"), (7, "7"), (2, "2")])
def test_gathered_rows_may_depend_on_a_recurrence(device, steps, count):
    assert walk(device, LINKED, steps, count, rows="tl.load(Table + page + i) * 32 + i")


@pytest.mark.not_on_turing
@pytest.mark.reads_ptx
def test_an_inner_loop_starts_each_time_where_it_left_off(device):
    assert walk(device, LINKED, rounds=3, steps=3)


@pytest.mark.not_on_turing
@pytest.mark.reads_ptx
def test_the_table_may_be_written_afterwards(device):
    assert walk(device, LINKED, after="tl.store(Table + 1, 6)")


@pytest.mark.parametrize(
    "change",
    [
        {"advance": LINKED, "before": "tl.store(Table + 1, 6)"},
        {"advance": f"tl.store(Table + page, (step * 3) % 8); {LINKED}"},
        {"advance": LINKED, "after": "tl.store(Table + page, 6)", "rounds": 3},
    ],
    ids=["before", "within", "in an outer loop"],
)
def test_nothing_is_looked_up_early_in_a_table_that_may_have_changed(device, change):
    assert not walk(device, **change)

"""What a variable holds in a loop and after it."""

import pytest
import torch
from snippets import check, i32

import despina

pytestmark = pytest.mark.devices("eval", "cpu")


@pytest.mark.parametrize(
    "code",
    [
        "for i in range(n - 1, -1, -2):\n    pass\ni",
        "for i in range(n):\n    if i == 3:\n        break\ni",
        "for i in range(n):\n    i = i * 2\ni",
        "i = 50\nfor i in range(n, n):\n    pass\ni",
        "for i in range(n):\n    pass\nfor i in range(2, n // 2):\n    pass\ni",
        "t = 0\nfor j in range(1, n):\n    for i in range(j):\n        pass\n    t += i\nt + j",
    ],
)
def test_a_loop_variable_keeps_its_last_value(device, code):
    statements, _, last = code.rpartition("\n")
    scope = {"n": 8}
    exec(statements, scope)
    check(device, code, i32(eval(last, scope)), n=i32(8))


@pytest.mark.parametrize("x", [torch.tensor(2**40), torch.tensor(0.25), torch.tensor([0.5, 3.0]).half(), i32([1, 2])])
@pytest.mark.parametrize(
    "loop",
    [
        "for i in range(6):\n    s += x",
        "for i in range(2):\n    for j in range(3):\n        s += x",
        "for i in range(12):\n    if i % 2:\n        s += x",
        "k = 0\nwhile k < 6:\n    s, k = s + x, k + 1",
        "if tl.program_id(0) == 0:\n    s = 6 * x",
    ],
)
def test_a_sum_that_starts_as_a_literal_takes_the_type_of_its_terms(device, loop, x):
    check(device, f"s = 0\n{loop}\ns", 6 * x, x=x)


@pytest.mark.parametrize(
    "code",
    [
        "s = 0.1\nfor i in range(n):\n    s = s.to(tl.float16)\ns",
        "s = n\nfor i in range(n):\n    s += 0.5\ns",
        "s = 0\nfor i in range(n):\n    s = s[None]\ns",
        "s = 0\nfor i in range(n):\n    t = s if i > 1 else x\n    s += 1\ns",
    ],
)
def test_any_other_change_of_type_is_refused(device, code):
    with pytest.raises(despina.CompilationError, match="before the loop|one side of a run-time branch"):
        check(device, code, i32(0), n=i32(3), x=torch.tensor(1.0).half())


@pytest.mark.parametrize("after", ["s{0} += x", "s{0} = X"], ids=["widened", "unrelated"])
def test_a_nest_in_which_every_loop_changes_a_type_is_within_the_limits(device, after):
    """Built anew for each try of the loop around it, the innermost would be built 2 ** 19 times."""
    depth, lines = 19, []
    for level in range(depth):
        lines += [" " * level + f"s{level} = 0", " " * level + f"for i{level} in range(n):"]
    lines += [" " * depth + "total += 1"]
    lines += [" " * (level + 1) + after.format(level).replace("X", "x_ptr") for level in reversed(range(depth))]
    check(device, "\n".join(["total = 0", *lines, "total"]), i32(1), n=i32(1), x=torch.tensor(1.0))

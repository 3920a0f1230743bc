import pytest
import torch
from snippets import check, i32, integers


@pytest.mark.parametrize(
    "code, reference",
    [
        ("x.reshape(16, -1)", lambda x: x.reshape(16, -1)),
        ("x.ravel()", torch.ravel),
        ("x.permute(2, 0, 1)", lambda x: x.permute(2, 0, 1)),
        ("x.trans()", lambda x: x.mT),
        ("tl.expand_dims(x, (0, -1))", lambda x: x[None, ..., None]),
        ("x.unsqueeze(1).squeeze(1)", lambda x: x),
        ("x[:, None].broadcast_to(2, 2, 4, 8)", lambda x: x[:, None].expand(2, 2, 4, 8)),
        ("tl.join(x, -x)", lambda x: torch.stack((x, -x), -1)),
        ("x.permute(1, 2, 0).split()[1]", lambda x: x[1]),
        ("tl.interleave(x, -x)", lambda x: torch.stack((x, -x), -1).flatten(-2)),
        ("tl.cat(x, -x, dim=1)", lambda x: torch.cat((x, -x), 1)),
        ("tl.cat(x, -x[:1])", lambda x: torch.cat((x, -x[:1]))),
        ("x.flip(1)", lambda x: x.flip(1)),
        ("x.gather(x[:, :, :4] & 7, 2)", lambda x: x.gather(2, (x[:, :, :4] & 7).long())),
    ],
)
def test_rearranging(device, code, reference):
    x = integers(2, 4, 8)
    check(device, code, reference(x), x=x)


@pytest.mark.parametrize("index", ["1", "-1, 2", "..., 3", ":, 1:4", "None, ::2, :, 5:"])
def test_indexing(device, index):
    x = integers(4, 4, 8)
    check(device, f"x[{index}]", eval(f"x[{index}]"), x=x)


def test_indexing_a_tile_of_any_size(device):
    x = integers(5, 6)
    check(device, "x[row, ::-1]", x[-2].flip(0), x=x, row=i32(-2))


def test_creation(device):
    check(device, "tl.arange(-3, 4) + tl.arange(7) + tl.zeros((2, 1), tl.int32)", (i32(range(7)) * 2 - 3).expand(2, 7))
    check(
        device,
        "size = 2\nshape = (size, size * 2)\ntl.full(shape, x, tl.float16)",
        torch.full((2, 4), 5).half(),
        x=i32(5),
    )
    check(device, "tl.interleave(x, x + 1)", i32([5, 6]), x=i32(5))


def test_swizzle_goes_down_bands(device):
    code = "i, j = tl.swizzle2d(tl.arange(3)[:, None], tl.arange(2)[None, :], 3, 2, 2)\n10 * i + j"
    check(device, code, i32([[0, 10], [1, 11], [20, 21]]))

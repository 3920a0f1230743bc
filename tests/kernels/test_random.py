import torch
from snippets import check, compute


def test_philox_gives_its_published_answers(device):
    code = """
        words = tl.philox(0x299F31D0A4093822, *[tl.cast(c, tl.uint32) for c in counter])
        tl.join(tl.join(words[0], words[2]), tl.join(words[1], words[3])).to(tl.int64)
    """
    expected = torch.tensor([[0xD16CFE09, 0x94FDCCEB], [0x5001E420, 0x24126EA1]])
    check(device, code, expected, counter=(0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344))
    check(device, "tl.randint(0, tl.zeros((2,), tl.int32)).to(tl.int64)", torch.tensor([0x6627E8D5] * 2))


def test_uniform_values_stay_below_one(device):
    x = torch.tensor([0, -1, 2**31 - 1, -(2**31)], dtype=torch.int32)
    check(device, "tl.uint_to_uniform_float(x)", torch.tensor([0, 0, 1 - 2**-24, 1 - 2**-24]), x=x)


def test_distributions(device):
    uniform = compute(device, "tl.rand(7, tl.arange(2048))", torch.empty(2048))
    normal = compute(device, "tl.randn4x(7, tl.arange(2048))[3]", torch.empty(2048))
    quantiles = torch.linspace(0, 1, 2048)
    assert (uniform.sort().values - quantiles).abs().max() < 0.04
    assert (torch.special.ndtr(normal.sort().values) - quantiles).abs().max() < 0.04

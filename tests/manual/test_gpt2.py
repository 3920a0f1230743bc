"""examples/gpt2: made-up weights on every back end, and real ones against `transformers`."""

import importlib
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

FOLDER = Path(__file__).parents[2] / "examples/gpt2"
REAL = "distilbert/distilgpt2"
MODULES = ("layers", "checkpoint", "model", "compare")


@pytest.fixture
def gpt2(as_triton, monkeypatch):
    """The example's modules, imported afresh. Their names are too plain to leave in sys.modules."""
    monkeypatch.syspath_prepend(FOLDER)
    for name in MODULES:
        monkeypatch.delitem(sys.modules, name, raising=False)
    with as_triton():
        modules = SimpleNamespace(**{name: importlib.import_module(name) for name in MODULES})
    yield modules
    for name in MODULES:
        del sys.modules[name]


def tiny(gpt2, **options):
    return gpt2.checkpoint.make_up(**dict(layers=1, heads=1, vocabulary=101, context=140) | options)


@pytest.mark.parametrize(("prompt", "heads"), [(1, 3), (127, 1)])
def test_the_logits(device, checked_on_the_evaluator, gpt2, prompt, heads):
    weights = tiny(gpt2, heads=heads)
    gpt2.compare.check(gpt2.model.GPT2(weights, device), weights, torch.randint(101, (prompt,)).tolist(), 3)


@pytest.mark.devices("cuda")
def test_the_logits_from_a_graph(device, gpt2):
    weights = tiny(gpt2, layers=2, heads=3)
    model = gpt2.model.GPT2(weights, device)
    model.record_graph()
    gpt2.compare.check(model, weights, [5, 6, 7], 137)


@pytest.mark.devices("cpu", "cuda")
def test_a_growing_text_compiles_nothing(device, gpt2, monkeypatch, tmp_path):
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(tmp_path))
    text = gpt2.model.GPT2(tiny(gpt2), device).generate([5, 6, 7], 138)
    next(text), next(text)
    compiled = sorted(tmp_path.glob("*.despina"))
    assert compiled and len(list(text)) == 136
    assert sorted(tmp_path.glob("*.despina")) == compiled


@pytest.mark.devices("cpu", "cuda")
def test_samples_follow_the_softmax(device, gpt2):
    count, likely = 3000, [3, 40, 99]
    logits = torch.full((100,), -30.0, device=device)
    logits[likely] = torch.tensor([1.0, 0.0, 2.0], device=device)
    tokens, length = (torch.zeros(size, dtype=torch.int32, device=device) for size in (count, 1))
    for _ in range(count):
        gpt2.layers.choose[(1,)](logits, tokens, length, 100, 2.0, 7, BLOCK=32)
    shares = torch.bincount(tokens, minlength=100) / count
    torch.testing.assert_close(shares, torch.softmax(logits / 2, 0), rtol=0, atol=0.03)


@pytest.mark.parametrize(
    ("prompt", "count", "message"),
    [([], 1, "one or more tokens"), ([101], 1, "from 0 to 100"), ([1, 2], 140, "context of 140")],
)
def test_a_bad_prompt(gpt2, prompt, count, message):
    with pytest.raises(ValueError, match=message):
        next(gpt2.model.GPT2(tiny(gpt2), "cpu").generate(prompt, count))


def test_a_bad_folder(gpt2, tmp_path):
    with pytest.raises(FileNotFoundError, match="has no config.json"):
        gpt2.checkpoint.load(str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(ValueError, match="not a plain GPT-2: its model_type is 'bert'"):
        gpt2.checkpoint.load(str(tmp_path))


def test_real_weights_give_the_tokens_of_transformers(gpt2, monkeypatch, capsys):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(gpt2.checkpoint.find_file(REAL, "tokenizer.json"))
    model, theirs = gpt2.model.GPT2(gpt2.checkpoint.load(REAL), "cpu"), gpt2.compare.with_transformers(REAL, "cpu")
    for text in ("Once", "def fibonacci(n):", "Neptune has many moons, and the one that is called Despina"):
        prompt = tokenizer.encode(text).ids
        expected = theirs(prompt, 12)
        assert list(model.generate(prompt, 12)) == expected

    folder = Path(gpt2.checkpoint.find_file(REAL, "config.json")).parent
    monkeypatch.setattr(sys, "argv", ["generate.py", text, "--model", str(folder), "--tokens=12", "--temperature=0"])
    capsys.readouterr()
    runpy.run_path(str(FOLDER / "generate.py"), run_name="__main__")
    streamed, speed = capsys.readouterr()
    assert streamed == tokenizer.decode(prompt + expected) + "\n"
    assert "12 tokens at" in speed

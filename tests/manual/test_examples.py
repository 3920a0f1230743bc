"""The numbered scripts in examples/."""

import functools
import runpy
import sys
from pathlib import Path

import pytest
import torch

import despina

EXAMPLES = Path(__file__).parents[2] / "examples"
each_script = pytest.mark.parametrize("script", sorted(EXAMPLES.glob("[0-9]*.py")), ids=lambda path: path.stem)


@each_script
@pytest.mark.usefixtures("checked_on_the_evaluator")
def test_its_check_passes(device, script, as_triton):
    with as_triton():
        check = runpy.run_path(str(script))["check"]
    check.__globals__.update(DEVICE=str(device), DTYPE=torch.float16 if device.is_gpu else torch.float32)
    check()


@each_script
def test_it_reports_its_speed(script, as_triton, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), "--small"])
    monkeypatch.setattr(despina.testing, "do_bench", functools.partial(despina.testing.do_bench, warmup=0, rep=1))
    with as_triton():
        runpy.run_path(str(script), run_name="__main__")
    verdict, _, speeds = capsys.readouterr().out.partition("\n")
    assert verdict.endswith("match PyTorch's.")
    assert "PyTorch" in speeds
    assert bool(list(tmp_path.glob("plots/*.png"))) == ("perf_report" in script.read_text())


def test_the_index_lists_them_all():
    index = (EXAMPLES / "README.md").read_text()
    assert [script.name for script in EXAMPLES.glob("[0-9]*.py") if f"]({script.name})" not in index] == []

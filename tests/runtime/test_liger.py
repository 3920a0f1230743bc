"""The liger-kernel package, unchanged, against PyTorch: forward and backward."""

import importlib.util
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("liger_comparison.py")


@pytest.mark.skipif(not importlib.util.find_spec("liger_kernel"), reason="liger-kernel is not installed")
@pytest.mark.devices("eval", "cpu", "cuda")
def test_liger(project, device):
    result = project.despina(SCRIPT, str(device), DESPINA_CHECK=str(device.name == "eval"))
    assert result.stdout.split() == ["rms", "layer", "swiglu", "geglu", "rope", "entropy", "fused"]

import contextlib
import importlib
import sys

import pytest


@pytest.fixture(autouse=True)
def _one_thread(one_thread):
    """These make many short launches, and OpenMP's threads would spin while another test holds their core."""


@pytest.fixture
def as_triton():
    """A context in which `import triton` gives Despina. Other tests in this process need the real one."""

    @contextlib.contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            for name in ("", ".language", ".testing"):
                patch.setitem(sys.modules, "triton" + name, importlib.import_module("despina" + name))
            yield

    return context


@pytest.fixture
def checked_on_the_evaluator(device, monkeypatch):
    """Kernels that are defined from here on also go through the checker, if the device is `eval`."""
    if device.name == "eval":
        monkeypatch.setenv("DESPINA_CHECK", "1")

"""Despina's public names and their parameters, beside those of the installed Triton."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
import torch

from despina.tools import mxfp

triton = pytest.importorskip("triton")

MODULES = (
    "",
    ".backends",
    ".compiler",
    ".compiler.errors",
    ".errors",
    ".language",
    ".language.extra.cuda",
    ".language.extra.hip",
    ".language.extra.libdevice",
    ".language.math",
    ".language.target_info",
    ".runtime",
    ".runtime.errors",
    ".testing",
    ".tools.mxfp",
    ".tools.ragged_tma",
    ".tools.tensor_descriptor",
)


def public_names(module):
    if hasattr(module, "__all__"):
        return [name for name in module.__all__ if hasattr(module, name)]
    own = (name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__)
    return [name for name in own if not name.startswith("_") and callable(getattr(module, name))]


def parameters(function):
    return [name for name in inspect.signature(getattr(function, "fn", function)).parameters if name[0] != "_"]


def listed_under(heading, checkout):
    table = (checkout / "docs/compatibility.md").read_text().partition(heading)[2].partition("\n\n")[0]
    return {name for row in table.splitlines()[2:] for name in re.findall(r"`(.+?)`", row.split("|")[1])}


def test_each_missing_module_is_documented(project, checkout):
    root = Path(triton.__file__).parent
    paths = (file.relative_to(root).with_suffix("").as_posix() for file in root.rglob("*.py"))
    names = {path.removesuffix("/__init__").replace("/", ".") for path in paths}
    listed = listed_under("| Module | Reason |", checkout)
    packages = tuple(f"{name}." for name in listed)
    expected = [name for name in names if not re.search(r"(^|\.)_", name) and not f"{name}.".startswith(packages)]
    assert len(expected) > 40
    project.script(f"""
        import importlib, importlib.util
        for name in {expected}:
            importlib.import_module("triton." + name)
        assert not [name for name in {listed} if importlib.util.find_spec("triton." + name)]
    """)


def test_each_gap_is_documented(checkout):
    missing, different = set(), []
    for path in MODULES:
        theirs, ours = (importlib.import_module(package + path) for package in ("triton", "despina"))
        for name in public_names(theirs):
            expected = getattr(theirs, name)
            if not hasattr(ours, name):
                missing.add(f"{path}.{name}"[1:])
            elif inspect.isfunction(getattr(expected, "fn", expected)) and "libdevice" not in path:
                wanted, found = parameters(expected), parameters(getattr(ours, name))
                different += [(name, wanted, found)] if found[: len(wanted)] != wanted else []
    listed = listed_under("| Name | Reason |", checkout)
    assert missing <= listed
    for path, _, name in (each.rpartition(".") for each in listed):
        assert not hasattr(importlib.import_module(f"despina.{path}"), name)
    assert different == [] or triton.__version__ != "3.6.0"  # other releases rename parameters


def test_microscaling_formats_encode_as_in_triton():
    theirs = importlib.import_module("triton.tools.mxfp")
    values = torch.cat([torch.arange(-8, 8, 0.125), torch.randn(7) * 100]).view(15, 9)
    for name in ("MXFP4Tensor", "MXScaleTensor"):
        found, expected = (getattr(module, name)(values) for module in (mxfp, theirs))
        assert torch.equal(found.data, expected.data)
        torch.testing.assert_close(found.to(torch.float32), expected.to(torch.float32), equal_nan=True, rtol=0, atol=0)
    found, expected = mxfp.MXFP4Tensor(values), theirs.MXFP4Tensor(values)
    for dim in (0, 1):
        packed = found.to_packed_tensor(dim)
        assert torch.equal(packed, expected.to_packed_tensor(dim))
        assert torch.equal(found.unpack_packed_tensor(packed, dim, values.shape), found.data)

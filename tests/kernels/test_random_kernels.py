"""A few random kernels. compare_random_kernels.py runs them by the thousand."""

import pytest
from compare_random_kernels import compare, describe, evaluate
from random_kernels import RandomKernel
from random_tensors import make_storages


@pytest.mark.devices("cpu", "gpu")
@pytest.mark.parametrize("seed", [*range(12), 473])  # the last needs some ninety barriers
def test_agrees_with_the_evaluator(device, seed):
    case = RandomKernel(seed)
    storages = make_storages(case.tensors, seed)
    assert compare(case, storages, evaluate(case, storages, device), device) is None, describe(case)

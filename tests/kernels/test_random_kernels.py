"""A few random kernels. compare_random_kernels.py runs them by the thousand."""

import pytest
from compare_random_kernels import compare, describe, evaluate
from random_kernels import RandomKernel
from random_products import check_random_product
from random_tensors import make_storages
from test_chips import on_chips


@pytest.mark.devices("cpu", "gpu")
@pytest.mark.parametrize("seed", [*range(12), 473])  # the last needs some ninety barriers
def test_agrees_with_the_evaluator(device, seed):
    case = RandomKernel(seed)
    storages = make_storages(case.tensors, seed)
    assert compare(case, storages, evaluate(case, storages, device), device) is None, describe(case)


@on_chips(75, 86, 89, 100, 120)
@pytest.mark.parametrize("number", range(2))
def test_a_sample_on_other_chips(device, number):
    test_agrees_with_the_evaluator(device, 2 * device.chip + number)
    check_random_product(2 * device.chip + number, device)


@pytest.mark.devices("sim942", "hip")
def test_a_kernel_that_spills_past_the_accumulator_registers(device):
    test_agrees_with_the_evaluator(device, 1995)

"""DESPINA_TEST_SEEDS asks for more kernels, from DESPINA_TEST_FIRST_SEED on."""

import os

import pytest
from random_products import check_random_product

FIRST = int(os.environ.get("DESPINA_TEST_FIRST_SEED", "0"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("DESPINA_TEST_SEEDS", "24"))))
def test_random_product(device, seed):
    check_random_product(seed, device)

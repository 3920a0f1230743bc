"""A few random integer kernels. `compare_random_kernels.py --integers` runs them by the thousand."""

import pytest
from random_integers import RandomIntegers


@pytest.mark.parametrize("first", range(0, 24, 8))
def test_agrees_with_the_model_of_wrapping(device, first):
    for seed in range(first, first + 8):
        mismatch = RandomIntegers(seed).mismatch(device)
        assert mismatch is None, f"seed {seed}: {mismatch}"

"""What kernel files use from the top of the package."""

__version__ = "3.6.0"


def cdiv(x, y):
    return (x + y - 1) // y


def next_power_of_2(n):
    return 1 << (n - 1).bit_length() if n > 0 else 0

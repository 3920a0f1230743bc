"""What kernel files use from the top of the package."""


def cdiv(x, y):
    return (x + y - 1) // y


def next_power_of_2(n):
    return 1 if n <= 1 else 2 * next_power_of_2(cdiv(n, 2))

"""Small pieces of C. Whatever a user wrote stays text."""

import math
import re
from collections.abc import Iterable

from .. import _native


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def string(text: str) -> str:
    return _native.c_literal(_encoded(text))


def integer(value: int) -> str:
    if abs(value) < 1 << 31:
        return str(int(value))
    return "INT64_MIN" if value == -(1 << 63) else f"INT64_C({value})" if value < 1 << 63 else f"UINT64_C({value})"


def real(value: float) -> str:
    return repr(float(value)).replace("inf", "INFINITY") if not math.isnan(value) else "NAN"


def dtype(name: str) -> str:
    """From a signature's spelling."""
    return f"DESPINA_{name.upper()}"


def comment(lines: Iterable[str]) -> str:
    plain = (re.sub(r"[^ -~]", lambda found: ascii(found[0])[1:-1], line) for line in lines)
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", "\n   ".join(plain)) + " */"


def identifier(text: str) -> str:
    """With no underscore at either end, and none doubled, since C++ reserves such names."""
    return re.sub("_+", "_", _native.c_identifier(_encoded(text))).strip("_")


def claim(name: str, taken: set[str], suffix: str = "") -> str:
    """The name, or else it with the first number that makes it free. It is added to those taken."""
    unique, number = name + suffix, 1
    while unique in taken or not _native.is_free_c_name(unique):
        number += 1
        unique = f"{name}_{number}{suffix}" if _native.is_free_c_name(f"{name}_2") else f"x{name}_{number}{suffix}"
    taken.add(unique)
    return unique


def all_of(conditions: Iterable[str]) -> str:
    return " && ".join(conditions) or "true"


def any_of(conditions: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(conditions))
    return distinct[0] if len(distinct) == 1 else "(" + " || ".join(f"({each})" for each in distinct) + ")"
